package graph

import (
	"errors"
	"slices"
)

// A JobGraph is a job as it runs: chains of operators, and the data sets that
// they exchange.
type JobGraph struct {
	Name string
	// Stream is a copy of the stream graph, with the same ids, in which no node
	// or edge leaves anything to a default. A node's max parallelism there is
	// that of its vertex.
	Stream *StreamGraph
	// Vertices are in topological order.
	Vertices []Vertex
	// DataSets are in the order of their edges.
	DataSets []DataSet
	// Staged says that the subtasks need not all run at one time, because an edge is
	// blocking or the schedule is lazy. The job's only checkpoint is then its last.
	Staged bool
}

// VertexOf returns the vertex that a node is in.
func (g *JobGraph) VertexOf(node NodeID) VertexID {
	return VertexID(slices.IndexFunc(g.Vertices, func(v Vertex) bool { return slices.Contains(v.Nodes, node) }))
}

// A VertexID is an index into [JobGraph.Vertices].
type VertexID int

// A Vertex is a chain of nodes. Each of its subtasks runs all of them.
type Vertex struct {
	// Name lists the names of the nodes, as in "a → b → c".
	Name string
	// Nodes are in topological order. Only the first, the head, reads data sets.
	Nodes []NodeID
	// Chained[i] is the edge into Nodes[i+1].
	Chained          []EdgeID
	Parallelism      int
	MaxParallelism   int
	SlotSharingGroup string
	CoLocationGroup  string
	// MinResources and PreferredResources are the sums over the nodes.
	MinResources, PreferredResources Resources
	// Inputs and Outputs are ascending indexes into [JobGraph.DataSets].
	Inputs, Outputs []int
}

// A DataSet carries the records of an edge that is not chained.
type DataSet struct {
	Edge               EdgeID
	Producer, Consumer VertexID
	Pattern            Pattern
	Shuffle            ShuffleMode
}

// JobGraph chains the nodes of g, which it neither changes nor keeps. If g is
// not a valid job, the error joins all its mistakes.
func (g *StreamGraph) JobGraph() (*JobGraph, error) {
	found := slices.Concat(checkJob(g), checkNodes(g), checkEdges(g), checkArtifacts(g))

	// Some mistakes show only once defaults and chains are known, so these
	// passes tolerate the ones found above.
	stream := cloneSound(g)
	inheritJobSettings(stream)
	inheritSlotSharingGroups(stream)
	closeLoops(stream)
	choosePartitioners(stream)
	chooseResources(stream)
	vertices, vertexOf := chain(stream)
	inheritMaxParallelism(stream, vertices)
	job := &JobGraph{Name: g.Name, Stream: stream, Vertices: vertices}
	connect(job, vertexOf)
	chooseSchedule(job)

	found = slices.Concat(found, checkForwardEdges(stream), checkMaxParallelism(stream, vertices),
		checkResources(stream), checkCoLocation(stream), checkLoops(job), checkStages(job))
	if err := errors.Join(found...); err != nil {
		return nil, err
	}
	return job, nil
}

// connect adds a data set for each edge between two vertices.
func connect(job *JobGraph, vertexOf []VertexID) {
	for id, e := range job.Stream.Edges {
		from, to := vertexOf[e.From], vertexOf[e.To]
		if from == to {
			continue
		}
		if job.Stream.Shuffle == Blocking && job.Stream.loopAround(e) == nil {
			e.Shuffle = Blocking
			job.Stream.Edges[id] = e
		}
		index := len(job.DataSets)
		job.DataSets = append(job.DataSets, DataSet{
			Edge: EdgeID(id), Producer: from, Consumer: to, Pattern: e.Partitioner.pattern(), Shuffle: e.Shuffle,
		})
		job.Vertices[from].Outputs = append(job.Vertices[from].Outputs, index)
		job.Vertices[to].Inputs = append(job.Vertices[to].Inputs, index)
	}
}

// Producers returns the subtasks that a consumer of a data set reads.
func (g *JobGraph) Producers(dataSet, consumer int) Span {
	set := g.DataSets[dataSet]
	return set.Pattern.Producers(consumer, g.Vertices[set.Producer].Parallelism, g.Vertices[set.Consumer].Parallelism)
}

// Consumers returns the subtasks that read a producer of a data set.
func (g *JobGraph) Consumers(dataSet, producer int) Span {
	set := g.DataSets[dataSet]
	return set.Pattern.Consumers(producer, g.Vertices[set.Producer].Parallelism, g.Vertices[set.Consumer].Parallelism)
}

// Indivisible reports whether the subtasks of a vertex can only restart together.
func (g *JobGraph) Indivisible(vertex VertexID) bool {
	return slices.ContainsFunc(g.Vertices[vertex].Nodes, func(n NodeID) bool { return g.Stream.Nodes[n].Indivisible })
}

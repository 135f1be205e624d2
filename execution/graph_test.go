package execution

import (
	"slices"
	"testing"

	"github.com/weir/weir/graph"
)

func expand(t *testing.T, partitioner graph.Partitioner, producers, consumers int) *Graph {
	t.Helper()
	stream := &graph.StreamGraph{
		Name: "job", Parallelism: 1, DisableChaining: true,
		Nodes: []graph.Node{{Name: "in", Kind: graph.Source, Parallelism: producers}, {Name: "out", Kind: graph.Sink, Parallelism: consumers}},
		Edges: []graph.Edge{{From: 0, To: 1, Input: 1, Partitioner: partitioner}},
	}
	job, err := stream.JobGraph()
	if err != nil {
		t.Fatal(err)
	}
	return NewGraph(job)
}

func TestBothEndsAgreeOnTheWiring(t *testing.T) {
	for _, c := range []struct {
		partitioner                    graph.Partitioner
		producers, consumers, channels int
	}{
		{graph.Forward, 3, 3, 3}, {graph.Rescale, 2, 5, 5}, {graph.Rescale, 7, 3, 7}, {graph.Hash, 3, 4, 12},
	} {
		g, channels := expand(t, c.partitioner, c.producers, c.consumers), 0
		for _, from := range g.Vertices[:c.producers] {
			for _, to := range g.Vertices[c.producers:] {
				out, in := from.Outputs[0].Subtasks, to.Inputs[0].Subtasks
				writes, reads := out.Start <= to.Subtask && to.Subtask < out.End, in.Start <= from.Subtask && from.Subtask < in.End
				if writes != reads {
					t.Errorf("%+v: %d writes to %v, but %d reads from %v", c, from.Subtask, out, to.Subtask, in)
				} else if writes {
					channels++
				}
			}
		}
		if channels != c.channels {
			t.Errorf("%+v: got %d channels", c, channels)
		}
	}
}

func TestAllToAllWiringGrowsWithParallelismNotItsSquare(t *testing.T) {
	const parallelism = 10_000
	g, wirings := expand(t, graph.Hash, parallelism, parallelism), 0
	for _, v := range g.Vertices {
		wirings += cap(v.Inputs) + cap(v.Outputs)
	}
	if len(g.Vertices) != 2*parallelism || wirings > 4*parallelism {
		t.Errorf("got %d vertices and %d wirings", len(g.Vertices), wirings)
	}
}

func TestRegionsAreTheSubtasksThatRecordsFlowBetween(t *testing.T) {
	for _, c := range []struct {
		partitioner          graph.Partitioner
		producers, consumers int
		indivisible          bool
		want                 []int
	}{
		{graph.Forward, 3, 3, false, []int{0, 1, 2, 0, 1, 2}},
		{graph.Forward, 2, 2, true, []int{0, 0, 0, 0}},
		{graph.Rescale, 2, 4, false, []int{0, 1, 0, 0, 1, 1}},
		{graph.Rescale, 4, 2, false, []int{0, 0, 1, 1, 0, 1}},
		{graph.Hash, 2, 3, false, []int{0, 0, 0, 0, 0}},
	} {
		job := expand(t, c.partitioner, c.producers, c.consumers).Job
		job.Stream.Nodes[1].Indivisible = c.indivisible
		g := NewGraph(job)
		var got []int
		for _, v := range g.Vertices {
			got = append(got, v.Region)
		}
		if !slices.Equal(got, c.want) || g.Regions != slices.Max(c.want)+1 {
			t.Errorf("%+v: got %d regions, %v", c, g.Regions, got)
		}
	}
}

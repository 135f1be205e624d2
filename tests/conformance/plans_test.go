package conformance

import (
	"errors"
	"testing"

	"github.com/weir/weir/graph"
)

type planInput struct {
	Parallelism, MaxParallelism int
	Chaining                    bool
	Nodes                       []struct {
		ID, Kind                    string
		Parallelism, MaxParallelism int
		SlotSharingGroup, Chaining  string
	}
	Edges []struct {
		From, To                string
		Input                   int
		Partitioner, SideOutput string
	}
}

type planResult struct {
	Error                string
	Vertices             []planVertex
	Edges                []planEdge
	IntermediateDataSets int
}

type planVertex struct {
	Nodes                       []string
	Parallelism, MaxParallelism int
	SlotSharingGroup            string
}

type planEdge struct {
	From, To                         string
	Input                            int
	Partitioner, SideOutput, Pattern string
	Wiring                           [][]int
}

var (
	planKinds = map[string]graph.Kind{
		"source":          graph.Source,
		"map":             graph.Operator,
		"keyed":           graph.Operator,
		"two-input":       graph.Operator,
		"keyed-two-input": graph.Operator,
		"sink":            graph.Sink,
	}
	planChainings = map[string]graph.Chaining{
		"":                graph.ChainDefault,
		"startNewChain":   graph.StartNewChain,
		"disableChaining": graph.DisableChaining,
	}
	planPartitioners = map[string]graph.Partitioner{
		"unspecified": graph.Unspecified,
		"forward":     graph.Forward,
		"rebalance":   graph.Rebalance,
		"rescale":     graph.Rescale,
		"shuffle":     graph.Shuffle,
		"broadcast":   graph.Broadcast,
		"global":      graph.Global,
		"hash":        graph.Hash,
	}
	planErrors = map[string]error{
		"forward-changes-parallelism": graph.ErrForwardChangesParallelism,
		"parallelism-above-max":       graph.ErrParallelismAboveMax,
	}
)

func TestPlans(t *testing.T) {
	runCases(t, "plans.jsonl", func(t *testing.T, in planInput, want planResult) {
		job, err := in.streamGraph(t).JobGraph()
		if want.Error != "" {
			// Flink stops at the first mistake; weir reports the others too.
			if !errors.Is(err, planLookup(t, planErrors, want.Error)) {
				t.Fatalf("got error %v, want %s", err, want.Error)
			}
			return
		}
		if err != nil {
			t.Fatal(err)
		}
		expectEqual(t, want, describePlan(job), anyOrder[planVertex](), anyOrder[planEdge]())
	})
}

func (in planInput) streamGraph(t *testing.T) *graph.StreamGraph {
	g := &graph.StreamGraph{
		Parallelism:     in.Parallelism,
		MaxParallelism:  in.MaxParallelism,
		DisableChaining: !in.Chaining,
	}
	ids := make(map[string]graph.NodeID)
	for i, n := range in.Nodes {
		ids[n.ID] = graph.NodeID(i)
		g.Nodes = append(g.Nodes, graph.Node{
			Name:             n.ID,
			Kind:             planLookup(t, planKinds, n.Kind),
			Parallelism:      n.Parallelism,
			MaxParallelism:   n.MaxParallelism,
			SlotSharingGroup: n.SlotSharingGroup,
			Chaining:         planLookup(t, planChainings, n.Chaining),
		})
	}
	for _, e := range in.Edges {
		g.Edges = append(g.Edges, graph.Edge{
			From:        planLookup(t, ids, e.From),
			To:          planLookup(t, ids, e.To),
			Input:       e.Input,
			Partitioner: planLookup(t, planPartitioners, e.Partitioner),
			SideOutput:  e.SideOutput,
		})
	}
	return g
}

func describePlan(job *graph.JobGraph) planResult {
	plan := planResult{IntermediateDataSets: len(job.DataSets)}
	nodes := job.Stream.Nodes
	for _, v := range job.Vertices {
		vertex := planVertex{
			Parallelism:      v.Parallelism,
			MaxParallelism:   v.MaxParallelism,
			SlotSharingGroup: v.SlotSharingGroup,
		}
		for _, id := range v.Nodes {
			vertex.Nodes = append(vertex.Nodes, nodes[id].Name)
		}
		plan.Vertices = append(plan.Vertices, vertex)
	}
	for _, set := range job.DataSets {
		e := job.Stream.Edges[set.Edge]
		edge := planEdge{
			From:        nodes[e.From].Name,
			To:          nodes[e.To].Name,
			Input:       e.Input,
			Partitioner: e.Partitioner.String(),
			SideOutput:  e.SideOutput,
			Pattern:     "ALL_TO_ALL",
		}
		if set.Pattern == graph.Pointwise {
			edge.Pattern, edge.Wiring = "POINTWISE", describeWiring(job, set)
		}
		plan.Edges = append(plan.Edges, edge)
	}
	return plan
}

func describeWiring(job *graph.JobGraph, set graph.DataSet) [][]int {
	producers, consumers := job.Vertices[set.Producer].Parallelism, job.Vertices[set.Consumer].Parallelism
	wiring := make([][]int, consumers)
	for c := range wiring {
		span := set.Pattern.Producers(c, producers, consumers)
		for p := span.Start; p < span.End; p++ {
			wiring[c] = append(wiring[c], p)
		}
	}
	return wiring
}

func planLookup[V any](t *testing.T, values map[string]V, name string) V {
	t.Helper()
	v, ok := values[name]
	if !ok {
		t.Fatalf("unknown name %q", name)
	}
	return v
}

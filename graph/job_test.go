package graph

import (
	"encoding/json"
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
)

// branching returns a job whose first chain forks at a side output.
func branching() *StreamGraph {
	return &StreamGraph{
		Name:          "job",
		Parallelism:   2,
		BufferTimeout: time.Second,
		Nodes: []Node{
			{Name: "in", Kind: Source, SlotSharingGroup: "front"},
			{Name: "parse", Kind: Operator, MaxParallelism: 1, BufferTimeout: time.Minute},
			{Name: "sum", Kind: Operator, Parallelism: 3, MaxParallelism: 9, States: []string{"total"}},
			{Name: "rejects", Kind: Sink},
			{Name: "out", Kind: Sink},
		},
		Edges: []Edge{
			{From: 0, To: 1, Input: 1},
			{From: 1, To: 2, Input: 1, Partitioner: Rescale, Select: []string{"good"}},
			{From: 1, To: 3, Input: 1, SideOutput: "bad"},
			{From: 2, To: 4, Input: 1},
		},
	}
}

func TestJobGraph(t *testing.T) {
	resolved := branching()
	resolved.Schedule = Eager
	resolved.Nodes = []Node{
		{Name: "in", Kind: Source, Parallelism: 2, MaxParallelism: 128, BufferTimeout: time.Second},
		{Name: "parse", Kind: Operator, Parallelism: 2, MaxParallelism: 128, BufferTimeout: time.Minute},
		{Name: "sum", Kind: Operator, Parallelism: 3, MaxParallelism: 9, BufferTimeout: time.Second, States: []string{"total"}},
		{Name: "rejects", Kind: Sink, Parallelism: 2, MaxParallelism: 128, BufferTimeout: time.Second},
		{Name: "out", Kind: Sink, Parallelism: 2, MaxParallelism: 128, BufferTimeout: time.Second},
	}
	for i := range resolved.Nodes {
		resolved.Nodes[i].SlotSharingGroup = "front"
	}
	for i, p := range []Partitioner{Forward, Rescale, Forward, Rebalance} {
		resolved.Edges[i].Partitioner = p
	}
	want := &JobGraph{
		Name:   "job",
		Stream: resolved,
		Vertices: []Vertex{{
			Name: "in → parse → rejects", Nodes: []NodeID{0, 1, 3}, Chained: []EdgeID{0, 2},
			Parallelism: 2, MaxParallelism: 128, SlotSharingGroup: "front", Outputs: []int{0},
		}, {
			Name: "sum", Nodes: []NodeID{2},
			Parallelism: 3, MaxParallelism: 9, SlotSharingGroup: "front", Inputs: []int{0}, Outputs: []int{1},
		}, {
			Name: "out", Nodes: []NodeID{4},
			Parallelism: 2, MaxParallelism: 128, SlotSharingGroup: "front", Inputs: []int{1},
		}},
		DataSets: []DataSet{
			{Edge: 1, Producer: 0, Consumer: 1, Pattern: Pointwise},
			{Edge: 3, Producer: 1, Consumer: 2, Pattern: AllToAll},
		},
	}

	g := branching()
	got, err := g.JobGraph()
	if err != nil {
		t.Fatal(err)
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}

	got.Stream.Nodes[2].States[0] = "changed"
	got.Stream.Edges[1].Select[0] = "changed"
	if diff := cmp.Diff(branching(), g); diff != "" {
		t.Errorf("the stream graph changed:\n%s", diff)
	}
}

func TestEachMistakeIsReportedOnce(t *testing.T) {
	edge := func(from, to NodeID) func(*StreamGraph) {
		return func(g *StreamGraph) { g.Edges = append(g.Edges, Edge{From: from, To: to, Input: 1}) }
	}
	for want, spoil := range map[string]func(*StreamGraph){
		`job "job": parallelism 0 is outside 1..32768`:           func(g *StreamGraph) { g.Parallelism = 0 },
		`job "job": max parallelism -1 is outside`:               func(g *StreamGraph) { g.MaxParallelism = -1 },
		`job "job": has no source`:                               func(g *StreamGraph) { g.Nodes, g.Edges = nil, nil },
		`operator "sum": parallelism 32769 is outside`:           func(g *StreamGraph) { g.Nodes[2].Parallelism = 32769 },
		`operator "sum": max parallelism -4 is outside`:          func(g *StreamGraph) { g.Nodes[2].MaxParallelism = -4 },
		`operator "sum": parallelism is above the max`:           func(g *StreamGraph) { g.Nodes[2].Parallelism = 10 },
		`operator "sum": unknown chaining`:                       func(g *StreamGraph) { g.Nodes[2].Chaining = 9 },
		`graph.Kind(9) "sum": unknown kind`:                      func(g *StreamGraph) { g.Nodes[2].Kind = 9 },
		`node 2: has no name`:                                    func(g *StreamGraph) { g.Nodes[2].Name = "" },
		`sink "sum": the name is used more than once`:            func(g *StreamGraph) { g.Nodes[3].Name, g.Nodes[4].Name = "sum", "sum" },
		`sink "out": has no input`:                               func(g *StreamGraph) { g.Edges = g.Edges[:3] },
		`operator "sum" → sink "out": input 0 is neither`:        func(g *StreamGraph) { g.Edges[3].Input = 0 },
		`operator "sum" → sink "out": unknown partitioner`:       func(g *StreamGraph) { g.Edges[3].Partitioner = 99 },
		`operator "sum" → sink "out": a forward edge`:            func(g *StreamGraph) { g.Edges[3].Partitioner = Forward },
		`operator "sum" → source "out": a source takes no input`: func(g *StreamGraph) { g.Nodes[4].Kind = Source },
		`sink "rejects" → sink "out": a sink has no output`:      edge(3, 4),
		`operator "sum" → operator "parse": out of order`:        edge(2, 1),
		`operator "sum" → operator "sum": out of order`:          edge(2, 2),
		`node -1 → node 5: no such node`:                         edge(-1, 5),
	} {
		g := branching()
		spoil(g)
		if _, err := g.JobGraph(); err == nil || !strings.HasPrefix(err.Error(), want) || strings.Contains(err.Error(), "\n") {
			t.Errorf("got %v\nwant only %s", err, want)
		}
	}
}

func TestMistakesComeTogether(t *testing.T) {
	g := branching()
	g.Nodes[3].Name = "in"
	g.Nodes[2].Parallelism = 10
	g.Edges[3].Partitioner = Forward
	g.Edges = append(g.Edges, Edge{From: 2, To: 1, Input: 1})

	_, err := g.JobGraph()
	if !errors.Is(err, ErrForwardChangesParallelism) || !errors.Is(err, ErrParallelismAboveMax) ||
		strings.Count(err.Error(), "\n") != 3 {
		t.Errorf("want four mistakes, got:\n%v", err)
	}
}

func TestEnumsMarshalAsNames(t *testing.T) {
	got, err := json.Marshal([]any{Sink, StartNewChain, Custom, AllToAll})
	if want := `["sink","start-new-chain","custom","all-to-all"]`; err != nil || string(got) != want {
		t.Errorf("got %s, %v; want %s", got, err, want)
	}
}

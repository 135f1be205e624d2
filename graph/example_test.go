package graph_test

import (
	"fmt"
	"log"

	"github.com/weir/weir/graph"
)

func ExampleStreamGraph_JobGraph() {
	stream := &graph.StreamGraph{
		Name:        "word-count",
		Parallelism: 4,
		Nodes: []graph.Node{
			{Name: "lines", Kind: graph.Source},
			{Name: "split", Kind: graph.Operator},
			{Name: "count", Kind: graph.Operator},
			{Name: "print", Kind: graph.Sink, Parallelism: 1},
		},
		Edges: []graph.Edge{
			{From: 0, To: 1, Input: 1},
			{From: 1, To: 2, Input: 1, Partitioner: graph.Hash},
			{From: 2, To: 3, Input: 1},
		},
	}
	job, err := stream.JobGraph()
	if err != nil {
		log.Fatal(err)
	}
	for _, v := range job.Vertices {
		fmt.Printf("%s ×%d\n", v.Name, v.Parallelism)
		for _, i := range v.Outputs {
			set := job.DataSets[i]
			fmt.Printf("  %s, %s\n", job.Stream.Edges[set.Edge].Partitioner, set.Pattern)
		}
	}
	// Output:
	// lines → split ×4
	//   hash, all-to-all
	// count ×4
	//   rebalance, all-to-all
	// print ×1
}

package scheduler

import (
	"testing"
	"time"

	"github.com/weir/weir/graph"
	"github.com/weir/weir/internal/task/message"
)

// chartOf has a source and an operator of two subtasks each, which are so busy.
func chartOf(t *testing.T, busy ...float64) *chart {
	job, err := (&graph.StreamGraph{
		Name: "job", Parallelism: 2,
		Nodes: []graph.Node{{Name: "in"}, {Name: "count", Kind: graph.Operator}},
		Edges: []graph.Edge{{To: 1, Input: 1, Partitioner: graph.Hash}},
	}).JobGraph()
	if err != nil {
		t.Fatal(err)
	}
	c := &chart{view: view{graph: newTopology(job)}}
	for _, share := range busy {
		c.samples = append(c.samples, message.Sample{Total: [3]time.Duration{time.Minute}, Recent: [3]float64{message.Busy: share, message.Idle: 1 - share}})
	}
	return c
}

func TestCoresAreBlamedOnlyIfTasksFillThemAndWait(t *testing.T) {
	for _, want := range []struct{ cores, runnable, findings int }{{2, 1, 1}, {2, 0, 0}, {8, 1, 0}} {
		c := chartOf(t, 0.3, 0.3, 0.7, 0.7)
		c.cores, c.runnable = want.cores, want.runnable
		if got := c.bottlenecks(); len(got) != want.findings || len(got) > 0 && got[0].Operator != "count" {
			t.Errorf("%+v: got %+v", want, got)
		}
	}
}

func TestStragglerHasTheLongestQueue(t *testing.T) {
	c := chartOf(t, 0, 0, 1, 1)
	c.checkpoint.acked = []bool{true, true, false, false}
	c.samples[2].Queued, c.samples[3].Queued = 2, 8
	if got := c.straggler(); got != 3 {
		t.Errorf("got task %d", got)
	}
}

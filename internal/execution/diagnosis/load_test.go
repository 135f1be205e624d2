package diagnosis

import (
	"testing"
	"time"

	"github.com/weir/weir/graph"
	"github.com/weir/weir/internal/execution/topology/topologytest"
	"github.com/weir/weir/internal/task/message"
)

// evidenceOf has a source and an operator of two subtasks each, which are so busy.
func evidenceOf(t *testing.T, busy ...float64) *evidence {
	e := &evidence{view: view{graph: topologytest.Pair(t, graph.Hash)}}
	for _, share := range busy {
		e.samples = append(e.samples, message.Sample{Total: [3]time.Duration{time.Minute}, Recent: [3]float64{message.Busy: share, message.Idle: 1 - share}})
	}
	return e
}

func TestCoresAreBlamedOnlyIfTasksFillThemAndWait(t *testing.T) {
	for _, want := range []struct{ cores, runnable, findings int }{{2, 1, 1}, {2, 0, 0}, {8, 1, 0}} {
		e := evidenceOf(t, 0.3, 0.3, 0.7, 0.7)
		e.cores, e.runnable = want.cores, want.runnable
		if got := e.bottlenecks(); len(got) != want.findings || len(got) > 0 && got[0].Operator != "count" {
			t.Errorf("%+v: got %+v", want, got)
		}
	}
}

func TestStragglerHasTheLongestQueue(t *testing.T) {
	e := evidenceOf(t, 0, 0, 1, 1)
	e.checkpoint.Acked = []bool{true, true, false, false}
	e.samples[2].Queued, e.samples[3].Queued = 2, 8
	if got := e.straggler(); got != 3 {
		t.Errorf("got task %d", got)
	}
}

package deployment

import (
	"context"
	"slices"
	"testing"
	"time"

	"github.com/benbjohnson/clock"

	"github.com/weir/weir/execution"
	"github.com/weir/weir/graph"
	"github.com/weir/weir/internal/base/mailbox"
	"github.com/weir/weir/internal/checkpoint/snapshot"
	"github.com/weir/weir/internal/execution/eventloop"
	"github.com/weir/weir/internal/execution/guard/guardtest"
	"github.com/weir/weir/internal/execution/launch"
	"github.com/weir/weir/internal/execution/topology/topologytest"
	"github.com/weir/weir/internal/task/fault"
	"github.com/weir/weir/internal/task/message"
)

// A fakeWorker notes the attempts that it is sent commands for.
type fakeWorker struct {
	launch.Runner
	commanded []int
}

func (*fakeWorker) Deploy(context.Context, message.Deployment) func() { return func() {} }

func (w *fakeWorker) Send(c message.Command) { w.commanded = append(w.commanded, c.Attempt) }

func (*fakeWorker) Cancel([]message.TaskID, time.Duration) func() error {
	return func() error { return nil }
}

// start deploys two regions, of the tasks 0 and 2 and of 1 and 3, into two workers with a slot each.
func start(t *testing.T) (*Tasks, *fakeWorker) {
	worker, attempts := new(fakeWorker), 0
	d := New(Config{
		Graph:   topologytest.Pair(t, graph.Forward),
		Runners: []launch.Runner{worker, worker},
		Offers:  []graph.Worker{{Name: "a", Slots: 1}, {Name: "b", Slots: 1}},
		NextAttempt: func() (int, uint64) {
			attempts++
			return attempts, 0
		},
		BeforeEnd: func([]int) {},
		Guard:     guardtest.New(t, clock.NewMock()),
		Loop:      eventloop.New(t.Context(), mailbox.NewSignal()),
		Faults:    fault.None{},
	})
	d.Start(nil, func() {})
	return d, worker
}

func (d *Tasks) restartRegionOf(failed int) (started []int) {
	lost := d.LostWith(failed, nil)
	d.Cancel(lost)()
	d.Reset(lost)
	started, _ = d.Start(nil, func() {})
	return started
}

func TestOnlyTheLiveAttemptIsHeardAndSpokenTo(t *testing.T) {
	d, worker := start(t)
	if started := d.restartRegionOf(2); !slices.Equal(started, []int{0, 2}) {
		t.Fatalf("restarted %v", started)
	}
	for attempt, want := range map[int]bool{1: false, 2: true} {
		if _, ok := d.Receive(message.Event{Attempt: attempt, Body: message.Running{}}); ok != want {
			t.Errorf("an event of attempt %d is taken: %t", attempt, ok)
		}
	}
	if !d.IsRunning(0) || d.AllAre(execution.Running) {
		t.Errorf("got %+v", d.Attempts())
	}
	d.Cancel([]int{3})()
	d.Broadcast(message.Drain{})
	if !slices.Equal(worker.commanded, []int{2, 1, 2}) {
		t.Errorf("commands went to the attempts %v", worker.commanded)
	}
}

func TestRestartForgetsWhatWasCountedSinceTheCheckpoint(t *testing.T) {
	d, _ := start(t)
	d.Completed(0, map[graph.NodeID]snapshot.Part{0: {Counts: snapshot.Counts{Read: 10}}})
	d.Receive(message.Event{Attempt: 1, Body: message.Counted{Counts: counts{0: {Read: 15}}}})
	d.restartRegionOf(0)
	d.Receive(message.Event{Attempt: 2, Body: message.Counted{Counts: counts{0: {Read: 3}}}})
	totals := []snapshot.Counts{{Read: 100}, {}}
	d.AddCounts(totals)
	if totals[0].Read != 113 {
		t.Errorf("got %+v", totals)
	}
}

func TestTasksOfALostWorkerStallWithoutAnother(t *testing.T) {
	d, _ := start(t)
	d.CloseWorker(1)
	lost := d.LoseWorker(1)
	if len(lost) != 2 || !d.SparesAny(lost) {
		t.Fatalf("lost %v", lost)
	}
	d.Cancel(lost)()
	d.Reset(lost)
	if started, stalled := d.Start(nil, func() {}); len(started) > 0 || !stalled {
		t.Errorf("started %v; stalled: %t", started, stalled)
	}
}

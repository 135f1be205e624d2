package driver

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/benbjohnson/clock"

	"github.com/weir/weir/checkpoint"
	"github.com/weir/weir/execution"
	"github.com/weir/weir/graph"
	"github.com/weir/weir/internal/base/mailbox"
	"github.com/weir/weir/internal/checkpoint/snapshot"
	"github.com/weir/weir/internal/execution/commits"
	"github.com/weir/weir/internal/execution/eventloop"
	"github.com/weir/weir/internal/execution/guard/guardtest"
	"github.com/weir/weir/internal/execution/requests"
	"github.com/weir/weir/internal/execution/topology/topologytest"
	"github.com/weir/weir/internal/task/fault"
	"github.com/weir/weir/internal/task/message"
	"github.com/weir/weir/internal/task/operator"
)

// A rig stands in for all that a driver works with, and notes what is done to it.
type rig struct {
	d        *Driver
	t        *testing.T
	clock    *clock.Mock
	done     []string
	writeErr error
}

func (r *rig) note(words ...any) { r.done = append(r.done, fmt.Sprint(words...)) }

func (r *rig) Write(_ context.Context, m *snapshot.Metadata) error {
	r.note("write ", m.ID)
	return r.writeErr
}

func (r *rig) Sweep(context.Context, checkpoint.ID) error {
	r.note("sweep")
	return nil
}

func (r *rig) Export(context.Context, *snapshot.Metadata, int) (string, error) {
	r.note("export")
	return "savepoint", nil
}

func (r *rig) Commit(_ context.Context, _ snapshot.CommitID, txns []snapshot.Txn) error {
	r.note("commit ", len(txns))
	return nil
}

func (*rig) Recover(context.Context, *snapshot.Metadata, []int, []snapshot.Txn) error { return nil }

func (*rig) CheckpointTriggered()              {}
func (*rig) CheckpointEnded(checkpoint.Report) {}
func (*rig) CheckpointCommitted(time.Duration) {}
func (*rig) SourcesPaused(graph.NodeID)        {}

type fakeTasks struct {
	Tasks
	*rig
}

func (f fakeTasks) Broadcast(body message.CommandBody)             { f.note(fmt.Sprintf("%T", body)) }
func (fakeTasks) AllAre(...execution.State) bool                   { return false }
func (fakeTasks) Acknowledged(int, map[graph.NodeID]snapshot.Part) {}
func (fakeTasks) Completed(int, map[graph.NodeID]snapshot.Part)    {}
func (fakeTasks) Carried(int, graph.NodeID) snapshot.Counts        { return snapshot.Counts{} }

type fakeSources struct {
	Sources
	*rig
}

func (f fakeSources) Broadcast(body message.CommandBody)                      { f.note(fmt.Sprintf("%T", body)) }
func (fakeSources) Snapshot(*snapshot.Metadata)                               {}
func (fakeSources) Completed(*snapshot.Metadata)                              {}
func (fakeSources) NotifyCommitted(context.Context, *snapshot.Metadata) error { return nil }

// withRig runs a test on a started driver of four tasks, with a checkpoint each second.
func withRig(t *testing.T, test func(*rig)) {
	synctest.Test(t, func(t *testing.T) {
		r := &rig{t: t, clock: clock.NewMock()}
		g, signal := guardtest.New(t, r.clock), mailbox.NewSignal()
		program := &operator.Program{Nodes: []operator.Node{{}, {Committer: r}}}
		r.d = New(Config{
			Graph:      topologytest.Pair(t, graph.Hash),
			Program:    program,
			Thresholds: fault.None{}.Thresholds(),
			Clock:      r.clock,
			Logger:     slog.New(slog.DiscardHandler),
			Guard:      g,
			Loop:       eventloop.New(t.Context(), signal),
			Requests:   requests.NewQueue(signal),
			Tasks:      fakeTasks{rig: r},
			Sources:    fakeSources{rig: r},
			Sinks:      &commits.Sinks{Program: program, Guard: g, Faults: fault.None{}, MarkCommitting: func(string) func() { return func() {} }},
			Folder:     r,
			Observer:   r,
		}, &snapshot.Metadata{ID: checkpoint.ID{Epoch: 1}})
		r.d.Start()
		test(r)
	})
}

// want turns the event loop until all that can happen has, and checks what that was.
func (r *rig) want(done ...string) {
	r.t.Helper()
	for range 4 {
		synctest.Wait()
		r.d.Loop.RunResults()
		r.d.PursueRequests()
		r.d.Step(r.clock.Now())
	}
	if !slices.Equal(r.done, done) {
		r.t.Fatalf("got %q, want %q", r.done, done)
	}
	r.done = nil
}

// ack has tasks acknowledge the pending checkpoint. Those of the second operator have a transaction.
func (r *rig) ack(tasks ...int) {
	for _, task := range tasks {
		node := graph.NodeID(task / 2)
		r.d.Ack(task, message.Ack{ID: r.d.Newest(), Parts: map[graph.NodeID]snapshot.Part{node: {Txns: make([]snapshot.Txn, node)}}})
	}
}

// ask makes a request on a goroutine of its own.
func (r *rig) ask(request requests.Request) <-chan requests.Result {
	result := make(chan requests.Result, 1)
	go func() { result <- r.d.Requests.Ask(r.t.Context(), nil, request) }()
	return result
}

func TestSinksCommitOnlyAfterAllPartsAreWritten(t *testing.T) {
	withRig(t, func(r *rig) {
		r.want()
		r.clock.Add(time.Second)
		r.want("message.Trigger")
		r.ack(0, 1, 2, 2)
		r.want()
		r.ack(3)
		r.want("write 1-1", "commit 2", "sweep")
	})
}

func TestFailedWriteCommitsNothingAndTellsItsCaller(t *testing.T) {
	withRig(t, func(r *rig) {
		r.writeErr = errors.New("no room")
		result := r.ask(requests.Request{})
		r.want("message.Trigger")
		r.ack(0, 1, 2, 3)
		r.want("write 1-1", "message.Abort", "sweep")
		if got := <-result; !errors.Is(got.Err, r.writeErr) || !r.d.Latest().IsZero() {
			r.t.Errorf("got %+v, and %v as the restore point", got, r.d.Latest())
		}
	})
}

func TestStopWaitsForTheRetryOfItsCheckpoint(t *testing.T) {
	withRig(t, func(r *rig) {
		result := r.ask(requests.Request{Savepoint: true, Then: requests.Stop})
		r.want("message.Trigger")
		r.d.Decline(message.Decline{ID: r.d.Newest(), Err: errors.New("no room")})
		r.want("message.Abort", "sweep")
		r.clock.Add(time.Second)
		r.want("message.Trigger")
		r.ack(0, 1, 2, 3)
		r.want("write 1-2", "commit 2", "export", "sweep")
		state, err := r.d.Loop.Outcome()
		if got := <-result; got.Path != "savepoint" || got.Err != nil || state != execution.Stopped || err != nil {
			r.t.Errorf("got %+v, and the run has ended with %v, %v", got, state, err)
		}
	})
}

package commits

import (
	"context"
	"errors"
	"slices"
	"sync"
	"testing"
	"testing/synctest"

	"github.com/benbjohnson/clock"

	"github.com/weir/weir/graph"
	"github.com/weir/weir/internal/base/mailbox"
	"github.com/weir/weir/internal/checkpoint/snapshot"
	"github.com/weir/weir/internal/execution/eventloop"
	"github.com/weir/weir/internal/execution/guard/guardtest"
	"github.com/weir/weir/internal/execution/topology/topologytest"
	"github.com/weir/weir/internal/task/fault"
	"github.com/weir/weir/internal/task/message"
	"github.com/weir/weir/internal/task/operator"
)

// A recovery notes what a sink was asked to recover.
type recovery struct {
	operator.Committer
	subtasks []int
	txns     []snapshot.Txn
}

func (r *recovery) Recover(_ context.Context, _ *snapshot.Metadata, subtasks []int, txns []snapshot.Txn) error {
	r.subtasks, r.txns = subtasks, txns
	return nil
}

// sinksOf returns a job whose second node is the sink, and a checkpoint with a transaction of each
// of its two subtasks.
func sinksOf(t *testing.T, sink operator.Node) (*Sinks, *snapshot.Metadata) {
	sink.Signature.Name = "count"
	s := &Sinks{
		Program:        &operator.Program{Nodes: []operator.Node{{}, sink}},
		Guard:          guardtest.New(t, clock.NewMock()),
		Faults:         fault.None{},
		MarkCommitting: func(string) func() { return func() {} },
	}
	return s, &snapshot.Metadata{Operators: []snapshot.Operator{{}, {Signature: sink.Signature, Txns: []snapshot.Txn{{Subtask: 0}, {Subtask: 1}}}}}
}

func TestRecoveryOfARegionLeavesTheOthersTransactionsAlone(t *testing.T) {
	sink := new(recovery)
	s, first := sinksOf(t, operator.Node{Committer: sink})
	region := []message.TaskID{{Vertex: 0, Subtask: 1}, {Vertex: 1, Subtask: 1}}
	err := s.Recover(t.Context(), topologytest.Pair(t, graph.Forward).Job, first, region)
	if err != nil || !slices.Equal(sink.subtasks, []int{1}) || len(sink.txns) != 1 || sink.txns[0].Subtask != 1 {
		t.Errorf("got %+v, %v", sink, err)
	}
}

func TestEarlyCommitHearsHowTheWriteHasEnded(t *testing.T) {
	var heard error
	s, m := sinksOf(t, operator.Node{CommitEarly: func(_ context.Context, _ snapshot.CommitID, _ []snapshot.Txn, complete func() error) error {
		heard = complete()
		return heard
	}})
	loop := eventloop.New(t.Context(), mailbox.NewSignal())
	failure := errors.New("no room")
	s.BeginEarly(loop, m).CallOff(failure)
	if !errors.Is(heard, failure) {
		t.Errorf("after a failed write it has heard %v", heard)
	}
	if err := s.Commit(t.Context(), m, s.BeginEarly(loop, m)); err != nil || heard != nil {
		t.Errorf("after a complete one it has heard %v, and gives %v", heard, err)
	}
}

// One sink may wait for a lock that another holds until it hears of the failure.
func TestCallOffTellsAllSinksBeforeItWaitsForAny(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var unaware sync.WaitGroup
		unaware.Add(2)
		s, m := sinksOf(t, operator.Node{CommitEarly: func(_ context.Context, _ snapshot.CommitID, _ []snapshot.Txn, complete func() error) error {
			err := complete()
			unaware.Done()
			unaware.Wait()
			return err
		}})
		s.Program.Nodes[0] = s.Program.Nodes[1]
		m.Operators[0] = m.Operators[1]
		early := s.BeginEarly(eventloop.New(t.Context(), mailbox.NewSignal()), m)
		failure := errors.New("no room")
		early.CallOff(failure)
		for node, c := range early {
			if !errors.Is(c.err, failure) {
				t.Errorf("sink %d has ended with %v", node, c.err)
			}
		}
	})
}

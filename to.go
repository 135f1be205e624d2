package weir

import (
	"context"
	"fmt"

	"github.com/weir/weir/graph"
	"github.com/weir/weir/internal/codec"
	"github.com/weir/weir/internal/operator"
	"github.com/weir/weir/internal/snapshot"
	"github.com/weir/weir/restart"
)

// To writes a stream to a sink. Its name is its identity in checkpoints.
func To[T, X any](s Stream[T], name string, sink Sink[T, X]) Outlet {
	n := s.job.addNode(graph.Sink, name, "sink")
	s.into(n, 1)
	txns, err := codec.For[X](s.job.cfg.Codecs...)
	if err != nil {
		n.mistake("its transaction: %w", err)
		return Outlet{n}
	}
	a := &sinkAdapter[T, X]{name, sink, txns}
	n.code.Signature.Local = []snapshot.State{{Name: "transactions", Kind: snapshot.TxnState, Value: txns.Schema(), UpgradeValue: txns.Upgrade}}
	_, divisible := sink.(SubtaskRecoverer[X])
	n.code.Committer, n.Indivisible = a, !divisible
	if _, early := sink.(EarlyCommitter[X]); early {
		n.code.CommitEarly = a.commitEarly
	}
	n.code.New = func(env *operator.Env, _ operator.Outputs) operator.Operator {
		return operator.NewSink(env, func() (operator.SinkWriter[T], error) { return a.open(env) })
	}
	return Outlet{n}
}

// An Outlet is a sink in a job. Its methods are those of [Stream].
type Outlet struct{ node *node }

// Formerly gives names that the sink has had.
func (o Outlet) Formerly(names ...string) Outlet {
	o.node.formerly(names)
	return o
}

// Parallelism sets the number of subtasks.
func (o Outlet) Parallelism(n int) Outlet {
	o.node.Parallelism = n
	return o
}

// SlotSharingGroup puts the sink in a group.
func (o Outlet) SlotSharingGroup(name string) Outlet {
	o.node.SlotSharingGroup = name
	return o
}

// Describe says what the sink does.
func (o Outlet) Describe(text string) Outlet {
	o.node.described = text
	return o
}

// CoLocationGroup puts the sink in a group.
func (o Outlet) CoLocationGroup(name string) Outlet {
	o.node.CoLocationGroup = name
	return o
}

// Resources says what each subtask needs, and what it would rather have.
func (o Outlet) Resources(least, preferred graph.Resources) Outlet {
	o.node.MinResources, o.node.PreferredResources = least, preferred
	return o
}

// InputConstraint says when a lazy schedule starts the sink.
func (o Outlet) InputConstraint(c graph.InputConstraint) Outlet {
	o.node.InputConstraint = c
	return o
}

// DisableChaining gives the sink tasks of its own.
func (o Outlet) DisableChaining() Outlet {
	o.node.Chaining = graph.DisableChaining
	return o
}

// sinkAdapter turns a sink's transactions into bytes and back.
type sinkAdapter[T, X any] struct {
	name string
	sink Sink[T, X]
	txns *codec.Codec[X]
}

func (a *sinkAdapter[T, X]) start(first *snapshot.Metadata) Start {
	return Start{
		Job: first.Job, Sink: a.name, Lineage: first.Lineage, Ancestors: first.Ancestors,
		Epoch: first.ID.Epoch, Resumed: first.Origin, Rewound: first.Restored.Rewound,
	}
}

func txnID(t snapshot.Txn) TxnID { return TxnID{t.Lineage, t.Checkpoint, t.Subtask} }

func (a *sinkAdapter[T, X]) open(env *operator.Env) (operator.SinkWriter[T], error) {
	w, err := a.sink.Open(env.Context, a.start(env.Restore), env.Subtask)
	if err != nil {
		return operator.SinkWriter[T]{}, err
	}
	prepare := func(t snapshot.Txn, last bool, room []byte) ([]byte, bool, error) {
		txn, ok, err := w.Prepare(txnID(t), last)
		if !ok || err != nil {
			return nil, false, err
		}
		value, err := a.txns.Append(room, &txn)
		return value, true, err
	}
	writer := operator.SinkWriter[T]{Writer: w, Prepare: prepare}
	if b, ok := w.(BufferingWriter); ok {
		writer.Full = b.Full
	}
	return writer, nil
}

func (a *sinkAdapter[T, X]) decode(stored []snapshot.Txn) ([]Txn[X], error) {
	txns := make([]Txn[X], len(stored))
	for i, t := range stored {
		txns[i].ID = txnID(t)
		if err := a.txns.DecodeShared(t.Value, &txns[i].Value); err != nil {
			return nil, restart.Permanent(fmt.Errorf("transaction of checkpoint %v: %w", t.Checkpoint, err))
		}
	}
	return txns, nil
}

func (a *sinkAdapter[T, X]) Recover(ctx context.Context, first *snapshot.Metadata, subtasks []int, stored []snapshot.Txn) error {
	txns, err := a.decode(stored)
	if err != nil {
		return err
	}
	if subtasks != nil {
		return a.sink.(SubtaskRecoverer[X]).RecoverSubtasks(ctx, a.start(first), subtasks, txns)
	}
	return a.sink.Recover(ctx, a.start(first), txns)
}

func (a *sinkAdapter[T, X]) Commit(ctx context.Context, stored []snapshot.Txn) error {
	txns, err := a.decode(stored)
	if err != nil {
		return err
	}
	return a.sink.Commit(ctx, txns)
}

func (a *sinkAdapter[T, X]) commitEarly(ctx context.Context, stored []snapshot.Txn, complete func() error) error {
	txns, err := a.decode(stored)
	if err != nil {
		return err
	}
	return a.sink.(EarlyCommitter[X]).CommitEarly(ctx, txns, complete)
}

package weir

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"

	"github.com/weir/weir/graph"
	"github.com/weir/weir/internal/checkpoint/snapshot"
	"github.com/weir/weir/internal/codec"
	"github.com/weir/weir/internal/codec/jsonform"
	"github.com/weir/weir/internal/task/operator"
	"github.com/weir/weir/restart"
	"github.com/weir/weir/storage"
)

// To writes a stream to a sink. Its name is its identity in checkpoints.
func To[T, X any](s Stream[T], name string, sink Sink[T, X]) Outlet {
	n := s.core.job.addNode(graph.Sink, name, "sink")
	connect(partitionFor(n, s, sink), n, 1)
	declareDeadLetters[string](n)
	txns, err := codec.For[X](s.core.job.cfg.Codecs...)
	if err != nil {
		n.mistake("its transaction: %w", err)
		return Outlet{n}
	}
	a := &commitAdapter[X]{name, sink, txns, s.core.job.cfg.Schemes}
	a.register(n)
	n.code.New = func(env *operator.Env, outputs operator.Outputs) operator.Operator {
		open := func() (operator.SinkWriter[T], error) {
			w, err := sink.Open(a.context(env.Context), a.start(env.Restore), env.Subtask)
			if err != nil {
				return operator.SinkWriter[T]{}, err
			}
			return operator.SinkWriter[T]{Writer: w, SinkHooks: a.hooks(w)}, nil
		}
		return operator.NewSink(env, open, onWriteFailure[T](n, env, outputs))
	}
	return Outlet{n}
}

// partitionFor returns s as the sink needs it partitioned.
func partitionFor[T, X any](n *node, s Stream[T], sink Sink[T, X]) Stream[T] {
	keyed, ok := sink.(KeyedSink[T])
	if !ok {
		return s
	}
	choose := keyed.Partitioner()
	if choose == nil {
		return s
	}
	n.prefersOrder = true
	for _, t := range s.core.taps {
		if t.partitioner != graph.Unspecified {
			n.mistake("its input is partitioned by %v, but the sink partitions it by key; leave that out", t.partitioner)
		}
	}
	return s.PartitionBy(choose)
}

// onWriteFailure returns what handles a record that a sink's writer has not taken.
func onWriteFailure[T any](n *node, env *operator.Env, outputs operator.Outputs) func(T, int64, error) {
	setAside := onFailure[string](n, env, outputs)
	show := sync.OnceValue(func() func(T) string { return recordPrinter[T](n.job) })
	return func(v T, ts int64, err error) {
		switch _, bad := errors.AsType[badRecordError](err); {
		case !bad:
			env.Fail(err)
		case len(outputs[deadSide]) == 0:
			env.Fail(fmt.Errorf("%w; to go on without such records, have the job read the sink's DeadLetters", err))
		default:
			setAside(show()(v), ts, err)
		}
	}
}

// recordPrinter returns a function that shows a record as valid UTF-8. It prefers the
// JSON form of savepoints, which is exact, to package fmt, which prints addresses.
func recordPrinter[T any](job *Job) func(T) string {
	plain := func(v T) string { return strings.ToValidUTF8(fmt.Sprintf("%+v", v), "\uFFFD") }
	records, err := codec.For[T](job.cfg.Codecs...)
	if err != nil {
		return plain
	}
	form := jsonform.New(records.Plan().Schema())
	return func(v T) string {
		stored, err := records.Append(nil, &v)
		if err != nil {
			return plain(v)
		}
		text, err := form.JSON(nil, stored)
		if err != nil {
			return plain(v)
		}
		return string(text)
	}
}

// An Outlet is a sink in a job. Its methods are those of [Stream].
type Outlet struct{ node *node }

// DeadLetters makes the sink set aside each record that it cannot encode, as a NaN
// in JSON, and returns those records. The job must read them.
//
// A letter holds its record as text, so that any sink can write it: in the exact JSON
// form that savepoints are shown in or, if package codec cannot store it, as %+v
// prints it. A sink's writer picks the records with [BadRecord].
func (o Outlet) DeadLetters() Stream[DeadLetter[string]] {
	return Stream[DeadLetter[string]]{core: sideOf[DeadLetter[string]](o.node, o.node.job, deadSide).core.required()}
}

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
	o.node.setResources(least, preferred)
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

// A committer is the part of a [Sink] that does not depend on its records, and a preparer that of a [Writer].
type (
	committer[X any] interface {
		Recover(ctx context.Context, start Start, pending []Txn[X]) error
		Commit(ctx context.Context, txns []Txn[X]) error
	}
	preparer[X any] interface {
		Prepare(id TxnID, last bool) (txn X, ok bool, err error)
	}
)

// commitAdapter turns a sink's transactions into bytes and back. Sinks of one kind share its code.
type commitAdapter[X any] struct {
	name    string
	sink    committer[X]
	txns    *codec.Codec[X]
	schemes []storage.Scheme
}

// register gives the sink's node all its code but the operator.
//
//go:noinline
func (a *commitAdapter[X]) register(n *node) {
	plan := a.txns.Plan()
	n.code.Signature.Local = []snapshot.State{{Name: "transactions", Kind: snapshot.TxnState, Value: plan.Schema(), UpgradeValue: plan.Upgrade}}
	_, divisible := a.sink.(SubtaskRecoverer[X])
	n.code.Committer = a
	n.Indivisible = !divisible
	if _, early := a.sink.(EarlyCommitter[X]); early {
		n.code.CommitEarly = a.commitEarly
	}
	if ordered, ok := a.sink.(OrderedSink); ok && ordered.NeedsOrder() {
		n.prefersOrder = true
	}
	if keeper, ok := a.sink.(ConnectionKeeper); ok {
		n.code.KeepConnections = keeper.KeepConnections
	}
	if c, ok := a.sink.(Confirmer); ok {
		n.code.Confirm = func(ctx context.Context, last snapshot.CommitID) error {
			return c.Confirm(a.context(ctx), CommitID(last))
		}
	}
}

func (a *commitAdapter[X]) context(ctx context.Context) context.Context {
	return storage.WithSchemes(ctx, a.schemes)
}

func (a *commitAdapter[X]) start(first *snapshot.Metadata) Start {
	return Start{
		Job: first.Job, Sink: a.name, Lineage: first.Lineage, Ancestors: first.Ancestors,
		Epoch: first.ID.Epoch, Resumed: first.Origin, Rewound: first.Restored.Rewound,
		Previous: CommitID(first.Operator(a.name).Previous),
	}
}

func txnID(t snapshot.Txn) TxnID { return TxnID{t.Lineage, t.Checkpoint, t.Subtask} }

func (a *commitAdapter[X]) hooks(w preparer[X]) operator.SinkHooks {
	prepare := func(t snapshot.Txn, last bool, room []byte) ([]byte, bool, error) {
		txn, ok, err := w.Prepare(txnID(t), last)
		if !ok || err != nil {
			return nil, false, err
		}
		value, err := a.txns.Append(room, &txn)
		return value, true, err
	}
	hooks := operator.SinkHooks{Prepare: prepare}
	if b, ok := w.(BufferingWriter); ok {
		hooks.Full = b.Full
	}
	if listener, ok := w.(WatermarkListener); ok {
		hooks.Watermark = func(watermark int64) { listener.Watermark(timeAt(watermark)) }
	}
	if listener, ok := w.(SavepointListener); ok {
		hooks.Savepoint = listener.Savepoint
	}
	return hooks
}

func (a *commitAdapter[X]) decode(previous snapshot.CommitID, stored []snapshot.Txn) ([]Txn[X], error) {
	txns := make([]Txn[X], len(stored))
	for i, t := range stored {
		txns[i].ID, txns[i].Previous = txnID(t), CommitID(previous)
		if err := codec.DecodeShared(a.txns, t.Value, &txns[i].Value); err != nil {
			return nil, restart.Permanent(fmt.Errorf("transaction of checkpoint %v: %w", t.Checkpoint, err))
		}
	}
	return txns, nil
}

func (a *commitAdapter[X]) Recover(ctx context.Context, first *snapshot.Metadata, subtasks []int, stored []snapshot.Txn) error {
	txns, err := a.decode(first.Operator(a.name).Previous, stored)
	if err != nil {
		return err
	}
	if subtasks != nil {
		return a.sink.(SubtaskRecoverer[X]).RecoverSubtasks(a.context(ctx), a.start(first), subtasks, txns)
	}
	return a.sink.Recover(a.context(ctx), a.start(first), txns)
}

func (a *commitAdapter[X]) Commit(ctx context.Context, previous snapshot.CommitID, stored []snapshot.Txn) error {
	txns, err := a.decode(previous, stored)
	if err != nil {
		return err
	}
	return a.sink.Commit(a.context(ctx), txns)
}

func (a *commitAdapter[X]) commitEarly(ctx context.Context, previous snapshot.CommitID, stored []snapshot.Txn, complete func() error) error {
	txns, err := a.decode(previous, stored)
	if err != nil {
		return err
	}
	return a.sink.(EarlyCommitter[X]).CommitEarly(a.context(ctx), txns, complete)
}

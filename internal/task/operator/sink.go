package operator

import (
	"slices"

	"github.com/weir/weir/internal/checkpoint/snapshot"
	"github.com/weir/weir/internal/task/message"
)

// A SinkWriter is a user's writer, with its transactions encoded.
type SinkWriter[T any] struct {
	Writer interface {
		Write(T) error
		Close() error
	}
	SinkHooks
}

// SinkHooks are the methods of a writer that take no record.
type SinkHooks struct {
	// Prepare ends the transaction, and appends its encoding to buffer. ok is false if there is
	// nothing to commit.
	Prepare func(txn snapshot.Txn, last bool, buffer []byte) (value []byte, ok bool, err error)
	// Full, which may be nil, reports whether the writer wants a checkpoint soon.
	Full func() bool
	// Watermark, which may be nil, is called before Prepare.
	Watermark func(int64)
	// Savepoint, which may be nil, is called before a Prepare for one.
	Savepoint func()
}

// A Sink writes records, and prepares a transaction at each barrier. The scheduler commits the
// transactions.
type Sink[T any] struct {
	env    *Env
	open   func() (SinkWriter[T], error)
	writer SinkWriter[T]
	failed func(v T, ts int64, err error)
	// prepared are the transactions that are in no complete checkpoint yet. They join every
	// checkpoint until one completes.
	prepared  []snapshot.Txn
	watermark int64
	// barrier is the ID of the last barrier.
	barrier snapshot.ID
	// full says that the sink has sent a [message.Full] since then.
	full bool
}

// NewSink returns a sink that gets its writer from open, and hands the records
// that the writer refuses to failed.
func NewSink[T any](env *Env, open func() (SinkWriter[T], error), failed func(v T, ts int64, err error)) *Sink[T] {
	return &Sink[T]{env: env, open: open, failed: failed, watermark: NoTime}
}

// Port implements [Operator]. Were it inlined into its wrapper, the closure would be
// compiled without inlining.
//
//go:noinline
func (s *Sink[T]) Port(int) Port {
	env, task, current := s.env, s.env.Task, s.env.CurrentOperator()
	return func(v T, ts int64) {
		if task.Failed() {
			return
		}
		current.Enter()
		if err := s.writer.Writer.Write(v); err != nil {
			s.failed(v, ts, err)
			return
		}
		env.Counts.Written++
		if s.writer.Full != nil && !s.full && s.writer.Full() {
			s.full = true
			env.Send(message.Full{Sink: env.Node, Since: s.barrier})
		}
	}
}

// Open implements [Operator].
func (s *Sink[T]) Open() (err error) {
	s.writer, err = s.open()
	return err
}

// Advance implements [Advancer].
func (s *Sink[T]) Advance(watermark int64) int64 {
	s.watermark = watermark
	return watermark
}

// Snapshot implements [Operator].
func (s *Sink[T]) Snapshot(b message.Barrier) (Snapshot, error) {
	// No barrier starts before the commit of the last complete checkpoint has returned, so the
	// memory of its transactions can be reused. Allocating a full buffer for each checkpoint would
	// cost a tenth of the throughput.
	var buffer []byte
	if len(s.prepared) > 0 && s.prepared[0].Checkpoint.Compare(b.Completed) <= 0 && s.full {
		buffer = s.prepared[0].Value[:0]
	}
	s.prepared = slices.DeleteFunc(s.prepared, func(t snapshot.Txn) bool { return t.Checkpoint.Compare(b.Completed) <= 0 })
	s.barrier = b.ID
	s.full = false
	txn := snapshot.Txn{Lineage: s.env.Restore.Lineage, Checkpoint: b.ID, Subtask: s.env.Subtask}
	if s.writer.Watermark != nil {
		s.writer.Watermark(s.watermark)
	}
	if b.Savepoint && s.writer.Savepoint != nil {
		s.writer.Savepoint()
	}
	value, ok, err := s.writer.Prepare(txn, b.Last || s.watermark == EndOfTime, buffer)
	if ok && err == nil {
		txn.Value = value
		s.prepared = append(s.prepared, txn)
	}
	return Snapshot{Part: snapshot.Part{Txns: slices.Clone(s.prepared)}}, err
}

// Close implements [Operator].
func (s *Sink[T]) Close() error {
	if s.writer.Writer == nil {
		return nil
	}
	return s.writer.Writer.Close()
}

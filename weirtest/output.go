package weirtest

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/weir/weir"
)

// Timed is a record and its timestamp.
type Timed[T any] struct {
	Value T
	Time  time.Time
}

// An Output is an exactly-once sink that a test can look into. A restore rolls
// back the records that no checkpoint has committed; the job then emits them
// again. Records of different subtasks are in no fixed order.
type Output[T any] struct {
	name string

	mu  sync.Mutex
	log []written[T]
	// taken is how many records of the log Take has returned.
	taken    int
	prepared map[weir.TxnID]*txn
}

type written[T any] struct {
	Timed[T]
	txn *txn
}

type txn struct {
	owner
	committed bool
}

// An owner is the writer of a transaction.
type owner struct {
	lineage string
	epoch   uint64
	subtask int
}

// NewOutput returns an empty output.
func NewOutput[T any](name string) *Output[T] {
	return &Output[T]{name: name, prepared: map[weir.TxnID]*txn{}}
}

// Collect adds the output to the job of s, under its name.
func (o *Output[T]) Collect(s weir.Stream[T]) {
	timed := weir.Transform(s, o.name+" timestamps", func(weir.Scope) stamper[T] { return stamper[T]{} })
	weir.To(timed, o.name, sink[Timed[T], T]{o, func(v Timed[T]) Timed[T] { return v }})
}

type stamper[T any] struct{}

func (stamper[T]) Process(out *weir.Emitter[Timed[T]], v T) error {
	out.Emit(Timed[T]{v, out.Time()})
	return nil
}

// Sink returns the output as a sink, for a job that takes one as a parameter.
// Sinks are not told timestamps, so those of its records are zero.
func (o *Output[T]) Sink() weir.Sink[T, struct{}] {
	return sink[T, T]{o, func(v T) Timed[T] { return Timed[T]{Value: v} }}
}

// Take returns the records emitted since the last Take, committed or not.
func (o *Output[T]) Take() (values []T) {
	for _, r := range o.TakeTimed() {
		values = append(values, r.Value)
	}
	return values
}

// TakeTimed is [Output.Take] with timestamps.
func (o *Output[T]) TakeTimed() (records []Timed[T]) {
	o.mu.Lock()
	defer o.mu.Unlock()
	for ; o.taken < len(o.log); o.taken++ {
		records = append(records, o.log[o.taken].Timed)
	}
	return records
}

// Committed returns all records that checkpoints have committed, taken or not.
func (o *Output[T]) Committed() (values []T) {
	o.mu.Lock()
	defer o.mu.Unlock()
	for _, r := range o.log {
		if r.txn.committed {
			values = append(values, r.Value)
		}
	}
	return values
}

// sink writes records of type I to an output.
type sink[I, T any] struct {
	*Output[T]
	convert func(I) Timed[T]
}

func (s sink[I, T]) Recover(ctx context.Context, start weir.Start, pending []weir.Txn[struct{}]) error {
	return s.recover(ctx, start, pending, func(int) bool { return true })
}

func (s sink[I, T]) RecoverSubtasks(ctx context.Context, start weir.Start, subtasks []int, pending []weir.Txn[struct{}]) error {
	return s.recover(ctx, start, pending, func(subtask int) bool { return slices.Contains(subtasks, subtask) })
}

func (s sink[I, T]) recover(ctx context.Context, start weir.Start, pending []weir.Txn[struct{}], restarts func(subtask int) bool) error {
	err := s.Commit(ctx, pending)
	s.mu.Lock()
	defer s.mu.Unlock()
	abandoned := func(t *txn) bool {
		successor := t.lineage == start.Lineage && t.epoch > start.Epoch
		return !t.committed && restarts(t.subtask) && !successor
	}
	lost := func(r written[T]) bool { return abandoned(r.txn) }
	taken, rest := slices.DeleteFunc(s.log[:s.taken], lost), slices.DeleteFunc(s.log[s.taken:], lost)
	s.log = append(taken, rest...)
	s.taken = len(taken)
	maps.DeleteFunc(s.prepared, func(_ weir.TxnID, t *txn) bool { return abandoned(t) })
	return err
}

func (s sink[I, T]) Commit(_ context.Context, txns []weir.Txn[struct{}]) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, t := range txns {
		if prepared := s.prepared[t.ID]; prepared != nil {
			prepared.committed = true
			delete(s.prepared, t.ID)
		}
	}
	return nil
}

func (s sink[I, T]) Open(_ context.Context, start weir.Start, subtask int) (weir.Writer[I, struct{}], error) {
	return &writer[I, T]{sink: s, owner: owner{start.Lineage, start.Epoch, subtask}}, nil
}

type writer[I, T any] struct {
	sink[I, T]
	owner owner
	// open is the current transaction. It is nil until a record comes.
	open *txn
}

func (w *writer[I, T]) Write(v I) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.open == nil {
		w.open = &txn{owner: w.owner}
	}
	w.log = append(w.log, written[T]{w.convert(v), w.open})
	return nil
}

func (w *writer[I, T]) Prepare(id weir.TxnID, _ bool) (_ struct{}, ok bool, _ error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	ok = w.open != nil
	if ok {
		w.prepared[id] = w.open
		w.open = nil
	}
	return struct{}{}, ok, nil
}

func (w *writer[I, T]) Close() error { return nil }

package operator

import (
	"fmt"
	"sync"

	"github.com/weir/weir/internal/base/erased"
	"github.com/weir/weir/internal/base/mailbox"
	"github.com/weir/weir/internal/checkpoint/snapshot"
	"github.com/weir/weir/internal/task/message"
)

// Feedback is the back edge of one subtask of a loop, as its head sees it. It has no
// bound, since a tail that waited for its head could be waiting for itself.
type Feedback interface {
	// Len returns the number of records that wait for the head.
	Len() int
	// Feed passes up to a batch of those records to the head's port, and reports whether there were
	// any.
	Feed(task *Task, head Port) bool
	// Log is called before the head passes a barrier on. What waits now, and what is
	// added until that barrier reaches the tail, is the tail's state in the checkpoint.
	Log(snapshot.ID)
	// Unlog gives up the log of a checkpoint that has failed.
	Unlog(snapshot.ID)
	// Probe is called before the head sends a probe. Until the next call, the tail holds time back
	// for the records that wait now, and for those that are added.
	Probe()
}

type feedback[T any] struct {
	head *mailbox.Signal

	mu sync.Mutex
	// items are only appended to and cut off, so a slice of them can be read without the lock.
	// Those before next have been fed to the head, and are kept only for the log.
	items []InFlight[T]
	next  int
	// logging is the checkpoint whose log is being kept, or zero.
	logging snapshot.ID
	// held is what [Tail.Held] returns.
	held int64
}

// NewFeedback returns an empty back edge.
func NewFeedback[T any](head *mailbox.Signal) Feedback { return &feedback[T]{head: head} }

func (f *feedback[T]) add(v T, ts int64) {
	f.mu.Lock()
	first := len(f.items) == f.next
	f.items = append(f.items, InFlight[T]{v, ts})
	f.held = min(f.held, Plus(ts, -1))
	f.mu.Unlock()
	if first {
		f.head.Wake()
	}
}

func (f *feedback[T]) waiting() []InFlight[T] {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.items[f.next:]
}

func (f *feedback[T]) Len() int { return len(f.waiting()) }

func (f *feedback[T]) Feed(task *Task, head Port) bool {
	items := f.waiting()
	process := head.(func(T, int64))
	n := 0
	for n < min(len(items), task.BatchSize) {
		process(items[n].Record, items[n].Time)
		n++
		if task.Interrupts.Interrupted() {
			break
		}
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	f.next += n
	if f.logging.IsZero() {
		f.forget()
	}
	return n > 0
}

// forget drops the records that have been fed. The caller holds the lock.
func (f *feedback[T]) forget() {
	f.items, f.next = f.items[f.next:], 0
	if len(f.items) == 0 {
		f.items = nil // The array of a burst must not stay alive.
	}
}

func (f *feedback[T]) Log(id snapshot.ID) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.forget()
	f.logging = id
}

func (f *feedback[T]) Unlog(id snapshot.ID) { f.takeLog(id) }

// takeLog ends the log of a checkpoint, and returns it. There is none if the head has gone on to a
// later checkpoint, which means that this one has failed, or if no barrier has passed the head, as
// at the end of a staged job.
func (f *feedback[T]) takeLog(id snapshot.ID) []InFlight[T] {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.logging != id {
		return nil
	}
	f.logging = snapshot.ID{}
	return f.items
}

func (f *feedback[T]) Probe() {
	f.mu.Lock()
	items := f.items[f.next:]
	f.held = EndOfTime
	f.mu.Unlock()
	held := int64(EndOfTime)
	for i := range items {
		held = min(held, Plus(items[i].Time, -1))
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	f.held = min(f.held, held)
}

// A Tail is the end of a loop. Its state is the log of the back edge (Carbone et al.,
// arXiv 1506.08603), which a restore deals out among the subtasks.
type Tail[T any] struct {
	*Local
	edge *feedback[T]
	log  []InFlight[T]
}

// NewTail makes l the tail of a loop.
func NewTail[T any](l *Local) *Tail[T] {
	t := &Tail[T]{Local: l}
	t.edge, _ = l.Env.Feedback.(*feedback[T]) // There is none while the job is being built.
	if _, err := recordPlan(erased.TypeFor[T](), l.Codecs); err != nil {
		l.Mistake(fmt.Errorf("checkpoints store the records in a loop: %w", err))
		return t
	}
	Input(l, func(v T) { t.edge.add(v, l.Time) })
	DeclareList(l, "in flight", snapshot.SplitListState, func() []InFlight[T] { return t.log }, func(restored []InFlight[T]) {
		for _, r := range restored {
			t.edge.add(r.Record, r.Time)
		}
	})
	return t
}

// Snapshot implements [Operator].
func (t *Tail[T]) Snapshot(b message.Barrier) (Snapshot, error) {
	t.log = t.edge.takeLog(b.ID)
	defer func() { t.log = nil }()
	return t.Local.Snapshot(b)
}

// Held implements [Holder].
func (t *Tail[T]) Held() int64 {
	t.edge.mu.Lock()
	defer t.edge.mu.Unlock()
	return t.edge.held
}

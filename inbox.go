package weir

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"sync"

	"github.com/weir/weir/execution"
	"github.com/weir/weir/restart"
)

// inboxSize bounds the records that an inbox keeps.
const inboxSize = 1 << 16

// ErrInboxClosed is the error of a push after [Inbox.Close].
var ErrInboxClosed = errors.New("the inbox is closed")

// An Inbox is a source that the host program pushes records into. Its methods
// may be called from any goroutine, also before the job starts.
//
// The inbox keeps a record in memory until a checkpoint covers it, so as long as
// the process lives, each takes effect exactly once, across any restarts of the
// job. If the process dies, the records whose [Receipt] had not been confirmed
// may or may not be lost. Pushing those again gives at-least-once delivery.
type Inbox[T any] struct {
	stream Stream[T]
	// id tells this inbox from that of an earlier process, whose records are gone.
	id string
	// durable says that the job's checkpoints outlast a run. Otherwise each run starts from nothing.
	durable bool

	mu      sync.Mutex
	records []T
	covered uint64 // the number of records[0]
	closed  bool
	wake    func() // the reader
	job     *Handle
	changed chan struct{} // closed and replaced when covered or job changes
}

// NewInbox adds an inbox to the job. Its name is its identity in checkpoints.
func NewInbox[T any](job *Job, name string) *Inbox[T] {
	in := &Inbox[T]{id: rand.Text(), durable: job.cfg.Storage != nil, wake: func() {}, changed: make(chan struct{})}
	in.stream = From(job, name, inboxSource[T]{in}).Parallelism(1)
	in.stream.core.emitter("NewInbox").embedded = true
	job.onStart = append(job.onStart, func(h *Handle) {
		in.mu.Lock()
		defer in.mu.Unlock()
		in.job = h
		in.announce()
	})
	return in
}

// Stream returns the records. The inbox is read by one subtask, in order.
func (in *Inbox[T]) Stream() Stream[T] { return in.stream }

// Push hands a record to the job, which owns it from then on. When 65,536 are
// waiting for a checkpoint, Push takes one first. After an error the record has
// not been taken; once the job has ended, that is [execution.ErrEnded].
func (in *Inbox[T]) Push(ctx context.Context, v T) (Receipt, error) {
	for {
		in.mu.Lock()
		job, changed, err := in.job, in.changed, ctx.Err()
		switch {
		case err != nil:
		case in.closed:
			err = ErrInboxClosed
		case job.ended():
			err = errors.Join(execution.ErrEnded, job.Wait())
		case len(in.records) < inboxSize:
			in.records = append(in.records, v)
			receipt := Receipt{in, in.covered + uint64(len(in.records))}
			in.wake()
			in.mu.Unlock()
			return receipt, nil
		}
		in.mu.Unlock()
		if err != nil {
			return Receipt{}, err
		}
		var done <-chan struct{}
		if job != nil {
			// The next round sees any other error that is ours. A standby refuses at once.
			if _, err := job.Checkpoint(ctx); !errors.Is(err, execution.ErrRefused) {
				continue
			}
			done = job.Done()
		}
		select {
		case <-changed:
		case <-done:
		case <-ctx.Done():
		}
	}
}

// Close ends the input for good, after the records that have been pushed. A job
// that resumes from there refuses more. To be able to go on later, stop the job
// instead.
func (in *Inbox[T]) Close() {
	in.mu.Lock()
	defer in.mu.Unlock()
	in.closed = true
	in.wake()
}

func (in *Inbox[T]) announce() {
	close(in.changed)
	in.changed = make(chan struct{})
}

// A Receipt stands for one pushed record.
type Receipt struct {
	inbox interface {
		wait(ctx context.Context, count uint64) error
	}
	count uint64
}

// Wait returns nil once a checkpoint covers the record, and that checkpoint's
// output is committed. After an error the record may yet take effect.
func (r Receipt) Wait(ctx context.Context) error {
	if r.inbox == nil {
		return errors.New("the record was not pushed")
	}
	return r.inbox.wait(ctx, r.count)
}

func (in *Inbox[T]) wait(ctx context.Context, count uint64) error {
	for {
		in.mu.Lock()
		job, changed, ended, covered := in.job, in.changed, in.job.ended(), in.covered >= count
		in.mu.Unlock()
		var done <-chan struct{}
		switch {
		case covered:
			return nil
		case ended:
			return errors.Join(execution.ErrEnded, job.Wait())
		case job != nil:
			done = job.Done()
		}
		select {
		case <-changed:
		case <-done:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

type inboxPosition struct {
	Inbox string
	Next  uint64
}

// inboxSource keeps the methods of a source out of the inbox's own.
type inboxSource[T any] struct{ *Inbox[T] }

func (s inboxSource[T]) Splits(ctx context.Context, known []Split[inboxPosition]) (Listing[inboxPosition], error) {
	s.Checkpointed(ctx, known)
	s.mu.Lock()
	defer s.mu.Unlock()
	var resumed uint64
	if len(known) > 0 && known[0].Position.Inbox == s.id {
		resumed = known[0].Position.Next
	}
	if resumed < s.covered && s.durable {
		return Listing[inboxPosition]{}, restart.Permanent(fmt.Errorf(
			"the job's checkpoint lacks %d records that the inbox has confirmed and let go of; "+
				"put back its newest checkpoint, or build the job anew and push them again", s.covered-resumed))
	}
	// An earlier process may have closed the inbox, and then nothing reads it.
	if len(known) > 0 && known[0].Done {
		s.closed = true
		if len(s.records) > 0 {
			return Listing[inboxPosition]{}, restart.Permanent(fmt.Errorf(
				"new input, but %w since an earlier run; start over with a new checkpoint folder", ErrInboxClosed))
		}
	}
	return Listing[inboxPosition]{Splits: []Split[inboxPosition]{{ID: "inbox", Endless: true}}}, nil
}

func (s inboxSource[T]) Checkpointed(_ context.Context, splits []Split[inboxPosition]) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, split := range splits {
		if p := split.Position; p.Inbox == s.id && p.Next > s.covered {
			n := p.Next - s.covered
			clear(s.records[:n])
			s.records, s.covered = s.records[n:], p.Next
			s.announce()
		}
	}
}

func (s inboxSource[T]) Open(_ context.Context, _ Split[inboxPosition], wake func()) (Reader[T, inboxPosition], error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	// Splits has dropped all that the split's position covers.
	s.wake = wake
	return &inboxReader[T]{s.Inbox, s.covered}, nil
}

type inboxReader[T any] struct {
	inbox *Inbox[T]
	next  uint64
}

func (r *inboxReader[T]) Read(out *Collector[T]) error {
	in := r.inbox
	in.mu.Lock()
	unread, closed := in.records[r.next-in.covered:], in.closed
	in.mu.Unlock()
	for _, v := range unread {
		r.next++
		if !out.Emit(v) {
			return nil
		}
	}
	if closed {
		return io.EOF
	}
	out.CaughtUp(0)
	return nil
}

func (r *inboxReader[T]) Position() inboxPosition { return inboxPosition{r.inbox.id, r.next} }
func (r *inboxReader[T]) Close() error            { return nil }

func (inboxSource[T]) CheckBounded() error {
	return errors.New("an inbox needs checkpoints to let go of its records")
}

package weirtest

import (
	"context"
	"io"
	"strconv"
	"sync"
	"time"

	"github.com/weir/weir"
)

// An Input is a source that a test feeds. It has the methods of its first split.
type Input[T any] struct {
	*Split[T]
	name   string
	splits []*Split[T]
}

// NewInput returns an input with one split.
func NewInput[T any](h *Harness, name string) *Input[T] {
	in := &Input[T]{name: name}
	in.Split = in.addSplit(h)
	return in
}

// AddSplit adds a split, which has a watermark of its own, like a partition of a
// topic. The job finds it at its next start.
func (in *Input[T]) AddSplit() *Split[T] {
	in.h.t.Helper()
	if in.h.running {
		in.h.t.Fatalf("weirtest: a split can be added only while the job is down")
	}
	return in.addSplit(in.h)
}

func (in *Input[T]) addSplit(h *Harness) *Split[T] {
	s := &Split[T]{h: h, wake: func() {}}
	in.splits = append(in.splits, s)
	h.splits = append(h.splits, s)
	return s
}

// Stream adds the input to a job, under its name.
func (in *Input[T]) Stream(job *weir.Job) weir.Stream[T] {
	return weir.From(job, in.name, in.Source())
}

// Source returns the input as a source, for a job that takes one as a parameter.
func (in *Input[T]) Source() weir.Source[T, int] { return source[T](in.splits) }

// A Split is a log of records and watermarks, which a restore replays from the
// checkpoint on. What it is given while the job is down waits for the next start.
type Split[T any] struct {
	h *Harness

	mu    sync.Mutex
	log   []event[T]
	ended bool
	// wake wakes the latest reader.
	wake func()
}

// An event plays itself, and reports whether the reader may go on.
type event[T any] func(*weir.Collector[T]) bool

// Send sends records without timestamps; [weir.Stream.EventTime] can add them.
func (s *Split[T]) Send(records ...T) {
	s.h.t.Helper()
	events := make([]event[T], len(records))
	for i, v := range records {
		events[i] = func(out *weir.Collector[T]) bool { return out.Emit(v) }
	}
	s.append(events...)
}

// SendAt sends a record with a timestamp, which does not move the watermark.
func (s *Split[T]) SendAt(v T, t time.Time) {
	s.h.t.Helper()
	s.append(func(out *weir.Collector[T]) bool { return out.EmitAt(v, t) })
}

// Watermark declares that the split has no further records at or before t.
func (s *Split[T]) Watermark(t time.Time) {
	s.h.t.Helper()
	s.append(func(out *weir.Collector[T]) bool {
		out.Watermark(t)
		return false // The watermark may have put the split too far ahead of the others.
	})
}

// End ends the split. [Harness.End] ends all.
func (s *Split[T]) End() {
	s.h.t.Helper()
	s.h.check()
	s.close()
	s.h.settle()
}

func (s *Split[T]) append(events ...event[T]) {
	s.h.t.Helper()
	s.h.check()
	if s.ended {
		s.h.t.Fatalf("weirtest: the split has ended")
	}
	s.update(func() { s.log = append(s.log, events...) })
	s.h.settle()
}

func (s *Split[T]) close() { s.update(func() { s.ended = true }) }

func (s *Split[T]) update(change func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	change()
	s.wake()
}

// source names its splits by their index.
type source[T any] []*Split[T]

func (s source[T]) Splits(context.Context, []weir.Split[int]) (l weir.Listing[int], _ error) {
	for i := range s {
		l.Splits = append(l.Splits, weir.Split[int]{ID: strconv.Itoa(i), Endless: true})
	}
	return l, nil
}

func (s source[T]) Open(_ context.Context, at weir.Split[int], wake func()) (weir.Reader[T, int], error) {
	i, err := strconv.Atoi(at.ID)
	if err != nil {
		return nil, err
	}
	s[i].update(func() { s[i].wake = wake })
	return &reader[T]{s[i], at.Position, wake}, nil
}

type reader[T any] struct {
	split *Split[T]
	next  int
	wake  func()
}

func (r *reader[T]) Read(out *weir.Collector[T]) error {
	r.split.mu.Lock()
	events, ended := r.split.log[r.next:], r.split.ended
	r.split.mu.Unlock()
	for _, play := range events {
		r.next++
		if !play(out) {
			r.wake() // Otherwise the rest might wait for a poll, and so for the clock.
			return nil
		}
	}
	if ended {
		return io.EOF
	}
	out.CaughtUp(0)
	return nil
}

func (r *reader[T]) Position() int { return r.next }
func (r *reader[T]) Close() error  { return nil }

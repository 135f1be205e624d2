package main

import (
	"context"
	"io"
	"strconv"
	"time"

	"github.com/weir/weir"
)

// indexes is a source of one event for each index from -load up to events. Its
// splits take every parallelism-th index, and a position is the next one.
type indexes[T any] struct {
	*probe
	event func(i int64) T
}

func generate[T any](job *weir.Job, p *probe, event func(i int64) T) weir.Stream[T] {
	return weir.From(job, "events", indexes[T]{p, event})
}

func (s indexes[T]) Splits(context.Context, []weir.Split[int64]) (l weir.Listing[int64], _ error) {
	for i := range int64(parallelism) {
		l.Splits = append(l.Splits, weir.Split[int64]{ID: strconv.FormatInt(i, 10), Position: i - s.load})
	}
	return l, nil
}

func (s indexes[T]) Open(_ context.Context, split weir.Split[int64], _ func()) (weir.Reader[T, int64], error) {
	return &indexReader[T]{s, split.Position}, nil
}

type indexReader[T any] struct {
	indexes[T]
	next int64
}

func (r *indexReader[T]) Read(out *weir.Collector[T]) error {
	end := r.events
	switch {
	case r.next < 0:
		r.startLoad.Do(func() { r.loadStarted = time.Now() })
		end = 0
	case r.loaded.Load() < r.load:
		return nil
	case r.next >= end:
		r.endSource.Do(func() { r.sourceEnded = time.Now() })
		return io.EOF
	default:
		r.start()
	}
	i, event := r.next, r.event
	for more := true; more && i < end; i += parallelism {
		more = out.Emit(event(i))
	}
	r.next = i
	return nil
}

func (r *indexReader[T]) Position() int64 { return r.next }
func (r *indexReader[T]) Close() error    { return nil }

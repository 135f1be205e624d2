package main

import (
	"context"
	"io"
	"strconv"

	"github.com/weir/weir"
)

// indexes is a source of one event for each index from -load up to size. Its
// splits take every parallelism-th index, and a position is the next one.
type indexes[T any] struct {
	*probe
	event func(i int64) T
}

func generate[T any](job *weir.Job, p *probe, event func(i int64) T) weir.Stream[T] {
	return weir.From(job, "events", indexes[T]{p, event})
}

func (s indexes[T]) Splits(context.Context, []weir.Split[int64]) (l weir.Listing[int64], _ error) {
	for i := range int64(s.parallelism) {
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
	end, more := r.available(r.next)
	if !more {
		return io.EOF
	}
	i := r.next
	step := int64(r.parallelism)
	event := r.event
	for ; more && i < end; i += step {
		more = out.Emit(event(i))
	}
	if r.next >= 0 {
		r.emit((i - r.next) / step)
	}
	r.next = i
	return nil
}

func (r *indexReader[T]) Position() int64 { return r.next }
func (r *indexReader[T]) Close() error    { return nil }

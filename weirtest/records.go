package weirtest

import (
	"context"
	"io"
	"strconv"

	"github.com/weir/weir"
)

// Records returns a bounded source with one split for each slice. Its records have
// no timestamps; [weir.Stream.EventTime] can add them.
func Records[T any](splits ...[]T) weir.Source[T, int] { return records[T](splits) }

type records[T any] [][]T

func (s records[T]) Splits(context.Context, []weir.Split[int]) (l weir.Listing[int], _ error) {
	for i := range s {
		l.Splits = append(l.Splits, weir.Split[int]{ID: strconv.Itoa(i)})
	}
	return l, nil
}

func (s records[T]) Open(_ context.Context, at weir.Split[int], _ func()) (weir.Reader[T, int], error) {
	i, err := strconv.Atoi(at.ID)
	if err != nil {
		return nil, err
	}
	return &sliceReader[T]{s[i], at.Position}, nil
}

type sliceReader[T any] struct {
	records []T
	next    int
}

func (r *sliceReader[T]) Read(out *weir.Collector[T]) error {
	for r.next < len(r.records) {
		r.next++
		if !out.Emit(r.records[r.next-1]) {
			return nil
		}
	}
	return io.EOF
}

func (r *sliceReader[T]) Position() int { return r.next }
func (r *sliceReader[T]) Close() error  { return nil }

package weir

import (
	"context"
	"fmt"
	"io"
	"iter"
	"strconv"

	"github.com/weir/weir/restart"
)

// An InputFormat is the short way to write a [Source] whose input ends. S describes a
// split, such as a range of rows. Checkpoints store it, so package codec must accept it.
type InputFormat[T, S any] interface {
	// Splits divides the input, once in the life of the job's state. A subtask gets the
	// next split when it has read its last, so a slow one takes fewer.
	Splits(ctx context.Context) ([]S, error)
	// Read yields a split's records, the same ones in the same order every time: a job
	// that resumes skips those that it has had. Subtasks call it concurrently.
	Read(ctx context.Context, split S) iter.Seq2[T, error]
}

// FromFormat is [From] for an [InputFormat].
func FromFormat[T, S any](job *Job, name string, format InputFormat[T, S]) Stream[T] {
	return From(job, name, formatSource[T, S]{format})
}

type formatSource[T, S any] struct{ format InputFormat[T, S] }

type formatPosition[S any] struct {
	Split S
	Read  int64
}

func (s formatSource[T, S]) Splits(ctx context.Context, known []Split[formatPosition[S]]) (l Listing[formatPosition[S]], _ error) {
	if len(known) > 0 {
		return l, nil
	}
	splits, err := s.format.Splits(ctx)
	for i, split := range splits {
		l.Splits = append(l.Splits, Split[formatPosition[S]]{ID: strconv.Itoa(i), Position: formatPosition[S]{Split: split}})
	}
	return l, err
}

func (s formatSource[T, S]) Open(ctx context.Context, split Split[formatPosition[S]], _ func()) (Reader[T, formatPosition[S]], error) {
	r := &formatReader[T, S]{at: split.Position, skip: split.Position.Read}
	r.next, r.stop = iter.Pull2(s.format.Read(ctx, split.Position.Split))
	return r, nil
}

type formatReader[T, S any] struct {
	at   formatPosition[S]
	skip int64
	next func() (T, error, bool)
	stop func()
}

func (r *formatReader[T, S]) Read(out *Collector[T]) error {
	for {
		v, err, ok := r.next()
		switch {
		case err != nil:
			return fmt.Errorf("split %v: %w", r.at.Split, err)
		case !ok && r.skip > 0:
			return restart.Permanent(fmt.Errorf("split %v has %d records, but %d were read from it before", r.at.Split, r.at.Read-r.skip, r.at.Read))
		case !ok:
			return io.EOF
		case r.skip > 0:
			r.skip--
			if !out.Busy() {
				return nil
			}
		default:
			r.at.Read++
			if !out.Emit(v) {
				return nil
			}
		}
	}
}

func (r *formatReader[T, S]) Position() formatPosition[S] { return r.at }

func (r *formatReader[T, S]) Close() error {
	r.stop()
	return nil
}

package weir

import (
	"fmt"
	"iter"
	"time"

	"github.com/weir/weir/internal/state"
	"github.com/weir/weir/internal/task/operator"
	"github.com/weir/weir/internal/task/window"
)

// Either is a record of one of two streams.
type Either[L, R any] struct {
	// IsRight says which of the other two is set.
	IsRight bool
	Left    L
	Right   R
}

func left[L, R any](v L) Either[L, R]  { return Either[L, R]{Left: v} }
func right[L, R any](v R) Either[L, R] { return Either[L, R]{IsRight: true, Right: v} }

// Join calls join for each pair of a left and a right record with one key, when the later of them
// arrives. It keeps all records for good; [IntervalJoin] lets them go. Results carry the timestamp of
// the record that came last. Its name is its identity in checkpoints.
func Join[K comparable, L, R, O any](l KeyedStream[K, L], r KeyedStream[K, R], name string, join func(L, R) O) Stream[O] {
	n := addKeyed(l.stream.core.job, name, "join", func(s *Setup[K, O]) {
		lefts := state.NewBags[L](s.keyed.Space, "left")
		rights := state.NewBags[R](s.keyed.Space, "right")
		operator.KeyedInput(s.keyed, func(v L) {
			lefts.Add(v)
			rights.Each(func(other R) { s.context.Emit(join(v, other)) })
		}, nil)
		operator.KeyedInput(s.keyed, func(v R) {
			rights.Add(v)
			lefts.Each(func(other L) { s.context.Emit(join(other, v)) })
		}, nil)
	})
	connectKeyed(l, n, 1)
	connectKeyed(r, n, 2)
	return outputOf[O](n, "")
}

// IntervalJoin calls join for each pair of records with one key whose right
// timestamp minus the left one is from lower to upper. Both are included; move
// one by a millisecond to exclude it, even if that leaves nothing between them.
// Results carry the later timestamp. Its name is its identity in checkpoints.
//
// A record behind the watermark is not joined: see [Late].
func IntervalJoin[K comparable, L, R, O any](l KeyedStream[K, L], r KeyedStream[K, R], name string, lower, upper time.Duration, join func(L, R) O) Stream[O] {
	n := addKeyed(l.stream.core.job, name, "interval join", func(s *Setup[K, O]) {
		late := operator.Emitter[Either[L, R]](s.base().outputs, lateSide)
		window.IntervalJoin(s.keyed, window.Join[L, R]{
			Lower:     lower.Milliseconds(),
			Upper:     upper.Milliseconds(),
			Match:     func(l L, r R) { s.context.Emit(join(l, r)) },
			LateLeft:  func(v L, ts int64) { late(left[L, R](v), ts) },
			LateRight: func(v R, ts int64) { late(right[L](v), ts) },
		})
	})
	// Excluding both of two equal bounds crosses them by two milliseconds.
	if lower.Milliseconds() > upper.Milliseconds()+2 || lower%time.Millisecond != 0 || upper%time.Millisecond != 0 {
		n.mistake("its bounds are %v and %v; they must be whole milliseconds, the lower first", lower, upper)
	}
	n.code.Signature.Settings = fmt.Sprintf("bounds from %v to %v", lower, upper)
	n.Description += " with " + n.code.Signature.Settings
	declareSide[Either[L, R]](n, lateSide)
	connectKeyed(l, n, 1)
	connectKeyed(r, n, 2)
	return outputOf[O](n, "")
}

// CoGroup merges two keyed streams, so that they can share windows: for
// [WindowJoin], or for a [ProcessWindow] that does an outer join.
func CoGroup[K comparable, L, R any](l KeyedStream[K, L], r KeyedStream[K, R]) KeyedStream[K, Either[L, R]] {
	return KeyBy(Map(l.stream, left[L, R]).Union(Map(r.stream, right[L, R])), func(e Either[L, R]) K {
		if e.IsRight {
			return r.key(e.Right)
		}
		return l.key(e.Left)
	})
}

// WindowJoin calls join, when a window fires, for each pair of a left and a right
// record in it. Its name is its identity in checkpoints.
//
//	weir.WindowJoin(weir.CoGroup(views, clicks).Tumbling(time.Hour), "pairs", pair)
func WindowJoin[K comparable, L, R, O any](w Windowed[K, Either[L, R]], name string, join func(L, R) O) Stream[O] {
	return ProcessWindow(w, name, func(c *Context[K, O], _ Window, records iter.Seq[Either[L, R]]) error {
		var rights []R
		for e := range records {
			if e.IsRight {
				rights = append(rights, e.Right)
			}
		}
		for e := range records {
			for i := 0; !e.IsRight && i < len(rights); i++ {
				c.Emit(join(e.Left, rights[i]))
			}
		}
		return nil
	})
}

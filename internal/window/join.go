package window

import (
	"cmp"
	"slices"

	"github.com/weir/weir/internal/operator"
	"github.com/weir/weir/internal/state"
)

// Join defines an interval join: a pair matches if the right record's timestamp
// minus the left one's is within Lower and Upper, both included.
type Join[L, R any] struct {
	Lower, Upper int64
	Match        func(L, R)
	LateLeft     func(L, int64)
	LateRight    func(R, int64)
}

// waiting holds a key's records that may still find a partner, oldest first.
type waiting[L, R any] struct {
	Left  []stamped[L]
	Right []stamped[R]
	Due   int64 // the time of the key's one timer
}

type stamped[T any] struct {
	Time  int64
	Value T
}

type joiner[K comparable, L, R any] struct {
	*operator.Keyed[K]
	Join[L, R]
	keys *state.Table[K, struct{}, waiting[L, R]]
	due  *state.Timers[K, struct{}]
	// How long after its timestamp a record is kept.
	keepLeft, keepRight int64
}

// IntervalJoin makes k the operator of a join.
func IntervalJoin[K comparable, L, R any](k *operator.Keyed[K], join Join[L, R]) {
	j := &joiner[K, L, R]{
		Keyed: k, Join: join,
		keys:     state.NewValues[waiting[L, R]](k.Space, "waiting"),
		due:      state.NewTimers(k.Space, "due"),
		keepLeft: max(join.Upper, 0), keepRight: max(-join.Lower, 0),
	}
	k.OnEventTime(j.due, j.onDue)
	operator.KeyedInput(k, j.addLeft, nil)
	operator.KeyedInput(k, j.addRight, nil)
}

func (j *joiner[K, L, R]) addLeft(v L) {
	ts := j.Time
	if w := admit(j, v, j.keepLeft, j.LateLeft); w != nil {
		w.Left = insert(w.Left, stamped[L]{ts, v})
		for _, other := range between(w.Right, ts+j.Lower, ts+j.Upper) {
			j.Time = max(ts, other.Time)
			j.Match(v, other.Value)
		}
	}
}

func (j *joiner[K, L, R]) addRight(v R) {
	ts := j.Time
	if w := admit(j, v, j.keepRight, j.LateRight); w != nil {
		w.Right = insert(w.Right, stamped[R]{ts, v})
		for _, other := range between(w.Left, ts-j.Upper, ts-j.Lower) {
			j.Time = max(ts, other.Time)
			j.Match(other.Value, v)
		}
	}
}

// admit returns the key's records, with a timer for one more; nil if that is late.
func admit[K comparable, L, R, T any](j *joiner[K, L, R], v T, keep int64, late func(T, int64)) *waiting[L, R] {
	if !timed(j.Local) {
		return nil
	}
	if j.Time < j.Watermark() {
		j.Env.Counts.Late++
		late(v, j.Time)
		return nil
	}
	w, existed := j.keys.Update(struct{}{})
	if due := j.Time + keep; !existed || due < w.Due {
		if existed {
			j.due.Cancel(w.Due)
		}
		w.Due = due
		j.due.Set(due)
	}
	return w
}

func (j *joiner[K, L, R]) onDue(int64) {
	w, _ := j.keys.Update(struct{}{})
	var left, right int64
	w.Left, left = discard(w.Left, j.keepLeft, j.Watermark())
	w.Right, right = discard(w.Right, j.keepRight, j.Watermark())
	if w.Due = min(left, right); w.Due == state.Never {
		j.keys.Delete(struct{}{})
		return
	}
	j.due.Set(w.Due)
}

// from returns the position of the first record at t or later.
func from[T any](list []stamped[T], t int64) int {
	i, _ := slices.BinarySearchFunc(list, t, func(s stamped[T], t int64) int { return cmp.Compare(s.Time, t) })
	return i
}

func insert[T any](list []stamped[T], s stamped[T]) []stamped[T] {
	return slices.Insert(list, from(list, s.Time+1), s)
}

func between[T any](list []stamped[T], first, last int64) []stamped[T] {
	list = list[from(list, first):]
	return list[:from(list, last+1)]
}

// discard drops the records that the watermark has passed, and returns when it
// passes the next.
func discard[T any](list []stamped[T], keep, watermark int64) ([]stamped[T], int64) {
	for len(list) > 0 && list[0].Time+keep <= watermark {
		list[0], list = stamped[T]{}, list[1:]
	}
	if len(list) == 0 {
		return nil, state.Never
	}
	return list, list[0].Time + keep
}

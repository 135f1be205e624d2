package window

import (
	"slices"
	"sort"

	"github.com/weir/weir/internal/state"
	"github.com/weir/weir/internal/task/operator"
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
	// Swept is the watermark at which expired records were last dropped.
	Swept int64
}

type stamped[T any] struct {
	Time  int64
	Value T
}

// maxSlack is how many milliseconds late a key's timer may fire. A key's expired records are
// dropped whenever it gets another record, so its one timer matters only once it has gone quiet.
// The slack saves most firings, and lets many keys share a time.
const maxSlack = 4096

type joiner[K comparable, L, R any] struct {
	*operator.Keyed[K]
	Join[L, R]
	keys *state.Table[K, struct{}, waiting[L, R]]
	due  *state.Timers[K, struct{}]
	// keepLeft and keepRight are how long after its timestamp a record is kept.
	keepLeft, keepRight int64
	// sweeps is the grid that the timers are rounded up to.
	sweeps Grid
}

// IntervalJoin makes k the operator of a join.
func IntervalJoin[K comparable, L, R any](k *operator.Keyed[K], join Join[L, R]) {
	j := &joiner[K, L, R]{
		Keyed: k, Join: join,
		keys:     state.NewValues[waiting[L, R]](k.Space, "waiting"),
		due:      state.NewTimers(k.Space, "due"),
		keepLeft: max(join.Upper, 0), keepRight: max(-join.Lower, 0),
	}
	j.sweeps.Slide = min(max(2*(j.keepLeft+j.keepRight), 1), maxSlack)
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

// admit returns the current key's waiting records, which the caller is about to add v to. It
// returns nil if v is late or has no timestamp.
func admit[K comparable, L, R, T any](j *joiner[K, L, R], v T, keep int64, late func(T, int64)) *waiting[L, R] {
	if !hasTime(j.Local) {
		return nil
	}
	if j.Time < j.Watermark() {
		j.Env.Counts.Late++
		late(v, j.Time)
		return nil
	}
	w, existed := j.keys.Update(struct{}{})
	if !existed {
		j.wakeAfter(j.Time + keep)
	}
	if watermark := j.Watermark(); !existed || watermark > w.Swept {
		j.sweep(w, watermark)
	}
	return w
}

func (j *joiner[K, L, R]) wakeAfter(expiry int64) {
	j.due.Set(j.sweeps.lastStart(expiry) + j.sweeps.Slide - 1)
}

func (j *joiner[K, L, R]) sweep(w *waiting[L, R], watermark int64) {
	w.Left = discard(w.Left, j.keepLeft, watermark)
	w.Right = discard(w.Right, j.keepRight, watermark)
	w.Swept = watermark
}

func (j *joiner[K, L, R]) onDue(int64) {
	w, _ := j.keys.Update(struct{}{})
	j.sweep(w, j.Watermark())
	if len(w.Left)+len(w.Right) == 0 {
		j.keys.Delete(struct{}{})
		return
	}
	j.wakeAfter(max(expiry(w.Left, j.keepLeft), expiry(w.Right, j.keepRight)))
}

// expiry returns the watermark at which the last record of a list expires.
func expiry[T any](list []stamped[T], keep int64) int64 {
	if len(list) == 0 {
		return operator.NoTime
	}
	return list[len(list)-1].Time + keep
}

// short is the length up to which a list is best searched and moved item by item.
const short = 8

// from returns the position of the first record at t or later.
func from[T any](list []stamped[T], t int64) (i int) {
	if len(list) > short {
		return sort.Search(len(list), func(i int) bool { return list[i].Time >= t })
	}
	for i < len(list) && list[i].Time < t {
		i++
	}
	return i
}

func insert[T any](list []stamped[T], s stamped[T]) []stamped[T] {
	i := from(list, s.Time+1)
	list = append(list, s)
	if i < len(list)-1 {
		copy(list[i+1:], list[i:])
		list[i] = s
	}
	return list
}

func between[T any](list []stamped[T], first, last int64) []stamped[T] {
	list = list[from(list, first):]
	return list[:from(list, last+1)]
}

// discard drops the records that the watermark has passed.
func discard[T any](list []stamped[T], keep, watermark int64) []stamped[T] {
	n := 0
	for n < len(list) && list[n].Time+keep <= watermark {
		n++
	}
	switch {
	case n == 0:
		return list
	case cap(list) <= short:
		return slices.Delete(list, 0, n) // This keeps the capacity for the next record.
	}
	clear(list[:n])
	return list[n:]
}

package window

import (
	"math"
	"slices"

	"github.com/weir/weir/internal/state"
	"github.com/weir/weir/internal/task/operator"
)

// overflow holds the open windows of the keys that have too many for one [index]. Each window is an
// entry of an ordered map, so a record or a timer reads and writes only those that it touches.
//
// The slices that its methods return are valid until the next call of one that returns windows.
type overflow[K comparable] struct {
	windows *state.Maps[K, bounds, open]
	// early lists the windows that wait for an early firing. It is nil if none fire early.
	early *state.Maps[K, earlyFiring, struct{}]
	found []open
}

// bounds orders windows as an index does. It is stored, and so is earlyFiring.
type bounds struct{ End, Start int64 }

type earlyFiring struct{ At, End, Start int64 }

func (o *open) bounds() bounds           { return bounds{o.End, o.Start} }
func (o *open) earlyFiring() earlyFiring { return earlyFiring{o.EarlyAt, o.End, o.Start} }

func newOverflow[K comparable](k *operator.Keyed[K], firesEarly bool) *overflow[K] {
	v := &overflow[K]{windows: state.NewMaps[bounds, open](k.Space, "overflow")}
	if firesEarly {
		v.early = state.NewMaps[earlyFiring, struct{}](k.Space, "early overflow")
	}
	return v
}

// exactly returns the window with these bounds, if it is open.
func (v *overflow[K]) exactly(s Span) []open {
	v.found = v.found[:0]
	if o, ok := v.windows.Get(bounds{s.End, s.Start}); ok {
		v.found = append(v.found, o)
	}
	return v.found
}

// meeting returns the sessions that overlap or touch a span.
func (v *overflow[K]) meeting(s Span) []open {
	v.found = v.found[:0]
	for _, o := range v.windows.From(&bounds{s.Start, math.MinInt64}) {
		if o.Start > s.End {
			break
		}
		v.found = append(v.found, o)
	}
	return v.found
}

// endingAt returns the windows whose last millisecond is time, and the last millisecond of the next
// window, or Never.
func (v *overflow[K]) endingAt(time int64) (_ []open, next int64) {
	v.found = v.found[:0]
	for _, o := range v.windows.From(&bounds{time + 1, math.MinInt64}) {
		if o.End-1 > time {
			return v.found, o.End - 1
		}
		v.found = append(v.found, o)
	}
	return v.found, state.Never
}

// earlyAt returns the windows whose early firing is due at time.
func (v *overflow[K]) earlyAt(time int64) []open {
	v.found = v.found[:0]
	for e := range v.early.From(&earlyFiring{time, math.MinInt64, math.MinInt64}) {
		if e.At > time {
			break
		}
		if o, ok := v.windows.Get(bounds{e.End, e.Start}); ok {
			v.found = append(v.found, o)
		}
	}
	return v.found
}

// replace stores a window in place of the old ones that it has come from, if there are any.
func (v *overflow[K]) replace(now open, old ...open) {
	if len(old) == 1 && old[0] == now {
		return
	}
	for _, o := range old {
		if o.bounds() != now.bounds() {
			v.windows.Delete(o.bounds())
		}
		if o.EarlyAt != state.Never && o.earlyFiring() != now.earlyFiring() {
			v.early.Delete(o.earlyFiring())
		}
	}
	v.windows.Put(now.bounds(), now)
	listed := slices.ContainsFunc(old, func(o open) bool { return o.earlyFiring() == now.earlyFiring() })
	if now.EarlyAt != state.Never && !listed {
		v.early.Put(now.earlyFiring(), struct{}{})
	}
}

func (v *overflow[K]) remove(o open) {
	v.windows.Delete(o.bounds())
	if o.EarlyAt != state.Never {
		v.early.Delete(o.earlyFiring())
	}
}

package chaos

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/weir/weir"
)

// ttl is in milliseconds, and even, so that nothing expires at the time of a record.
const ttl = 24

// A larder stores each timestamp in three states with a time to live. Timers check that
// it is there just before it is due, and gone once it is.
type larder struct {
	counts weir.OrderedMap[int, int] // of the records with each timestamp
	times  weir.List[int]
	latest weir.Value[int]

	fresh, stale weir.Timer
	// Unlike latest, this never expires.
	newest weir.Value[int]
}

func newLarder(s *setup) *larder {
	l := &larder{
		counts: weir.NewOrderedMap[int, int](s, "counts", weir.TTL(ms(ttl))),
		times:  weir.NewList[int](s, "times", weir.TTL(ms(ttl))),
		latest: weir.NewValue[int](s, "latest", weir.TTL(ms(ttl))),
		newest: weir.NewValue[int](s, "newest"),
	}
	l.fresh, l.stale = weir.NewTimer(s, "fresh", l.checkFresh), weir.NewTimer(s, "stale", l.checkStale)
	return l
}

func (l *larder) Process(_ *current, r record) error {
	l.counts.Set(r.At, l.counts.Get(r.At)+1)
	l.times.Append(r.At)
	l.newest.Set(max(l.newest.Get(), r.At))
	l.latest.Set(l.newest.Get())
	l.fresh.Set(timeOf(r).Add(ms(ttl - 1)))
	l.stale.Set(timeOf(r).Add(ms(ttl)))
	return nil
}

func (l *larder) checkFresh(c *current) error {
	at := int(c.Time().UnixMilli()) - (ttl - 1)
	if times := slices.Collect(l.times.All()); !slices.Contains(times, at) || l.latest.Get() < at {
		return fmt.Errorf("key %d has lost %d early: it has the times %v, and the latest is %d", c.Key(), at, times, l.latest.Get())
	}
	c.Emit(record{c.Key(), l.counts.Get(at), at})
	return nil
}

func (l *larder) checkStale(c *current) error {
	at := int(c.Time().UnixMilli()) - ttl
	if n := l.counts.Get(at); n != 0 || at == l.newest.Get() && (l.times.Len() != 0 || l.latest.Get() != 0) {
		return fmt.Errorf("key %d keeps %d too long: it has a count of %d and %d times, and the latest is %d", c.Key(), at, n, l.times.Len(), l.latest.Get())
	}
	return nil
}

// stocked is the model of a larder.
func stocked(in []record) (out []record) {
	counts := map[record]int{}
	for _, r := range in {
		counts[record{Key: r.Key, At: r.At}]++
	}
	for r, n := range counts {
		out = append(out, record{r.Key, n, r.At})
	}
	return out
}

// A snoozer passes records on, and keeps a clock timer for each key. When that fires is
// chance, so the snoozer itself checks that none is lost or doubled.
type snoozer struct {
	alarm  weir.Timer
	due    weir.Value[int64] // the alarm's time, while it is set
	opened int64
}

func newSnoozer(s *setup) *snoozer {
	z := &snoozer{due: weir.NewValue[int64](s, "due")}
	s.OnOpen(func(context.Context) error {
		z.opened = time.Now().UnixMilli()
		return nil
	})
	z.alarm = weir.NewClockTimer(s, "alarm", func(c *current) error {
		if now := c.Time().UnixMilli(); now != z.due.Get() {
			return fmt.Errorf("key %d is woken for %d, but its alarm is set for %d", c.Key(), now, z.due.Get())
		}
		z.due.Clear()
		return nil
	})
	return z
}

func (z *snoozer) Process(c *current, r record) error {
	if due, set := z.due.Lookup(); set && due < z.opened {
		return fmt.Errorf("the alarm of key %d has not fired, although it was due before the restore", c.Key())
	} else if set {
		z.alarm.Cancel(time.UnixMilli(due))
	}
	due := time.Now().Add(ms(1 + r.Value%4))
	z.due.Set(due.UnixMilli())
	z.alarm.Set(due)
	c.Emit(r)
	return nil
}

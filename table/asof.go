package table

import (
	"math"
	"time"

	"github.com/weir/weir"
)

// LookupAsOf joins each record of a stream with the row that its key had at the record's event time, or
// with nil. A change counts from its own timestamp on. Its name is its identity in checkpoints.
//
// It reads changes and not a [Table], since a table folds them and so has no history. A record waits
// until the watermark of both inputs reaches it, so changes that are rare need [weir.Stream.MaxLag].
// A record that the watermark has passed comes out of late instead. A change that it has passed
// applies from then on, unless the row is newer.
func LookupAsOf[K comparable, T, V, O any](s weir.KeyedStream[K, T], changes weir.Stream[Change[K, V]], name string, combine func(T, *V) O) (joined weir.Stream[O], late weir.Stream[T]) {
	const lateTag = "late"
	byKey := weir.KeyBy(changes, func(c Change[K, V]) K { return c.Key })
	joined = weir.CoProcess(s, byKey, name, func(s *weir.Setup[K, O]) *asOf[K, T, V, O] {
		a := &asOf[K, T, V, O]{
			combine:   combine,
			row:       weir.NewValue[dated[V]](s, "row"),
			changes:   weir.NewOrderedMap[int64, version[V]](s, "changes"),
			records:   weir.NewOrderedMap[arrival, T](s, "records"),
			late:      weir.NewSideOutput(s, weir.Tag[T](lateTag)),
			lateCount: weir.NewCounter(s, "late_lookups"),
		}
		a.timer = weir.NewTimer(s, "due", a.fire)
		return a
	})
	return joined, weir.Side(joined, weir.Tag[T](lateTag))
}

// A dated is a row and the time since which it has held, in Unix milliseconds.
type dated[V any] struct {
	Row   V
	Since int64
}

// An arrival orders the records that wait. Later records of one time get lower ranks, so that the
// newest is the first to be found.
type arrival struct{ Time, Rank int64 }

// An asOf holds what the watermark has not reached. There is a timer for each time in its maps.
type asOf[K comparable, T, V, O any] struct {
	combine   func(T, *V) O
	row       weir.Value[dated[V]]
	changes   weir.OrderedMap[int64, version[V]]
	records   weir.OrderedMap[arrival, T]
	timer     weir.Timer
	late      weir.SideOutput[T]
	lateCount weir.Counter
}

// isLate is false for a record without a timestamp, so that its timer fails the job.
func isLate[K comparable, O any](c *weir.Context[K, O]) bool {
	return !c.Time().After(c.Watermark()) && c.Time().After(time.Time{})
}

func (a *asOf[K, T, V, O]) ProcessLeft(c *weir.Context[K, O], v T) error {
	if isLate(c) {
		a.lateCount.Add(1)
		a.late.Emit(v)
		return nil
	}
	next := arrival{Time: c.Time().UnixMilli()}
	for newest := range a.records.From(arrival{next.Time, math.MinInt64}) {
		if newest.Time == next.Time {
			next.Rank = newest.Rank - 1
		}
		break
	}
	a.records.Set(next, v)
	a.timer.Set(c.Time())
	return nil
}

func (a *asOf[K, T, V, O]) ProcessRight(c *weir.Context[K, O], change Change[K, V]) error {
	at, next := c.Time().UnixMilli(), versionOf(change.Row, !change.Deleted)
	if !isLate(c) {
		a.changes.Set(at, next)
		a.timer.Set(c.Time())
	} else if row, ok := a.row.Lookup(); !ok || row.Since <= at {
		a.apply(next, at)
	}
	return nil
}

func (a *asOf[K, T, V, O]) apply(v version[V], at int64) {
	versionOf(dated[V]{v.Row, at}, v.Exists).store(a.row)
}

// fire applies the change of the timer's time, and then joins its records in the order in which they came.
func (a *asOf[K, T, V, O]) fire(c *weir.Context[K, O]) error {
	now := c.Time().UnixMilli()
	if change, ok := a.changes.Lookup(now); ok {
		a.changes.Delete(now)
		a.apply(change, now)
	}
	row, exists := a.row.Lookup()
	for at := (arrival{Time: now}); ; at.Rank-- {
		v, ok := a.records.Lookup(at)
		if !ok {
			return nil
		}
		a.records.Delete(at)
		c.Emit(a.combine(v, versionOf(row.Row, exists).pointer()))
	}
}

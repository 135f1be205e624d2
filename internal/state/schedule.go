package state

import (
	"unsafe"

	"github.com/weir/weir/internal/base/apart"
	"github.com/weir/weir/internal/checkpoint/snapshot"
)

// Timers is a set of times for each key.
type Timers[K comparable] = Schedule[K, struct{}]

// A Schedule is a set of timers that each hold a value.
type Schedule[K comparable, V any] struct {
	// Queue fires them.
	Queue *TimerQueue[K, struct{}]
	// Table holds them.
	Table *Table[K, due[struct{}], V]
	// Value is that of the timer that the queue has popped last.
	Value V
}

// NewTimers declares a state of timers.
func NewTimers[K comparable](s *Space[K], name string) *Timers[K] {
	return newSchedule[none](s, name, snapshot.TimerState)
}

// NewClockTimers declares a state of timers whose times are the wall clock's.
func NewClockTimers[K comparable](s *Space[K], name string) *Timers[K] {
	return newSchedule[none](s, name, snapshot.ClockTimerState)
}

// NewSchedule declares a state of values that fall due.
func NewSchedule[V any, K comparable](s *Space[K], name string) *Schedule[K, V] {
	return newSchedule[V](s, name, snapshot.ScheduleState)
}

func newSchedule[V any, K comparable](s *Space[K], name string, kind snapshot.StateKind) *Schedule[K, V] {
	t := apart.New[Schedule[K, V]]()
	t.Table = newTable[due[none], V](s, name, kind, timerNamespace)
	t.Queue = newTimerQueue[none](s, &t.Table.core, unsafe.Pointer(&t.Value))
	return t
}

// Set adds a timer for the current key, unless it has that one.
func (t *Schedule[K, V]) Set(time int64) {
	d := due[none]{time: time}
	if !t.Table.Put(d, *new(V)) {
		t.Queue.enqueue(d)
	}
}

// Cancel removes a timer of the current key, if it has that one.
func (t *Schedule[K, V]) Cancel(time int64) { t.Table.Delete(due[none]{time: time}) }

// At sets a timer for the current key, unless it has that one, and returns its value as
// [Table.Update] does.
func (t *Schedule[K, V]) At(time int64) (value *V, existed bool) {
	table, d := t.Table, due[none]{time: time}
	e := (*entry[K, due[none], V])(table.core.hinted())
	if e == nil || e.key != table.space.key || e.ns.time != time {
		e = lookup(table, d, false)
	}
	if e != nil && e.flags&live != 0 {
		table.core.markChanged(&e.marks)
		return &e.value, true
	}
	value, existed = table.Update(d)
	// An evicted timer is enqueued too, since a reload skips what is cached.
	t.Queue.enqueue(d)
	return value, existed
}

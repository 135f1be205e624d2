package state

import (
	"maps"
	"math"
	"slices"
)

// A timeline is event time, or the wall clock.
type timeline string

const (
	eventTime timeline = "timer"
	wallClock timeline = "clock timer"
)

// model is what a [subject] should do, in plain maps and slices.
type model struct {
	ttl     int64
	expires timeline // empty if nothing does
	now     map[timeline]int64
	keys    [keys]keyModel
	reports []report
}

type keyModel struct {
	// cells hold the value and the accumulators.
	cells   map[string]mortal[[]int]
	list    []mortal[int]
	entries map[int]mortal[int]
	timers  map[timeline]map[int64]bool
}

type mortal[V any] struct {
	value    V
	deadline int64
}

func newModel(expires timeline, ttl int64) *model {
	m := &model{ttl: ttl, expires: expires, now: map[timeline]int64{eventTime: math.MinInt64}}
	for i := range m.keys {
		m.keys[i] = keyModel{
			cells: map[string]mortal[[]int]{}, entries: map[int]mortal[int]{},
			timers: map[timeline]map[int64]bool{eventTime: {}, wallClock: {}},
		}
	}
	return m
}

// advance moves a timeline on. A timer finds gone what expires at its own time.
func (m *model) advance(line timeline, to int64) {
	m.now[line] = to
	for key := range m.keys {
		k := &m.keys[key]
		expire := func(now int64) {
			if line == m.expires {
				maps.DeleteFunc(k.cells, func(_ string, c mortal[[]int]) bool { return c.deadline <= now })
				maps.DeleteFunc(k.entries, func(_ int, e mortal[int]) bool { return e.deadline <= now })
				for len(k.list) > 0 && k.list[0].deadline <= now {
					k.list = k.list[1:]
				}
			}
		}
		for _, time := range slices.Sorted(maps.Keys(k.timers[line])) {
			if time <= to {
				expire(time)
				delete(k.timers[line], time)
				m.reports = append(m.reports, k.read(report{Key: key, Of: string(line), Time: time}))
			}
		}
		expire(to)
	}
}

func (k *keyModel) read(r report) report {
	r.Value, r.Reduced, r.Aggregated = k.cells["value"].value, k.cells["reduced"].value, k.cells["aggregated"].value
	r.List = append(k.items(), len(k.list))
	for _, e := range slices.Sorted(maps.Keys(k.entries)) {
		r.Map = append(r.Map, e, k.entries[e].value)
	}
	return r
}

func (k *keyModel) items() (items []int) {
	for _, item := range k.list {
		items = append(items, item.value)
	}
	return items
}

// ceiling returns the first entry at or after e.
func (k *keyModel) ceiling(e int) (int, bool) {
	sorted := slices.Sorted(maps.Keys(k.entries))
	if i, _ := slices.BinarySearch(sorted, e); i < len(sorted) {
		return sorted[i], true
	}
	return 0, false
}

func (m *model) apply(c command) {
	k, r := &m.keys[c.Key], report{Key: c.Key, Of: c.Op}
	deadline := max(int64(c.Time), m.now[eventTime]) + m.ttl
	if m.expires == wallClock {
		deadline = m.now[wallClock] + m.ttl
	}
	// A write never shortens a life. All deadlines are above zero.
	set := func(name string, v []int) { k.cells[name] = mortal[[]int]{v, max(deadline, k.cells[name].deadline)} }
	put := func(e, v int) { k.entries[e] = mortal[int]{v, max(deadline, k.entries[e].deadline)} }
	remove := func(e int) { delete(k.entries, e) }
	add := func(items []int) {
		for _, v := range items {
			k.list = append(k.list, mortal[int]{v, deadline})
		}
	}
	timer, clockTimer := int64(c.Time+c.V%8), m.now[wallClock]+c.clockDelay().Milliseconds()

	switch c.Op {
	case "read":
		r = k.read(r)
	case "set":
		set("value", []int{c.V})
	case "change in place":
		if cell, ok := k.cells["value"]; ok {
			k.cells["value"] = mortal[[]int]{[]int{cell.value[0] + 1}, cell.deadline}
		}
	case "clear value":
		delete(k.cells, "value")
	case "append":
		add(count(c.V, c.V+c.N+maxEntry))
	case "append while reading":
		r.Seen = k.items()
		add(r.Seen[:min(max(c.N, 0), len(r.Seen))])
	case "clear list":
		k.list = nil
	case "put":
		put(c.N, c.V)
	case "fill":
		for _, e := range count(c.N, maxEntry) {
			put(e, c.V)
		}
	case "get":
		if e, ok := k.entries[c.N]; ok {
			r.Seen = []int{e.value}
		}
	case "delete":
		remove(c.N)
	case "walk":
		for e, ok := k.ceiling(c.N); ok; e, ok = k.ceiling(e + 1) {
			r.Seen = append(r.Seen, e, k.entries[e].value)
			c.meddle(e, k.entries[e].value, put, remove)
		}
	case "clear map":
		clear(k.entries)
	case "reduce":
		r.Seen = []int{c.V}
		if cell, ok := k.cells["reduced"]; ok {
			r.Seen[0] = reduce(cell.value[0], c.V)
		}
		set("reduced", r.Seen)
	case "clear reduced":
		delete(k.cells, "reduced")
	case "aggregate":
		r.Seen = append(slices.Clip(k.cells["aggregated"].value), c.V)
		set("aggregated", r.Seen)
	case "clear aggregated":
		delete(k.cells, "aggregated")
	case "set timer":
		k.timers[eventTime][timer] = true
	case "cancel timer":
		delete(k.timers[eventTime], timer)
	case "set clock timer":
		k.timers[wallClock][clockTimer] = true
	case "cancel clock timer":
		delete(k.timers[wallClock], clockTimer)
	}
	m.reports = append(m.reports, r)
}

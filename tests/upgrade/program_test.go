package upgrade

import (
	"fmt"
	"iter"
	"slices"
	"time"

	"github.com/weir/weir"
	"github.com/weir/weir/codec"
)

// sealed needs a codec of its own.
type sealed struct{ text string }

var codecs = []codec.Custom{codec.Versioned("sealed", 2,
	func(dst []byte, v sealed) ([]byte, error) { return append(dst, v.text...), nil },
	func(src []byte, _ int) (sealed, error) { return sealed{string(src)}, nil },
)}

// A version has every kind of state, with keys K and values V, and writes all of
// it out by the end of time. Each pair of K and V takes seconds to compile, so use few.
type version[K comparable, V any] struct {
	key   func(int) K
	value func(int) V
	// suffix renames all operators and states.
	suffix     string
	migrations []codec.Migration
}

func same(i int) int { return i }

var plain = version[int, int]{key: same, value: same}

func (v version[K, V]) build(in weir.Stream[int]) weir.Stream[string] {
	type record struct {
		Key   K
		Value V
	}
	keep := weir.ProcessBroadcast(weir.KeyBy(in, func(i int) K { return v.key(i % 3) }), in, "keep"+v.suffix, v.newKeeper).
		Formerly("keep").Migrate(v.migrations...)
	for _, state := range []string{"value", "list", "map", "timer", "rules"} {
		keep.StateFormerly(state+v.suffix, state)
	}
	local := weir.Transform(in, "local"+v.suffix, v.newHoarder).Parallelism(1).
		Formerly("local").StateFormerly("items"+v.suffix, "items").Migrate(v.migrations...)

	records := weir.KeyBy(weir.Map(in, func(i int) record { return record{v.key(i % 3), v.value(i)} }).Parallelism(1), func(r record) K { return r.Key })
	first := func(acc, _ record) record { return acc }
	sliding := weir.Reduce(records.Sliding(2*time.Second, time.Second), "sliding"+v.suffix, first).Formerly("sliding").Migrate(v.migrations...)
	sessions := weir.Reduce(records.Sessions(time.Second), "sessions"+v.suffix, first).Formerly("sessions").Migrate(v.migrations...)
	buffered := weir.ProcessWindow(records.Tumbling(time.Second), "buffered"+v.suffix, func(c *weir.Context[K, string], _ weir.Window, records iter.Seq[record]) error {
		c.Emit(fmt.Sprintf("buffered %+v", slices.Collect(records)))
		return nil
	}).Formerly("buffered").Migrate(v.migrations...)
	return keep.Union(local, buffered, weir.Map(sliding.Union(sessions), func(r weir.Result[K, record]) string {
		return fmt.Sprintf("window %d %+v %+v", r.Window.Start.UnixMilli(), r.Key, r.Value)
	}))
}

type keeper[K comparable, V any] struct {
	version[K, V]
	first   weir.Value[V]
	list    weir.List[V]
	entries weir.OrderedMap[K, V]
	rules   *weir.BroadcastMap[K, V]
	report  weir.Timer
}

func (v version[K, V]) newKeeper(s *weir.Setup[K, string]) *keeper[K, V] {
	// By the time of the report, some of what the first half wrote has expired.
	ttl := weir.TTL(250 * time.Millisecond)
	k := &keeper[K, V]{
		version: v,
		first:   weir.NewValue[V](s, "value"+v.suffix, weir.TTL(time.Hour)),
		list:    weir.NewList[V](s, "list"+v.suffix, ttl),
		entries: weir.NewOrderedMap[K, V](s, "map"+v.suffix, ttl),
		rules:   weir.NewBroadcastMap[K, V](s, "rules"+v.suffix),
	}
	k.report = weir.NewTimer(s, "timer"+v.suffix, func(c *weir.Context[K, string]) error {
		c.Emit(fmt.Sprintf("value %+v %+v", c.Key(), k.first.Get()))
		c.Emit(fmt.Sprintf("list %+v %+v", c.Key(), slices.Collect(k.list.All())))
		for e, value := range k.entries.All() {
			c.Emit(fmt.Sprintf("map %+v %+v %+v", c.Key(), e, value))
		}
		for e, value := range k.rules.All() {
			c.Emit(fmt.Sprintf("rules %+v %+v %+v", c.Key(), e, value))
		}
		return nil
	})
	return k
}

func (k *keeper[K, V]) Process(_ *weir.Context[K, string], i int) error {
	if i < 3 {
		k.first.Set(k.value(i))
		k.report.Set(time.UnixMilli(320))
	}
	k.list.Append(k.value(i))
	k.entries.Set(k.key(i), k.value(i))
	return nil
}

func (k *keeper[K, V]) ProcessBroadcast(_ *weir.Emitter[string], i int) error {
	if i%50 == 0 {
		k.rules.Set(k.key(i), k.value(i))
	}
	return nil
}

type hoarder[V any] struct {
	value func(int) V
	list  *weir.SubtaskList[V]
}

func (v version[K, V]) newHoarder(s weir.Scope) hoarder[V] {
	return hoarder[V]{v.value, weir.NewSubtaskList[V](s, "items"+v.suffix)}
}

func (h hoarder[V]) Process(out *weir.Emitter[string], i int) error {
	if i%50 == 0 {
		h.list.Items = append(h.list.Items, h.value(i))
	} else if i == all-1 {
		out.Emit(fmt.Sprintf("items %+v", h.list.Items))
	}
	return nil
}

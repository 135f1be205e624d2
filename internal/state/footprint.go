package state

import (
	"reflect"
	"time"
)

// A sampler estimates the bytes that the average entry points to. Measuring
// every write would cost as much as the value is long.
type sampler struct {
	average float64
	samples uint64
}

func (t *table) footprint() int64 {
	if t.count > 0 {
		t.sample()
	}
	// The task encodes the entries that it uses before a checkpoint has, which is up to about half.
	size := float64(t.layout.entry.Size)
	each := t.indirect.average + (size+t.indirect.average)/2
	return t.bytes + int64(each*float64(t.count))
}

// sample measures one entry, chosen at random, and adds it to the moving average.
func (t *table) sample() {
	t.indirect.samples++
	pick := hashInt(int64(t.indirect.samples)) >> 32
	for i := range t.shards {
		s := &t.shards[(pick+uint64(i))%uint64(len(t.shards))]
		if s.entries.Len > 0 {
			e := s.at(int(pick >> 8 % uint64(s.entries.Len)))
			size := indirectSize(reflect.NewAt(t.layout.entry.Reflect, e).Elem(), 0)
			t.indirect.average += (float64(size) - t.indirect.average) / float64(min(t.indirect.samples, 32))
			return
		}
	}
}

// indirectSize estimates the heap bytes that v points to. Of a collection it
// measures a few elements.
func indirectSize(v reflect.Value, depth int) int {
	const maxDepth, few = 8, 4
	if depth > maxDepth {
		return 0
	}
	size := 0
	switch v.Kind() {
	case reflect.String:
		return v.Len()
	case reflect.Pointer, reflect.Interface:
		// Time zones are shared, so they do not count.
		if !v.IsNil() && v.Type() != reflect.TypeFor[*time.Location]() {
			return int(v.Elem().Type().Size()) + indirectSize(v.Elem(), depth+1)
		}
	case reflect.Struct:
		for i := range v.NumField() {
			size += indirectSize(v.Field(i), depth+1)
		}
	case reflect.Slice, reflect.Array:
		n := min(v.Len(), few)
		for i := range n {
			size += indirectSize(v.Index(i*v.Len()/n), depth+1) * v.Len() / n
		}
		if v.Kind() == reflect.Slice {
			size += v.Cap() * int(v.Type().Elem().Size())
		}
	case reflect.Map:
		n := min(v.Len(), few)
		for it, i := v.MapRange(), 0; i < n && it.Next(); i++ {
			size += (indirectSize(it.Key(), depth+1) + indirectSize(it.Value(), depth+1)) * v.Len() / n
		}
		// A map keeps about half of its slots free.
		size += 2 * v.Len() * int(v.Type().Key().Size()+v.Type().Elem().Size())
	default:
	}
	return size
}

package state

import (
	"fmt"
	"math/rand/v2"
	"reflect"
	"runtime"
	"slices"
	"strings"
	"testing"
	"unsafe"
	"weak"

	"github.com/weir/weir/internal/base/erased"
	"github.com/weir/weir/internal/base/threshold"
	"github.com/weir/weir/internal/keygroup"
	"github.com/weir/weir/statebackend/memory"
)

func TestSlabKeepsValuesEqualAndLetsGoOfTheirInput(t *testing.T) {
	type row struct {
		id    int
		name  string
		inner struct {
			flag bool
			note string
		}
	}
	random := rand.New(rand.NewPCG(1, 0))
	text := func(i int) string {
		return strings.Repeat(string(rune('a'+i%26)), []int{0, 1, 40, maxSlabbed, slabSize + 1}[random.IntN(5)])
	}
	rows := make([]row, 500)
	for i := range rows {
		rows[i] = row{id: i, name: text(i)}
		rows[i].inner.flag = i%2 == 0
		rows[i].inner.note = text(i + 1)
	}
	var s slab
	moved := slices.Clone(rows)
	for i, r := range rows {
		s.adopt(unsafe.Pointer(&moved[i]), erased.TextOffsets(reflect.TypeFor[row]()))
		note := r.inner.note
		if stays := unsafe.StringData(moved[i].inner.note) == unsafe.StringData(note); stays != (note == "" || len(note) > maxSlabbed) {
			t.Fatalf("a string of %d bytes stays: %t", len(note), stays)
		}
	}
	if !slices.Equal(moved, rows) {
		t.Error("a value has changed")
	}
}

func TestSurvivorsOfDeletesKeepNoSlabAlive(t *testing.T) {
	const keys, spacing = 4000, 100
	s, limits := newIntSpace(), threshold.Default()
	texts := NewValues[string](s, "texts")
	cfg := Config{Groups: 4, Range: keygroup.Range{End: 4}, Backend: memory.New(), Thresholds: &limits, Fail: func(err error) { t.Fatal(err) }}
	if err := s.Open(t.Context(), cfg, Origin{}); err != nil {
		t.Fatal(err)
	}
	textOf := func(key int) string { return fmt.Sprintf("%0100d", key) }
	var slabs []weak.Pointer[byte]
	for key := range keys {
		s.SelectKey(key)
		texts.Put(none{}, textOf(key))
		slabs = append(slabs, weak.Make(unsafe.SliceData(texts.core.slab)))
	}
	for key := range keys {
		if key%spacing != 0 {
			s.SelectKey(key)
			texts.Delete(none{})
		}
	}
	runtime.GC()
	slabs = slices.Compact(slabs)
	if len(slabs) < 10 {
		t.Fatalf("the strings have filled only %d slabs", len(slabs))
	}
	// The table itself holds the last.
	for i, slab := range slabs[:len(slabs)-1] {
		if slab.Value() != nil {
			t.Errorf("slab %d is alive", i)
		}
	}
	for key := 0; key < keys; key += spacing {
		s.SelectKey(key)
		if got := *texts.Get(none{}); got != textOf(key) {
			t.Errorf("key %d has %q", key, got)
		}
	}
}

package state

import (
	"math/rand/v2"
	"reflect"
	"slices"
	"strings"
	"testing"
	"unsafe"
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
	s, moved := newSlab(reflect.TypeFor[row]()), slices.Clone(rows)
	for i, r := range rows {
		s.adopt(unsafe.Pointer(&moved[i]))
		note := r.inner.note
		if stays := unsafe.StringData(moved[i].inner.note) == unsafe.StringData(note); stays != (note == "" || len(note) > maxSlabbed) {
			t.Fatalf("a string of %d bytes stays: %t", len(note), stays)
		}
	}
	if !slices.Equal(moved, rows) {
		t.Error("a value has changed")
	}
}

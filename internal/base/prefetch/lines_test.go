package prefetch

import (
	"slices"
	"testing"
	"unsafe"
)

func TestAppendLinesCoversTheItemsUpToALimit(t *testing.T) {
	const itemSize = 48
	for _, c := range []struct {
		address, length uintptr
		want            []uintptr
	}{
		{1024, 0, nil},
		{1024, 1, []uintptr{1024}},
		{1024 + itemSize, 1, []uintptr{1024, 1088}},
		{1024, 1000, []uintptr{1024, 1088, 1152, 1216}},
	} {
		header := [2]uintptr{c.address, c.length}
		if got := AppendLines(nil, unsafe.Pointer(&header), itemSize); !slices.Equal(got, c.want) {
			t.Errorf("for %d items at %d: got %v, want %v", c.length, c.address, got, c.want)
		}
	}
}

package format

import (
	"hash/maphash"
	"unicode/utf8"
)

const (
	maxInternedBytes = 40
	// The table starts small, since many readers see only a header or a trickle.
	minInternSlots = 1 << 6
	maxInternSlots = 1 << 14
)

var internSeed = maphash.MakeSeed()

// An interner spares an allocation for the values of a column that repeat, such
// as keys. Strings that share their bytes also compare faster further on.
type interner struct {
	slots  []string
	misses int
}

// string returns text as a string, unless it is not valid UTF-8.
func (n *interner) string(text []byte) (s string, valid bool) {
	if len(text) > maxInternedBytes {
		return string(text), utf8.Valid(text)
	}
	if size := len(n.slots); n.misses >= size && size < maxInternSlots {
		n.slots = make([]string, max(minInternSlots, 4*size))
		n.misses = 0
	}
	slot := &n.slots[maphash.Bytes(internSeed, text)&uint64(len(n.slots)-1)]
	if *slot != string(text) {
		if !utf8.Valid(text) {
			return "", false
		}
		*slot = string(text)
		n.misses++
	}
	return *slot, true
}

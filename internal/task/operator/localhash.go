package operator

import (
	"hash/maphash"
	"math/bits"
	"math/rand/v2"
	"reflect"
	"unsafe"
)

// A LocalHasher hashes keys for a [KeyBuffer]. Unlike a key group's hash, it need not be the same
// anywhere else, and so need not encode the key.
type LocalHasher[K comparable] struct {
	seed maphash.Seed
	// words says that a key is one or two 64-bit integers.
	words bool
	salt  [2]uint64
}

// NewLocalHasher returns a hasher.
func NewLocalHasher[K comparable]() *LocalHasher[K] {
	return &LocalHasher[K]{maphash.MakeSeed(), isWords(reflect.TypeFor[K]()), [2]uint64{rand.Uint64(), rand.Uint64()}}
}

func isWords(t reflect.Type) bool {
	if t.Kind() != reflect.Struct {
		zero := reflect.Zero(t)
		return t.Size() == 8 && (zero.CanInt() || zero.CanUint())
	}
	for f := range t.Fields() {
		if f.Name == "_" || !isWords(f.Type) {
			return false
		}
	}
	return t.Size() == 8 || t.Size() == 16
}

// Hash returns the hash of a key.
func (h *LocalHasher[K]) Hash(key K) uint64 {
	if !h.words {
		return maphash.Comparable(h.seed, key)
	}
	first := *(*uint64)(unsafe.Pointer(&key))
	last := *(*uint64)(unsafe.Add(unsafe.Pointer(&key), unsafe.Sizeof(key)-8))
	high, low := bits.Mul64(first^h.salt[0], last^h.salt[1])
	return high ^ low
}

package keygroup

import (
	"reflect"
	"unsafe"

	"github.com/zeebo/xxh3"

	"github.com/weir/weir/internal/codec"
	"github.com/weir/weir/internal/codec/wire"
)

// Hash returns the hash of a key's canonical bytes. An integer is mixed, and a string is hashed
// without its header, so a [Hasher] need not encode those.
func Hash(canonicalKey []byte) uint64 {
	switch in := wire.NewReader(canonicalKey); {
	case in.AtInteger():
		n, _, _ := in.Integer()
		return mix(n)
	case in.AtText():
		text, _ := in.Text()
		return xxh3.Hash(text)
	}
	return xxh3.Hash(canonicalKey)
}

// mix is one step of SplitMix64.
func mix(z uint64) uint64 {
	z += 0x9E3779B97F4A7C15
	z = (z ^ z>>30) * 0xBF58476D1CE4E5B9
	z = (z ^ z>>27) * 0x94D049BB133111EB
	return z ^ z>>31
}

// A Hasher gives the [Hash] of typed keys. It belongs to one goroutine.
type Hasher[K comparable] struct {
	word, text bool
	keys       *codec.Key[K]
	buf        []byte
}

// NewHasher returns a hasher for the keys of a codec.
func NewHasher[K comparable](keys *codec.Key[K]) Hasher[K] {
	zero := reflect.Zero(reflect.TypeFor[K]())
	return Hasher[K]{word: (zero.CanInt() || zero.CanUint()) && zero.Type().Size() == 8, text: zero.Kind() == reflect.String, keys: keys}
}

// Word is Hash for keys that are 64-bit integers, small enough to be inlined. For
// others ok is false.
func (h *Hasher[K]) Word(key K) (hash uint64, ok bool) {
	if unsafe.Sizeof(key) == 8 && h.word {
		return mix(*(*uint64)(unsafe.Pointer(&key))), true
	}
	return 0, false
}

// Hash returns the hash of a key.
func (h *Hasher[K]) Hash(key K) uint64 {
	if hash, ok := h.Word(key); ok {
		return hash
	}
	if unsafe.Sizeof(key) == unsafe.Sizeof("") && h.text {
		return xxh3.HashString(*(*string)(unsafe.Pointer(&key)))
	}
	if h.buf == nil {
		// A buffer of this size has cache lines of its own.
		h.buf = make([]byte, 0, 256)
	}
	h.buf = h.keys.Append(h.buf[:0], key)
	return Hash(h.buf)
}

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

// A Hasher gives the [Hash] of keys that have not been encoded. It belongs to one goroutine.
type Hasher struct {
	word, text bool
	keys       *codec.KeyPlan
	buf        []byte
}

// NewHasher returns a hasher for the keys of a plan.
func NewHasher(keys *codec.KeyPlan) Hasher {
	zero := reflect.Zero(keys.Type())
	return Hasher{word: (zero.CanInt() || zero.CanUint()) && zero.Type().Size() == 8, text: zero.Kind() == reflect.String, keys: keys}
}

// Word is Hash for keys that are 64-bit integers, small enough to be inlined. For
// others ok is false.
func (h *Hasher) Word(key unsafe.Pointer) (hash uint64, ok bool) {
	if h.word {
		return mix(*(*uint64)(key)), true
	}
	return 0, false
}

// Hash returns the hash of *key.
func (h *Hasher) Hash(key unsafe.Pointer) uint64 {
	if hash, ok := h.Word(key); ok {
		return hash
	}
	if h.text {
		return xxh3.HashString(*(*string)(key))
	}
	if h.buf == nil {
		// A buffer of this size has cache lines of its own.
		h.buf = make([]byte, 0, 256)
	}
	h.buf = h.keys.Append(h.buf[:0], key)
	return Hash(h.buf)
}

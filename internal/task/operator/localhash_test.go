package operator

import (
	"strconv"
	"testing"
)

// checkSpread holds that equal keys have equal hashes, and that a thousand keys have as many.
func checkSpread[K comparable](t *testing.T, key func(int) K) {
	t.Helper()
	h, seen := NewLocalHasher[K](), map[uint64]bool{}
	for i := range 1000 {
		hash := h.Hash(key(i))
		if seen[hash] || hash != h.Hash(key(i)) {
			t.Fatalf("the hash of %v is that of another key, or varies", key(i))
		}
		seen[hash] = true
	}
}

func TestLocalHashesCoverEveryPartOfAKey(t *testing.T) {
	type (
		pair   struct{ A, B int64 }
		triple struct{ A, B, C int64 }
		padded struct {
			A int32
			B int64
		}
	)
	checkSpread(t, func(i int) int { return i })
	checkSpread(t, func(i int) int32 { return int32(i) })
	checkSpread(t, strconv.Itoa)
	checkSpread(t, func(i int) pair { return pair{int64(i % 30), int64(i / 30)} })
	checkSpread(t, func(i int) triple { return triple{B: int64(i)} })
	checkSpread(t, func(i int) padded { return padded{A: int32(i)} })
}

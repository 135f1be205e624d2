package operator

import (
	"math/rand/v2"
	"slices"
	"testing"
)

func TestKeyBufferCountsLikeAMap(t *testing.T) {
	for name, hash := range map[string]func(int) uint64{
		"spread":    func(key int) uint64 { return uint64(key) * 0x9E3779B97F4A7C15 },
		"colliding": func(key int) uint64 { return uint64(key % 3) },
	} {
		random := rand.New(rand.NewPCG(1, 0))
		var b KeyBuffer[int, int]
		for _, keys := range []int{1, 8, 9, 700, 0, 30, 2000} {
			counts := map[int]int{}
			var order []int
			for range 3 * keys {
				key := random.IntN(keys)
				n, added := b.At(key, hash(key))
				if *n != counts[key] || added != (*n == 0) {
					t.Fatalf("%s: key %d has %d, added %t; want %d", name, key, *n, added, counts[key])
				}
				if added {
					order = append(order, key)
				}
				*n++
				counts[key]++
			}
			if !slices.EqualFunc(b.Entries, order, func(e KeyEntry[int, int], key int) bool { return e.Key == key }) {
				t.Fatalf("%s: the entries are not in the order of their arrival", name)
			}
			b.Reset()
		}
	}
}

package state

import (
	"math/rand/v2"
	"testing"
)

// Few distinct hashes make long runs of probes that wrap around the index, which
// real hashes rarely do.
func TestShardEqualsAMapUnderCollisions(t *testing.T) {
	const minDead = 8
	for seed := range uint64(20) {
		random := rand.New(rand.NewPCG(seed, 0))
		spread := uint32(1) << (seed % 10)
		hash := func(key int) uint32 { return -(uint32(key) % spread) * 0x10001 }
		s := &shard{layout: layoutFor[int, none, int]()}
		model := map[int]int{}
		for step := range 4000 {
			key := random.IntN(300)
			e := find[int](s, hash(key), key, none{})
			if e != nil && s.guess(hash(key)) >= uint32(s.entries.Len) {
				t.Fatalf("seed %d, step %d: there is no guess for key %d", seed, step, key)
			}
			if want, ok := model[key]; ok != (e != nil && e.flags != 0) || ok && e.value != want {
				t.Fatalf("seed %d, step %d: key %d has %+v, want %d, %v", seed, step, key, e, want, ok)
			}
			switch filling := step/2000 == 0 && random.IntN(4) > 0; {
			case filling:
				if e == nil {
					s.reserve(s.entries.Len + 1)
					e = (*entry[int, none, int])(s.insert(hash(key)))
					e.key = key
				}
				e.value, e.flags, model[key] = step, live, step
			case e != nil && e.flags != 0:
				e.flags = 0
				delete(model, key)
				s.dead++
				if s.needsCompaction(minDead) {
					s.compact(len(model), false)
				}
			}
		}
		if s.entries.Len > len(model)+minDead || len(s.index) > 256 {
			t.Errorf("seed %d: %d entries under %d slots are left, want %d entries", seed, s.entries.Len, len(s.index), len(model))
		}
	}
}

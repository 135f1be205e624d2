package state

// WarmBlock is the most keys that one call warms: enough to keep the memory
// system busy, few enough to stay in the first-level cache until they are used.
const WarmBlock = 64

// warmFrom is the size at which a table stops fitting a core's own caches.
const warmFrom = 256 << 10

// Warm pulls the entries with these key hashes and namespaces into the CPU's
// cache. Lookups one by one wait for memory twice each; here the loads of one
// loop do not depend on each other, so the CPU overlaps them.
func (t *Table[K, N, V]) Warm(hashes []uint64, namespaces []N) {
	if t.bytes < warmFrom {
		return
	}
	var slots [WarmBlock]uint32
	for i, h := range hashes {
		if index := t.shards[t.space.group(h)].index; len(index) > 0 {
			mask := uint32(len(index) - 1)
			slots[i] = index[t.slotHash(h, namespaces[i])&mask] & mask
		}
	}
	var sum uint32
	for i, h := range hashes {
		// An empty slot wraps around and is skipped.
		if entries := t.shards[t.space.group(h)].entries; slots[i]-1 < uint32(len(entries)) {
			sum += entries[slots[i]-1].hash
		}
	}
	t.warmth = sum
}

func (t *Table[K, N, V]) warmKeys(hashes []uint64) {
	if t.ns.hash == nil {
		var only [WarmBlock]N
		t.Warm(hashes, only[:])
	}
}

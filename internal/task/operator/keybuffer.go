package operator

// A KeyBuffer holds a P for each of some keys, until it is reset. A Go map would hash each key again,
// and keep a second copy of it.
type KeyBuffer[K comparable, P any] struct {
	// Entries are in the order in which their keys came, and Hashes are those of their keys.
	Entries []KeyEntry[K, P]
	Hashes  []uint64
	// index is probed linearly, and is at most half full. A slot is zero if empty. Otherwise its
	// bits under the mask len(index)-1 are an entry's position plus one, and the others are its hash's.
	index []uint32
}

// A KeyEntry is an entry of a [KeyBuffer].
type KeyEntry[K comparable, P any] struct {
	Key   K
	Value P
}

// At returns the P of a key, valid until the next call, and whether it has been added just now.
func (b *KeyBuffer[K, P]) At(key K, hash uint64) (p *P, added bool) {
	if 2*len(b.Entries) >= len(b.index) {
		b.index = indexOf(b.Hashes, max(2*len(b.index), 16))
	}
	mask := uint32(len(b.index) - 1)
	i := uint32(hash) & mask
	for ; b.index[i] != 0; i = (i + 1) & mask {
		if slot := b.index[i]; (slot^uint32(hash))&^mask == 0 && b.Entries[slot&mask-1].Key == key {
			return &b.Entries[slot&mask-1].Value, false
		}
	}
	b.Entries = append(b.Entries, KeyEntry[K, P]{Key: key})
	b.Hashes = append(b.Hashes, hash)
	b.index[i] = uint32(hash)&^mask | uint32(len(b.Entries))
	return &b.Entries[len(b.Entries)-1].Value, true
}

// indexOf returns an index of entries with these hashes, whose size must be a power of two.
func indexOf(hashes []uint64, size int) []uint32 {
	index := make([]uint32, size)
	mask := uint32(len(index) - 1)
	for position, hash := range hashes {
		i := uint32(hash) & mask
		for index[i] != 0 {
			i = (i + 1) & mask
		}
		index[i] = uint32(hash)&^mask | uint32(position+1)
	}
	return index
}

// Reset empties the buffer.
func (b *KeyBuffer[K, P]) Reset() {
	if len(b.Entries) == 0 {
		return
	}
	clear(b.Entries)
	clear(b.index)
	b.Entries = b.Entries[:0]
	b.Hashes = b.Hashes[:0]
}

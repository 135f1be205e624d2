package state

import "math/bits"

// A bitmap has one bit for each entry of a shard, by position.
type bitmap []uint64

const wordBits = 64

func wordsFor(entries int) int { return (entries + wordBits - 1) / wordBits }

// locate returns the word and the bit of a position.
func locate(position int) (word int, bit uint64) {
	return int(uint(position) / wordBits), 1 << (uint(position) % wordBits)
}

func (b bitmap) set(position int) {
	word, bit := locate(position)
	b[word] |= bit
}

// has takes the bits beyond the end for unset.
func (b bitmap) has(position int) bool {
	word, bit := locate(position)
	return word < len(b) && b[word]&bit != 0
}

func (b bitmap) count() (n int) {
	for _, word := range b {
		n += bits.OnesCount64(word)
	}
	return n
}

// grown returns b with room for so many entries.
func (b bitmap) grown(entries int) bitmap {
	return append(b, make(bitmap, max(0, wordsFor(entries)-len(b)))...)
}

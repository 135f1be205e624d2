// Package reuse has the rule by which a writer keeps its buffer from one transaction to the next.
package reuse

// Buffer returns an empty buffer to follow one that has been used. That is the same memory,
// unless little of it was needed: then a burst is over, and the memory should be freed.
func Buffer(used []byte) []byte {
	if len(used) < cap(used)/8 {
		return nil
	}
	return used[:0]
}

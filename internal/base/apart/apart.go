// Package apart keeps what a task writes for every record off the cache lines of
// other tasks. The allocator would put the same objects of two subtasks side by side, and their
// cores would keep taking the line from each other (false sharing).
package apart

// line is the size of a cache line, or of the pair that a core loads together.
const line = 128

// New returns a pointer to a zero T that shares no cache line.
func New[T any]() *T {
	return &new(struct {
		_ [line]byte
		v T
		_ [line]byte
	}).v
}

// Copy is [New] with a value.
func Copy[T any](v T) *T {
	p := New[T]()
	*p = v
	return p
}

// Slice is [New] for n values, which are no smaller than a word.
func Slice[T any](n int) []T {
	const margin = line / 8
	return make([]T, n+2*margin)[margin : margin+n : margin+n]
}

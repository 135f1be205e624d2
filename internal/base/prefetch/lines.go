package prefetch

import "unsafe"

// Line is the size of a cache line.
const Line = 64

// maxBytes is how much of a string or a slice is worth a prefetch. The CPU takes over from there.
const maxBytes = 4 * Line

// AppendLines appends the addresses of the first cache lines of the string or slice at p,
// whose items have that many bytes.
func AppendLines(addresses []uintptr, p unsafe.Pointer, itemSize uintptr) []uintptr {
	// Both start with their address and their length.
	header := (*[2]uintptr)(p)
	end := header[0] + min(header[1]*itemSize, maxBytes)
	for at := header[0] &^ (Line - 1); at < end; at += Line {
		addresses = append(addresses, at)
	}
	return addresses
}

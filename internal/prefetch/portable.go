//go:build !(amd64 || arm64) || purego

// Package prefetch asks the CPU to load memory that is about to be used.
package prefetch

import (
	"runtime"
	"unsafe"
)

// All loads the cache lines at the addresses. It has to wait for them, but the
// loads do not depend on each other, so the CPU overlaps them.
func All(addresses []unsafe.Pointer) {
	var sum byte
	for _, p := range addresses {
		sum += *(*byte)(p)
	}
	runtime.KeepAlive(sum)
}

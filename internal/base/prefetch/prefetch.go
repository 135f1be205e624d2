//go:build (amd64 || arm64) && !purego

// Package prefetch asks the CPU to load memory that is about to be used.
package prefetch

// All starts loading the cache lines at the addresses, and does not wait. Any
// address will do: one that is not mapped is ignored.
//
//go:noescape
func All(addresses []uintptr)

//go:build (amd64 || arm64) && !purego

// Package prefetch asks the CPU to load memory that is about to be used.
package prefetch

import "unsafe"

// All starts loading the cache lines at the addresses, and does not wait.
//
//go:noescape
func All(addresses []unsafe.Pointer)

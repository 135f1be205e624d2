//go:build !(amd64 || arm64) || purego

// Package prefetch asks the CPU to load memory that is about to be used.
package prefetch

// All does nothing: Go itself has no way to load an address without waiting for it.
func All([]uintptr) {}

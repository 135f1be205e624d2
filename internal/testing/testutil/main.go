package testutil

import (
	"os"
	"runtime/debug"
)

// SuitShortJobs sets the process up for a suite that starts thousands of small jobs, and returns the
// function that cleans up after it.
func SuitShortJobs() (cleanUp func()) {
	debug.SetGCPercent(800) // The heap is small, and a job makes little but garbage.
	if os.Getenv("TMPDIR") != "" {
		return func() {}
	}
	// On a real disk, making and deleting the stores' files takes much of the time.
	dir, err := os.MkdirTemp("/dev/shm", "weir-")
	if err != nil {
		return func() {} // The disk will do.
	}
	_ = os.Setenv("TMPDIR", dir)
	return func() { _ = os.RemoveAll(dir) }
}

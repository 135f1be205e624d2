//go:build unix

package main

import (
	"os"
	"runtime"
	"syscall"
	"time"
)

func usage() (u syscall.Rusage) {
	_ = syscall.Getrusage(syscall.RUSAGE_SELF, &u) // fails only for bad arguments
	return u
}

func cpuTime() time.Duration {
	u := usage()
	return time.Duration(u.Utime.Nano() + u.Stime.Nano())
}

// peakRSS returns the most bytes that the process has had resident.
func peakRSS() int64 {
	// Linux's getrusage also counts the program that launched this one.
	if peak := processStatus("VmHWM"); peak > 0 {
		return peak
	}
	peak := int64(usage().Maxrss) //nolint:unconvert // It has 32 bits on some systems.
	if runtime.GOOS == "darwin" {
		return peak
	}
	return peak << 10
}

// resetPeakRSS starts the peak anew, which only Linux can.
func resetPeakRSS() error {
	if runtime.GOOS != "linux" {
		return nil
	}
	return os.WriteFile("/proc/self/clear_refs", []byte("5"), 0)
}

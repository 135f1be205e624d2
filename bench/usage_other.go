//go:build !unix

package main

import "time"

// Time and memory are not measured on this system.

func cpuTime() time.Duration { return 0 }
func peakRSS() int64         { return 0 }
func resetPeakRSS() error    { return nil }

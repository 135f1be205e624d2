package ballast

import (
	"math"
	"runtime"
	"runtime/debug"
	"testing"
	"time"
)

func TestBlockIsHeldOnlyWhileASmallHeapIsCollectedInAHurry(t *testing.T) {
	small := heap{live: 2 << 20}
	var b ballast
	for i, step := range []struct {
		cycles   int
		interval time.Duration
		heap     heap
		held     bool
	}{
		{hurriedCycles - 1, hurried, small, false},
		{1, 2 * hurried, small, false},
		{hurriedCycles - 1, hurried, small, false},
		{1, hurried, small, true},
		{100, 16 * calm, heap{live: small.live + size}, true},
		{1, 18 * calm, heap{live: small.live + size}, false},
		{hurriedCycles, hurried, small, true},
		{1, hurried, heap{live: 2*size + 1}, false},
		{100, hurried, heap{live: size + 1}, false},
		{100, hurried, heap{live: small.live, tuned: true}, false},
	} {
		for range step.cycles {
			b.adjust(step.interval, step.heap)
		}
		if held := b.block != nil; held != step.held {
			t.Errorf("after step %d, held is %t", i, held)
		}
	}
}

func TestEitherSettingCountsAsTuning(t *testing.T) {
	defer debug.SetGCPercent(debug.SetGCPercent(100))
	defer debug.SetMemoryLimit(debug.SetMemoryLimit(-1))
	for _, c := range []struct {
		percent int
		limit   int64
		env     string
		tuned   bool
	}{{100, math.MaxInt64, "", false}, {100, math.MaxInt64, "100", true}, {400, math.MaxInt64, "", true}, {-1, math.MaxInt64, "", true}, {100, 1 << 30, "", true}} {
		t.Setenv("GOGC", c.env)
		debug.SetGCPercent(c.percent)
		debug.SetMemoryLimit(c.limit)
		if got := readHeap().tuned; got != c.tuned {
			t.Errorf("with GOGC=%d and GOMEMLIMIT=%d, tuned is %t", c.percent, c.limit, got)
		}
	}
}

func TestCollectionsAreWatchedUntilTheLastRelease(t *testing.T) {
	// collectUntil ends with the test's timeout if the condition never holds.
	collectUntil := func(holds func() bool) {
		for done := false; !done; {
			runtime.GC()
			process.mu.Lock()
			done = holds()
			process.mu.Unlock()
		}
	}
	first, second := Allow(), Allow()
	first()
	for range 3 {
		since := time.Now()
		collectUntil(func() bool { return process.lastCycle.After(since) })
	}
	process.mu.Lock()
	process.block = make([]byte, 1)
	process.mu.Unlock()
	second()
	collectUntil(func() bool { return !process.watching })
	if process.block != nil {
		t.Error("the block has outlived its last holder")
	}
}

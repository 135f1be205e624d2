// Package ballast keeps the garbage collector from running hundreds of times a second.
//
// Go collects whenever the heap has doubled. A job with little state and records of some size has a few
// megabytes that are live and allocates a gigabyte a second, so it spends a quarter of its time in
// collections. While that is so, this package holds a block that the collector need not scan, and
// which lets as much more garbage gather. It changes none of the runtime's settings,
// and leaves a process alone that has set GOGC or GOMEMLIMIT.
package ballast

import (
	"math"
	"os"
	"runtime"
	"runtime/metrics"
	"sync"
	"time"
)

const (
	// size is that of the block. A heap that is larger by itself needs none.
	size = 32 << 20
	// The block is taken after hurriedCycles collections in a row that each come within hurried of
	// the last. It is dropped once they would be further apart than calm without it.
	hurriedCycles = 10
	hurried       = 20 * time.Millisecond
	calm          = 50 * time.Millisecond
)

// process is the one ballast, since there is one heap.
var process ballast

type ballast struct {
	mu      sync.Mutex
	holders int
	// watching says that the end of the next collection will be reported.
	watching  bool
	lastCycle time.Time
	// streak counts the hurried collections in a row.
	streak int
	block  []byte
}

// Allow lets the process hold the block until every caller has called release.
func Allow() (release func()) {
	b := &process
	b.mu.Lock()
	defer b.mu.Unlock()
	b.holders++
	if !b.watching {
		b.watch()
	}
	return b.release
}

func (b *ballast) release() {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.holders--
	if b.holders == 0 {
		b.block = nil
	}
}

// watch has collected called after the next collection, which finds the new object dead.
func (b *ballast) watch() {
	b.watching = true
	runtime.AddCleanup(new(*byte), (*ballast).collected, b)
}

func (b *ballast) collected() {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.watching = false
	if b.holders == 0 {
		return
	}
	now := time.Now()
	b.adjust(now.Sub(b.lastCycle), readHeap())
	b.lastCycle = now
	b.watch()
}

// adjust takes or drops the block after a collection that came so long after the last.
func (b *ballast) adjust(interval time.Duration, h heap) {
	b.streak++
	if interval > hurried {
		b.streak = 0
	}
	// The time between collections is in proportion to the live heap.
	own := h.live - min(h.live, uint64(len(b.block)))
	unaided := time.Duration(float64(interval) * float64(own) / float64(h.live))
	switch {
	case h.tuned || own > size || unaided > calm:
		b.block = nil
	case b.block == nil && b.streak >= hurriedCycles:
		b.block = make([]byte, size)
	}
}

// A heap is what the runtime says of it.
type heap struct {
	live uint64
	// tuned says that the program or its user has changed the collector's settings.
	tuned bool
}

func readHeap() heap {
	const defaultPercent = 100
	samples := []metrics.Sample{{Name: "/gc/heap/live:bytes"}, {Name: "/gc/gogc:percent"}, {Name: "/gc/gomemlimit:bytes"}}
	metrics.Read(samples)
	live, percent, limit := samples[0].Value.Uint64(), samples[1].Value.Uint64(), samples[2].Value.Uint64()
	return heap{live: live, tuned: percent != defaultPercent || limit != math.MaxInt64 || os.Getenv("GOGC") != ""}
}

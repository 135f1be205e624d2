package main

import (
	"runtime"
	"runtime/debug"
	"sync"
	"sync/atomic"
	"time"

	"github.com/weir/weir/checkpoint"
)

// A probe steers the source and sink of one run, and collects what they observe.
type probe struct {
	settings
	// load is the number of keys that get an event each before the clock starts.
	load int64
	// rate is in events per second, or zero for as many as the job takes.
	rate    int64
	onStart func()
	// onOpen is called when a subtask of the sink opens, and returns a hook for its rows.
	onOpen   func(subtask int) (onRow func() error)
	onCommit func(subtask int, rows uint64)

	// limit is the index at which the source waits, and waited says that it has come to that.
	limit  atomic.Int64
	waited atomic.Bool
	// The padding keeps the counters below off the cache lines of the fields above.
	_ [64]byte
	// loaded counts the keys of the load, and emitted the events since the clock has started.
	loaded  atomic.Int64
	emitted atomic.Int64

	startLoad, startClock, endSource sync.Once
	loadStarted, sourceEnded         time.Time
	started                          moment
	checkpoints                      []checkpoint.Report // Only complete checkpoints are listed.

	mu             sync.Mutex
	rows, checksum uint64
	lastRow        time.Time
	halfway, done  allocations
}

func newProbe(s settings) *probe {
	p := &probe{settings: s}
	p.limit.Store(s.size)
	return p
}

type moment struct {
	at      time.Time
	cpu, gc time.Duration
}

func now() moment {
	var gc debug.GCStats
	debug.ReadGCStats(&gc)
	return moment{time.Now(), cpuTime(), gc.PauseTotal}
}

// available returns the index up to which a reader that stands at next may emit
// now, unless its split has ended.
func (p *probe) available(next int64) (end int64, ok bool) {
	switch {
	case next < 0:
		p.startLoad.Do(func() { p.loadStarted = time.Now() })
		return 0, true
	case p.loaded.Load() < p.load:
		return 0, true
	case next >= p.size:
		p.endSource.Do(func() { p.sourceEnded = time.Now() })
		return 0, false
	}
	p.startClock.Do(func() {
		if p.onStart != nil {
			p.onStart()
		}
		p.started = now()
	})
	end = p.limit.Load()
	if next >= end {
		p.waited.Store(true)
	}
	if p.rate > 0 {
		end = min(end, 1+int64(p.clock().Seconds()*float64(p.rate)))
	}
	return end, true
}

func (p *probe) clock() time.Duration { return time.Since(p.started.at) }

// allocations is the process's number of allocations after a number of events.
type allocations struct{ objects, events int64 }

// emit counts events. Their second half is taken for the steady state.
func (p *probe) emit(n int64) {
	total := p.emitted.Add(n)
	mark := func(a *allocations, at int64) {
		if total-n < at && at <= total {
			var mem runtime.MemStats
			runtime.ReadMemStats(&mem)
			p.mu.Lock()
			defer p.mu.Unlock()
			*a = allocations{int64(mem.Mallocs), total}
		}
	}
	mark(&p.halfway, (p.size+1)/2)
	mark(&p.done, p.size)
}

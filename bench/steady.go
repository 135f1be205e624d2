package main

import (
	"context"
	"runtime"
	"time"

	"github.com/weir/weir"
)

// steadyMemory is too little for the live keys, so Pebble has to work.
const steadyMemory = 16 << 20

// newKeys has 250,000 new keys in every 10 s of event time. The splits are read
// as fast as they can be, like a backfill, so without Align one would run ahead.
func newKeys(job *weir.Job, p *probe) weir.KeyedStream[uint64, event] {
	return byKey(timed(job, p, func(i, _ uint64) uint64 { return i / 4 }).Align(time.Second))
}

func steadyWindow(job *weir.Job, p *probe) {
	checksum(countEvents(newKeys(job, p).Tumbling(10*time.Second)), p, hashCount)
}

func steadyTTL(job *weir.Job, p *probe) {
	firsts := weir.ProcessFunc(newKeys(job, p), "first", func(c *weir.Context[uint64, uint64], seen weir.Value[bool], e event) error {
		if !seen.Get() {
			seen.Set(true)
			c.Emit(e.Key)
		}
		return nil
	}, weir.TTL(10*time.Second))
	checksum(firsts, p, mix)
}

// A sample is the most that was seen during one tenth of a run.
type sample struct {
	Events  int64 `json:"events"`
	HeapMiB int64 `json:"heap_mib"`
	DiskMiB int64 `json:"disk_mib"` // checkpoints and scratch
}

// steady reports what a job holds during each tenth of its events. Every key
// gets a few of them and is never seen again, so that must not grow.
func steady(w workload) func(settings) (any, error) {
	return func(s settings) (any, error) {
		s.stateMemory = steadyMemory
		return inTempDir(func(dir string) (any, error) {
			running, err := newProbe(s).job(w, s.config(dir)).Start(context.Background())
			if err != nil {
				return nil, err
			}
			var tenths [10]sample
			for tick := time.Tick(100 * time.Millisecond); ; {
				select {
				case <-running.Done():
					return tenths, running.Wait()
				case <-tick:
				}
				if operators := running.Status().Operators; len(operators) > 0 {
					var mem runtime.MemStats
					runtime.ReadMemStats(&mem)
					t := &tenths[min(9, operators[0].Read*10/s.size)]
					*t = sample{operators[0].Read, max(t.HeapMiB, int64(mem.HeapInuse>>20)), max(t.DiskMiB, folderSize(dir)>>20)}
				}
			}
		})
	}
}

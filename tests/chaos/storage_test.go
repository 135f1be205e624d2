package chaos

import (
	"cmp"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/weir/weir/checkpoint"
	"github.com/weir/weir/internal/task/fault"
	"github.com/weir/weir/internal/testing/chaos"
)

// TestEveryStorageOperation spoils the first operation, then the second, and so on
// through a start, a checkpoint, a crash, the restore and the last checkpoint.
func TestEveryStorageOperation(t *testing.T) {
	top := newTopology(1)
	top.sink(top.apply(operatorOf("tally"), 0, input{top.source(2, 60), plain}), plain, false)

	for _, backend := range []chaos.Backend{chaos.OwnBackend, chaos.Hashstore, chaos.Pebble} {
		for _, alignment := range []checkpoint.Alignment{checkpoint.Aligned, checkpoint.Unaligned} {
			for _, action := range []chaos.Action{chaos.Fail, chaos.FailAfter, chaos.Crash} {
				t.Run(fmt.Sprintf("%s/%v/%s", cmp.Or(backend, "memory"), alignment, action), func(t *testing.T) {
					t.Parallel()
					start := chaos.Start{Parallelism: 1, MaxParallelism: 4, Backend: backend, StateMemory: 4 << 10, Alignment: alignment, Batch: 4}
					spoil := chaos.Kind{At: chaos.Storage, Do: action}
					n := 1
					for ; spoilt(t, top, start, chaos.Fault{Kind: spoil, N: n}); n += 10 / scaled(10) {
					}
					if n < 30 {
						t.Errorf("the job got by with %d storage operations", n)
					}
				})
			}
		}
	}
}

// spoilt runs the job with one more fault, and reports whether that fired.
func spoilt(t *testing.T, top *topology, start chaos.Start, f chaos.Fault) bool {
	r := run(t, top, chaos.Schedule{
		Starts:      []chaos.Start{start},
		Checkpoints: checkpoint.Config{Interval: time.Hour, Timeout: time.Second, Retain: 1},
		// With this seed the tally is three times as slow as the source, so the barrier finds a queue to overtake.
		Seed: 5,
		Pace: time.Millisecond,
		Faults: []chaos.Fault{
			f,
			{Kind: chaos.Kind{At: chaos.At(fault.Process), Do: chaos.Checkpoint}, N: 12},
			{Kind: chaos.Kind{At: chaos.At(fault.Committed), Do: chaos.Crash}, N: 1},
		},
	})
	if slices.ContainsFunc(r.Fired, func(fired chaos.Fired) bool { return fired.Fault == f }) {
		return true
	}
	if len(r.Fired) != 2 || r.checkpoints != 2 {
		t.Errorf("with sound storage, %d faults fired and %d checkpoints completed; want 2 of each", len(r.Fired), r.checkpoints)
	}
	if (r.withInFlight > 0) != start.Alignment.StoresRecords() {
		t.Errorf("%d checkpoints hold records in flight", r.withInFlight)
	}
	return false
}

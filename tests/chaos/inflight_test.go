package chaos

import (
	"testing"
	"time"

	"github.com/weir/weir/checkpoint"
	"github.com/weir/weir/internal/task/fault"
	"github.com/weir/weir/internal/testing/chaos"
)

// TestScaleInWithFullQueues crashes after an unaligned checkpoint of seven subtasks
// on mixed edges. Two must then take more records than their queues have room for.
func TestScaleInWithFullQueues(t *testing.T) {
	results := forEachSeed(t, scaled(20), func(t *testing.T, seed uint64) result {
		top := newTopology(seed)
		a, b := top.source(7, 700), top.source(7, 70)
		mixed := top.apply(operatorOf("async"), 0, input{a, rebalance}, input{b, forward}, input{b, shuffle}, input{b, rescale})
		top.sink(top.apply(operatorOf("tally"), 0, input{top.sieveWithBroadcast(mixed, b), plain}), plain, false)

		wide := chaos.Start{Parallelism: 7, MaxParallelism: 12, Alignment: checkpoint.Unaligned, Batch: 8}
		narrow := wide
		narrow.Parallelism, narrow.Batch = 2, 1
		return run(t, top, chaos.Schedule{
			Seed:        seed,
			Starts:      []chaos.Start{wide, narrow, narrow},
			Checkpoints: checkpoint.Config{Interval: ms(8 + int(seed%8)), Timeout: time.Second},
			Pace:        time.Millisecond,
			Faults: []chaos.Fault{
				{Kind: chaos.Kind{At: chaos.At(fault.Written), Do: chaos.Crash}, N: 1 + int(seed%2)},
				// This checkpoint is taken while restored records are still waiting.
				{Kind: chaos.Kind{At: chaos.At(fault.Written), Do: chaos.Crash}, N: 3},
			},
		})
	})
	for _, r := range results {
		if len(r.Fired) != 2 || r.withInFlight == 0 {
			t.Errorf("a run had %d crashes and %d checkpoints with records in flight", len(r.Fired), r.withInFlight)
		}
	}
}

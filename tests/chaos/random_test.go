package chaos

import (
	"fmt"
	"runtime"
	"runtime/debug"
	"sync"
	"testing"

	"github.com/weir/weir/internal/chaos"
)

func TestMain(m *testing.M) {
	debug.SetGCPercent(800) // the heap is small, and a trial makes little but garbage
	m.Run()
}

// forEachSeed runs a subtest for each seed, side by side, and returns their results.
func forEachSeed(t *testing.T, seeds int, test func(t *testing.T, seed uint64) result) (results []result) {
	first, last, err := chaos.Seeds(seeds)
	if err != nil {
		t.Fatal(err)
	}
	var mu sync.Mutex
	var workers sync.WaitGroup
	queue := make(chan uint64)
	for range runtime.GOMAXPROCS(0) {
		workers.Go(func() {
			for seed := range queue {
				t.Run(fmt.Sprint("seed=", seed), func(t *testing.T) {
					r := test(t, seed)
					r.Statuses, r.Last = nil, nil // thousands of these would fill the memory
					mu.Lock()
					defer mu.Unlock()
					results = append(results, r)
				})
			}
		})
	}
	for seed := first; seed <= last; seed++ {
		queue <- seed
	}
	close(queue)
	workers.Wait()
	return results
}

// coveringSeeds is how many seeds it takes for every kind of fault to fire.
const coveringSeeds = 300

func TestRandomJobs(t *testing.T) {
	results := forEachSeed(t, scaled(coveringSeeds), func(t *testing.T, seed uint64) result {
		return run(t, randomTopology(seed), chaos.Plan(seed))
	})
	var total result
	fired, faults, processes := map[chaos.Kind]int{}, 0, 0
	for _, r := range results {
		total.checkpoints += r.checkpoints
		total.withInFlight += r.withInFlight
		total.regional += r.regional
		total.loops += r.loops
		total.lostPartitions += r.lostPartitions
		faults, processes = faults+len(r.Fired), processes+len(r.Starts)
		for _, f := range r.Fired {
			fired[f.Kind]++
		}
	}
	n := len(results)
	t.Logf("%d seeds passed: %d faults, %d processes, %d checkpoints (%d with records in flight), %d regional failovers, %d loops, %d lost partitions",
		n, faults, processes, total.checkpoints, total.withInFlight, total.regional, total.loops, total.lostPartitions)

	// A suite that no longer reaches the hard cases must not pass for a good engine.
	if t.Failed() || n < scaled(coveringSeeds) {
		return
	}
	if faults < 3*n || total.checkpoints < 3*n || total.withInFlight < n/4 || total.regional < n/20 || total.loops < n/10 || total.lostPartitions < n/30 {
		t.Error("the seeds have exercised too little")
	}
	for kind := range chaos.Kinds() {
		if fired[kind] == 0 && n >= coveringSeeds {
			t.Errorf("no seed has fired %q at %s", kind.Do, kind.At)
		}
	}
}

// scaled returns the share of some trials for which -short leaves time.
func scaled(trials int) int {
	if testing.Short() {
		return trials / 5
	}
	return trials
}

package chaos

import (
	"fmt"
	"runtime"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/weir/weir/internal/base/threshold"
	"github.com/weir/weir/internal/testing/chaos"
	"github.com/weir/weir/internal/testing/testutil"
)

func TestMain(m *testing.M) {
	defer testutil.SuitShortJobs()()
	m.Run()
}

// maxFailures is the number of failed seeds after which no more are begun. Each hang takes a minute.
const maxFailures = 10

// forEachSeed runs a subtest for each seed, side by side, and returns their results.
func forEachSeed(t *testing.T, seeds int, test func(t *testing.T, seed uint64) result) (results []result) {
	first, last, err := chaos.Seeds(seeds)
	if err != nil {
		t.Fatal(err)
	}
	var mu sync.Mutex
	var failures atomic.Int64
	var workers sync.WaitGroup
	queue := make(chan uint64)
	for range runtime.GOMAXPROCS(0) {
		workers.Go(func() {
			for seed := range queue {
				passed := t.Run(fmt.Sprint("seed=", seed), func(t *testing.T) {
					r := test(t, seed)
					r.Statuses, r.Last = nil, nil // thousands of these would fill the memory
					mu.Lock()
					defer mu.Unlock()
					results = append(results, r)
				})
				if !passed {
					failures.Add(1)
				}
			}
		})
	}
	for seed := first; seed <= last && failures.Load() < maxFailures; seed++ {
		queue <- seed
	}
	close(queue)
	workers.Wait()
	return results
}

// coveringSeeds is how many seeds it takes for every kind of fault to fire, and every threshold to be crossed.
const coveringSeeds = 350

func runSeed(t *testing.T, seed uint64) result {
	switch seed % 7 {
	case 0, 3:
		return run(t, stateTopology(seed), chaos.Plan(seed, chaos.State))
	case 5:
		return run(t, regionsTopology(seed), chaos.Plan(seed, chaos.Commits))
	default:
		return run(t, randomTopology(seed), chaos.Plan(seed, chaos.Engine))
	}
}

// Each of these seeds reaches its case in about one run of ten.
func TestSeedsWithRareCases(t *testing.T) {
	for name, seed := range map[string]uint64{
		"a checkpoint fails once it is written, and the next shares older files": 23824,
		"the failure of a task that is uploading is delayed":                     39330,
	} {
		t.Run(name, func(t *testing.T) {
			for range scaled(40) {
				runSeed(t, seed)
			}
		})
	}
}

func TestRandomJobs(t *testing.T) {
	results := forEachSeed(t, scaled(coveringSeeds), runSeed)
	var total result
	var crossed [threshold.Crossings]int // in how many seeds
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
		for c, n := range r.Crossed {
			crossed[c] += min(n, 1)
		}
	}
	n := len(results)
	t.Logf("%d seeds passed: %d faults, %d processes, %d checkpoints (%d with records in flight), %d regional failovers, %d loops, %d lost partitions",
		n, faults, processes, total.checkpoints, total.withInFlight, total.regional, total.loops, total.lostPartitions)

	for c, seeds := range crossed {
		t.Logf("in %d seeds %v", seeds, threshold.Crossing(c))
	}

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
	for c, seeds := range crossed {
		if seeds == 0 && n >= coveringSeeds {
			t.Errorf("in no seed %v", threshold.Crossing(c))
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

package faults

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/weir/weir/checkpoint"
	"github.com/weir/weir/execution"
	"github.com/weir/weir/internal/testing/testbackend"
	"github.com/weir/weir/restart"
	"github.com/weir/weir/statebackend"
)

var seeds = flag.Int("seeds", 48, "the number of runs with random faults")

// killPoints says among how many of its first calls each point fails. Every run
// gets that far, so every point fails once in every run.
var killPoints = []struct {
	name   string
	calls  int
	panics bool // it is users' code
}{
	{"list", 4, true}, {"open split", 8, true}, {"read", 3 * length, true},
	{"map", 3 * length, true}, {"process", 3 * length, true},
	{"open writer", 8, true}, {"write", 6 * length, true}, {"prepare", 16, true},
	{"commit", 8, true}, {"committed", 3, true}, {"recover", 8, true},
	{"create data", 16, false}, {"created data", 16, false}, {"open data", 2, false}, {"delete data", 4, false},
	{"create checkpoints", 16, false}, {"created checkpoints", 16, false}, {"open checkpoints", 8, false},
	{"list checkpoints", 16, false}, {"delete checkpoints", 4, false},
	{"create epochs", 4, false}, {"created epochs", 4, false}, {"list epochs", 32, false},
}

// The seed fixes the configuration and the faults, but not the scheduling of
// goroutines. The first 48 cover every parallelism with each backend, chained
// and not.
func TestKilledTasksLeaveExactOutput(t *testing.T) {
	var resumedShared atomic.Int64
	t.Run("seed", func(t *testing.T) {
		for seed := range *seeds {
			if testing.Short() && seed%5 != 0 {
				continue
			}
			parallelism, backend, chained := seed%8+1, testbackend.Nth(testbackend.All(), seed/8), seed/24%2 == 0
			t.Run(fmt.Sprintf("%d,parallelism=%d,%s,chained=%t", seed, parallelism, backend.Name(), chained), func(t *testing.T) {
				t.Parallel()
				simulate(t, func(r *rig) {
					r.cfg.Parallelism, r.cfg.DisableChaining = parallelism, !chained
					resumedShared.Add(killTasks(r, rand.New(rand.NewPCG(uint64(seed), 0)), backend))
				})
			})
		}
	})
	if resumedShared.Load() == 0 && flag.Lookup("test.run").Value.String() == "" {
		t.Error("no run resumed a checkpoint that shares files with an earlier one")
	}
}

// killTasks returns how often the job resumed a checkpoint with shared files.
func killTasks(r *rig, random *rand.Rand, backend statebackend.Backend) (resumedShared int64) {
	r.in.burst, r.in.endless = 4, random.IntN(2) == 0
	r.cfg.Checkpoints.Interval = 5 * time.Millisecond
	if !r.in.endless && r.cfg.Parallelism == 1 {
		r.cfg.Checkpoints.Interval *= 2
	}
	r.cfg.Checkpoints.Retain = 1 + random.IntN(3)
	r.cfg.Restart = restart.FixedDelay{Attempts: len(killPoints), Delay: time.Millisecond}
	var disk storeWatcher
	if backend.OnDisk() {
		r.use(aroundStores(backend, disk.watch))
	}
	events := int64(len(r.in.splits) * length)
	midInput, shared := map[checkpoint.ID]bool{}, map[checkpoint.ID]bool{}
	r.cfg.Listeners = []execution.Listener{func(s execution.Status) {
		if c := s.Checkpoints.Latest; !c.ID.IsZero() && c.ID.Epoch > s.Resumed.Epoch && s.State == execution.Running {
			midInput[c.ID] = midInput[c.ID] || c.Transactions > 0 && s.Operators[0].Read < events
			shared[c.ID] = c.Uploaded < c.Size
		}
	}}

	fired := arm(r, random)
	status := r.finish()

	for _, p := range killPoints {
		if _, ok := fired.Load(p.name); !ok {
			r.Errorf("no fault was injected at %q", p.name)
		}
	}
	equal(r, "records read", status.Operators[0].Read, events)
	var resumed []checkpoint.ID
	for _, start := range r.results.starts {
		resumed = append(resumed, start.Resumed)
		if shared[start.Resumed] {
			resumedShared++
		}
	}
	if !slices.ContainsFunc(resumed, func(id checkpoint.ID) bool { return midInput[id] }) {
		r.Errorf("none of %v was taken in the middle of the input", resumed)
	}
	if r.copies.recovered+r.results.recovered == 0 {
		r.Error("no restart found a commit pending")
	}
	if backend.OnDisk() && disk.reloads.Load() == 0 {
		r.Error("no state was evicted and read back")
	}
	r.wantTidy()
	return resumedShared
}

// arm sets one fault at each point, and returns the set of those that go off.
func arm(r *rig, random *rand.Rand) *sync.Map {
	fired := new(sync.Map)
	for _, p := range killPoints {
		panics := p.panics && random.IntN(2) == 0
		fault := nth(1+random.IntN(p.calls), func() error {
			fired.Store(p.name, true)
			if panics {
				panic(errInjected)
			}
			return errInjected
		})
		// The clock moves only when all wait, so without delays no barrier would
		// find records in flight, and no fault an upload under way.
		var calls atomic.Int64
		period := int64(p.calls/8 + 1 + random.IntN(8))
		delay := time.Duration(random.IntN(1500)) * time.Microsecond
		r.on(p.name, func() error {
			if calls.Add(1)%period == 0 {
				time.Sleep(delay)
			}
			return fault()
		})
	}
	return fired
}

// A storeWatcher counts the values that are read back from stores.
type storeWatcher struct{ reloads atomic.Int64 }

func (w *storeWatcher) watch(open opener) (statebackend.Store, error) {
	s, err := open()
	if err != nil {
		return nil, err
	}
	return watchedStore{s, w}, nil
}

type watchedStore struct {
	statebackend.Store
	watcher *storeWatcher
}

func (s watchedStore) Get(dst, key []byte) ([]byte, bool, error) {
	value, ok, err := s.Store.Get(dst, key)
	if ok {
		s.watcher.reloads.Add(1)
	}
	return value, ok, err
}

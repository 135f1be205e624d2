package scheduling

import (
	"errors"
	"fmt"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/weir/weir"
	"github.com/weir/weir/execution"
	"github.com/weir/weir/graph"
	"github.com/weir/weir/internal/testing/testutil"
	"github.com/weir/weir/statebackend"
	"github.com/weir/weir/statebackend/pebble"
)

func cpu(cores float64) graph.Resources { return graph.Resources{CPU: cores} }

// where runs a job, and returns the slot of each task, which must be as planned.
func where(t *testing.T, job *weir.Job) map[string]string {
	t.Helper()
	planned, slots := testutil.Must(job.Placement()), map[string]string{}
	for i, a := range finish(t, start(t, job)).Attempts {
		if a.Worker != planned[i].Worker || a.Slot != planned[i].Slot {
			t.Errorf("%+v was planned as %+v", a, planned[i])
		}
		slots[fmt.Sprint(a.Vertex, a.Subtask)] = fmt.Sprint(a.Worker, a.Slot)
	}
	return slots
}

func TestRecordsCrossWorkersAndGroupsKeepApart(t *testing.T) {
	job := newJob(weir.Config{Parallelism: 2, Workers: []graph.Worker{{Name: "x", Slots: 2}, {Name: "y", Slots: 2}}})
	out := collect(tally(tally(numbers(job, "in", 100), "a"), "b").SlotSharingGroup("own"), "out")
	testutil.Equal(t, where(t, job), map[string]string{"in0": "x0", "a0": "x0", "in1": "y0", "a1": "y0", "b → out0": "x1", "b → out1": "y1"})
	testutil.Equal(t, testutil.Sorted(out.Committed()), upTo(100))
}

func TestNarrowOperatorsSpreadUnlessCoLocated(t *testing.T) {
	for group, second := range map[string]string{"": "local1", "pair": "local0"} {
		job := newJob(weir.Config{Parallelism: 2})
		a := tally(numbers(job, "in", 10), "a").Parallelism(1).CoLocationGroup(group)
		tally(a, "b").Parallelism(1).CoLocationGroup(group)
		testutil.Equal(t, where(t, job), map[string]string{"in0": "local0", "in1": "local1", "a0": "local0", "b0": second})
	}
}

func TestResourcesChooseTheSlot(t *testing.T) {
	workers := []graph.Worker{
		{Name: "fast", Slots: 1, PerSlot: graph.Resources{CPU: 8, Memory: 2 << 30}},
		{Name: "roomy", Slots: 1, PerSlot: graph.Resources{CPU: 2, Memory: 8 << 30}},
		{Name: "small", Slots: 2, PerSlot: graph.Resources{CPU: 1, Memory: 1 << 30}},
	}
	for _, c := range []struct {
		least, preferred, rival graph.Resources
		want                    string
	}{
		{want: "small1"},
		{least: cpu(4), want: "fast0"},
		{least: graph.Resources{Memory: 4 << 30}, want: "roomy0"},
		{least: cpu(1), preferred: cpu(4), want: "fast0"},
		{least: cpu(1), preferred: cpu(64), want: "small0"},
		{least: cpu(1), preferred: cpu(4), rival: cpu(4), want: "small0"}, // a need goes before a wish
	} {
		job := newJob(weir.Config{Workers: workers})
		tally(numbers(job, "in", 10).Resources(c.rival, c.rival), "a").SlotSharingGroup("own").Resources(c.least, c.preferred)
		if got := where(t, job)["a0"]; got != c.want {
			t.Errorf("%+v: got %s", c, got)
		}
	}
}

func TestJobThatDoesNotFitFailsAfterTheTimeout(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		job := newJob(weir.Config{Parallelism: 2, SlotTimeout: time.Minute, Workers: []graph.Worker{{Name: "x", Slots: 4, PerSlot: cpu(2)}}})
		tally(numbers(job, "in", 10).Resources(cpu(1.5), cpu(1.5)), "a").Resources(cpu(1), cpu(1))
		began, err := time.Now(), job.Run(t.Context())
		testutil.ErrorContains(t, err, "needs 2 slots at one time and lacks 2", `2.5 CPU`, `"in" [0], "a" [0]`, `"x" has 4 of 2 CPU`)
		if !errors.Is(err, execution.ErrNoSlots) || time.Since(began) != time.Minute {
			t.Errorf("after %v: %v", time.Since(began), err)
		}
	})
}

func TestDryRunSaysThatAJobDoesNotFit(t *testing.T) {
	job := newJob(weir.Config{Parallelism: 2, Workers: oneSlot})
	tally(numbers(job, "in", 10), "a")
	if _, err := job.DryRun(t.Context()); !errors.Is(err, execution.ErrNoSlots) {
		t.Errorf("got %v", err)
	}
}

func TestRegionsShareASlotAsFarAsItsResourcesGo(t *testing.T) {
	for cores, want := range map[float64]time.Duration{2: 0, 1: time.Second} {
		synctest.Test(t, func(t *testing.T) {
			job := newJob(weir.Config{Schedule: graph.LazyFromSources, Workers: []graph.Worker{{Name: "x", Slots: 1, PerSlot: cpu(cores)}}})
			began, waited := time.Now(), make(chan time.Duration, 2)
			for _, name := range []string{"a", "b"} {
				weir.Map(numbers(job, name, 1).Resources(cpu(1), cpu(1)), func(n int) int {
					waited <- time.Since(began)
					time.Sleep(time.Second)
					return n
				})
			}
			finish(t, start(t, job))
			testutil.Equal(t, max(<-waited, <-waited), want)
		})
	}
}

func TestRescaleBeyondTheSlotsIsRefused(t *testing.T) {
	job := newJob(weir.Config{Workers: []graph.Worker{{Name: "x", Slots: 2}}})
	tally(weir.NewInbox[int](job, "in").Stream(), "a")
	h := start(t, job)
	if err := h.Rescale(t.Context(), 3); !errors.Is(err, execution.ErrRefused) || !errors.Is(err, execution.ErrNoSlots) {
		t.Errorf("got %v", err)
	}
	if err := h.Rescale(t.Context(), 2); err != nil {
		t.Error(err)
	}
}

// budgets notes the memory that each store is given.
type budgets struct {
	statebackend.Backend
	mu    sync.Mutex
	given []int64
}

func (b *budgets) Open(o statebackend.Options) (statebackend.Store, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.given = append(b.given, o.Memory)
	return b.Backend.Open(o)
}

func TestWeightsDivideTheStateMemoryOfASlot(t *testing.T) {
	const unit = 1_000_000
	backend := &budgets{Backend: pebble.New()}
	job := newJob(weir.Config{Backend: backend, StateMemory: 8 * unit, ScratchDir: t.TempDir()})
	tally(tally(tally(numbers(job, "in", 10), "light"), "heavy").MemoryWeight(3), "alone").SlotSharingGroup("own")
	var planned []int64
	for _, p := range testutil.Must(job.Placement()) {
		planned = append(planned, p.StateMemory)
	}
	testutil.Equal(t, planned, []int64{0, unit, 3 * unit, 4 * unit})
	finish(t, start(t, job))
	given := testutil.Sorted(backend.given)
	testutil.Equal(t, given, []int64{given[0], 3 * given[0], 4 * given[0]})
}

func TestMistakesInPlacement(t *testing.T) {
	job := newJob(weir.Config{Workers: []graph.Worker{{Name: "x", Slots: 1}, {Name: "x"}}})
	in := numbers(job, "in", 10).MemoryWeight(2).CoLocationGroup("pair")
	tally(in, "a").SlotSharingGroup("own").CoLocationGroup("pair").Resources(cpu(2), cpu(1))
	tally(in, "b").InputConstraint(graph.AnyInput).Resources(cpu(-1), cpu(1))
	_, err := job.Plan()
	testutil.ErrorContains(t, err, `two workers are named "x"`, "at least one slot", `"in": it has a memory weight, but no keyed state`,
		`"a": it is co-located with source "in"`, `"a": it prefers 1 CPU`, `"b": its input constraint needs`, `"b": its resources cannot be negative`)
}

func TestCoLocatedSubtasksOfALazyJobShareASlot(t *testing.T) {
	job := newJob(weir.Config{Parallelism: 2, Schedule: graph.LazyFromSources, ScratchDir: t.TempDir(), Workers: []graph.Worker{{Name: "x", Slots: 4}}})
	numbers(job, "a", 10).CoLocationGroup("pair")
	numbers(job, "b", 10).CoLocationGroup("pair")
	testutil.Equal(t, where(t, job), map[string]string{"a0": "x0", "b0": "x0", "a1": "x1", "b1": "x1"})
}

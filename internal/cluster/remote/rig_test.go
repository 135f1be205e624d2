package remote_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/weir/weir"
	"github.com/weir/weir/checkpoint"
	"github.com/weir/weir/execution"
	"github.com/weir/weir/internal/task/fault"
	"github.com/weir/weir/internal/testing/testcluster"
	"github.com/weir/weir/internal/testing/testserver"
)

const (
	splits = 6
	keys   = 24
)

// A rig is a cluster whose job numbers the records of each key, and takes checkpoints only
// when asked.
type rig struct {
	*testing.T
	*testcluster.Cluster
	job          *weir.Handle
	workerFaults fault.Injector // for those that start makes
	// limit is the number of records that have been given to the source, and end says that
	// no more follow.
	limit, reads atomic.Int64
	end          atomic.Bool

	mu        sync.Mutex
	committed map[weir.TxnID][]int
}

func newRig(t *testing.T) *rig {
	t.Parallel()
	r := &rig{T: t, workerFaults: fault.None{}, committed: map[weir.TxnID][]int{}}
	r.Cluster = &testcluster.Cluster{
		TB: t, Build: func(job *weir.Job) { r.output(numbered(r.input(job))) },
		Config: weir.Config{CheckpointDir: t.TempDir(), ScratchDir: t.TempDir(), Checkpoints: checkpoint.Config{Interval: time.Hour}},
	}
	return r
}

func (r *rig) input(job *weir.Job) weir.Stream[int] { return weir.From(job, "in", source{r}) }

// numbered emits what it takes, if its state is exact and the keys come equally often.
func numbered(in weir.Stream[int]) weir.Stream[int] {
	return weir.ProcessFunc(weir.KeyBy(in, func(n int) int { return n % keys }), "count", func(c *weir.Context[int, int], count weir.Value[int], _ int) error {
		c.Emit(count.Get()*keys + c.Key())
		count.Set(count.Get() + 1)
		return nil
	}, weir.Queryable())
}

func (r *rig) output(s weir.Stream[int]) { weir.To(s, "out", sink{weir.CommitFunc(r.commit)}) }

// A sink lets its subtasks restart one by one.
type sink struct{ weir.Sink[int, []int] }

func (s sink) RecoverSubtasks(ctx context.Context, start weir.Start, _ []int, pending []weir.Txn[[]int]) error {
	return s.Recover(ctx, start, pending)
}

func (r *rig) commit(_ context.Context, id weir.TxnID, records []int) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.committed[id] = records
	return nil
}

type source struct{ *rig }

func (source) Splits(context.Context, []weir.Split[int]) (l weir.Listing[int], _ error) {
	for i := range splits {
		l.Splits = append(l.Splits, weir.Split[int]{ID: fmt.Sprint(i), Position: i, Endless: true})
	}
	return l, nil
}

func (s source) Open(_ context.Context, split weir.Split[int], _ func()) (weir.Reader[int, int], error) {
	return &reader{s.rig, split.Position}, nil
}

type reader struct {
	rig  *rig
	next int
}

func (r *reader) Read(out *weir.Collector[int]) error {
	end := r.rig.end.Load()
	for int64(r.next) < r.rig.limit.Load() {
		r.rig.reads.Add(1)
		r.next += splits
		if !out.Emit(r.next - splits) {
			return nil
		}
	}
	if end {
		return io.EOF
	}
	return nil
}

func (r *reader) Position() int { return r.next }
func (r *reader) Close() error  { return nil }

func (r *rig) must(err error) {
	r.Helper()
	if err != nil {
		r.Fatal(err)
	}
}

func (r *rig) wantError(err error, parts ...string) {
	r.Helper()
	if err == nil || slices.ContainsFunc(parts, func(part string) bool { return !strings.Contains(err.Error(), part) }) {
		r.Fatalf("got the error %v, want %q", err, parts)
	}
}

func equal[T comparable](r *rig, what string, got, want T) {
	r.Helper()
	if got != want {
		r.Fatalf("%s: got %v, want %v", what, got, want)
	}
}

func (r *rig) await(what string, done func(execution.Status) bool) execution.Status {
	r.Helper()
	var status execution.Status
	testserver.Eventually(r, what, func() bool {
		status = r.job.Status()
		if status.State == execution.Failed {
			r.Fatal(status.Err)
		}
		return done(status)
	})
	return status
}

// start returns workers that have a slot each, once the job runs in them all.
func (r *rig) start(workers int) (all []*testcluster.Worker) {
	r.Helper()
	r.job = r.Lead(nil)
	for range workers {
		all = append(all, r.Work(fault.With(r.Context(), r.workerFaults), 1))
	}
	r.awaitRunningIn(all...)
	return all
}

func workersOf(s execution.Status) (names []string) {
	for _, a := range s.Attempts {
		if a.State == execution.Running {
			names = append(names, a.Worker)
		}
	}
	return slices.Compact(slices.Sorted(slices.Values(names)))
}

func (r *rig) awaitRunningIn(workers ...*testcluster.Worker) execution.Status {
	r.Helper()
	var names []string
	for _, w := range workers {
		names = append(names, w.Name())
	}
	slices.Sort(names)
	return r.await(fmt.Sprint("tasks in ", names), func(s execution.Status) bool {
		return s.State == execution.Running && slices.Equal(workersOf(s), names) &&
			!slices.ContainsFunc(s.Attempts, func(a execution.Attempt) bool { return a.State != execution.Running })
	})
}

// feed gives each key some more records, and waits until they have reached the sink.
func (r *rig) feed() {
	r.Helper()
	total := r.limit.Add(10 * keys)
	r.await("the records", func(s execution.Status) bool { return s.Operators[len(s.Operators)-1].Written == total })
}

func (r *rig) checkpoint() {
	r.Helper()
	_, err := r.job.Checkpoint(r.Context())
	r.must(err)
}

// finish ends the input, and checks the output.
func (r *rig) finish() execution.Status {
	r.Helper()
	r.end.Store(true)
	r.must(r.job.Wait())
	r.mu.Lock()
	defer r.mu.Unlock()
	var got []int
	for _, records := range r.committed {
		got = append(got, records...)
	}
	slices.Sort(got)
	for i, n := range got {
		equal(r, "the next record in the output", n, i)
	}
	equal(r, "records in the output", int64(len(got)), r.limit.Load())
	return r.job.Status()
}

var errPlanned = errors.New("planned failure")

package remote_test

import (
	"context"
	"errors"
	"log/slog"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/benbjohnson/clock"

	"github.com/weir/weir"
	"github.com/weir/weir/checkpoint"
	"github.com/weir/weir/execution"
	"github.com/weir/weir/internal/cluster/remote"
	"github.com/weir/weir/internal/task/fault"
	"github.com/weir/weir/internal/testing/testcluster"
	"github.com/weir/weir/internal/testing/testserver"
	"github.com/weir/weir/restart"
	"github.com/weir/weir/statebackend/pebble"
	"github.com/weir/weir/storage"
)

func TestJobFollowsItsWorkersAndRepeatsNothing(t *testing.T) {
	r := newRig(t)
	r.job = r.Lead(nil)
	r.await("the lack of workers", func(s execution.Status) bool { return errors.Is(s.Err, execution.ErrNoSlots) })
	first := r.Work(r.Context(), 1)
	equal(r, "the error", r.awaitRunningIn(first).Err, nil)
	r.feed()
	second, third := r.Work(r.Context(), 2), r.Work(r.Context(), 1)
	equal(r, "tasks", len(r.awaitRunningIn(first, second, third).Attempts), 2*4)
	r.feed()

	first.Leave()
	r.must(first.Wait())
	equal(r, "tasks", len(r.awaitRunningIn(second, third).Attempts), 2*3)
	r.feed()
	second.Leave()
	third.Leave()
	r.must(errors.Join(second.Wait(), third.Wait()))
	last := r.Work(r.Context(), 1)
	r.awaitRunningIn(last)
	r.feed()

	equal(r, "restarts", r.finish().Restarts, 0)
	equal(r, "records read", r.reads.Load(), r.limit.Load())
	r.must(last.Wait()) // it ends with the job
}

func TestRescaleWaitsForTheWorkersToSettle(t *testing.T) {
	r := newRig(t)
	r.Config.Parallelism, r.Settle = 2, time.Hour
	r.job = r.Lead(nil)
	first := r.Work(r.Context(), 1)
	testserver.Eventually(r, "the worker to join", first.Joined)
	equal(r, "tasks", len(r.job.Status().Attempts), 0)
	// No more could be of use, so there is nothing to wait for.
	second := r.Work(r.Context(), 1)
	equal(r, "the first attempt", r.awaitRunningIn(first, second).Attempts[0].Number, 1)
}

func TestRescaleSetsTheMost(t *testing.T) {
	r := newRig(t)
	r.start(3)
	r.feed()
	if err := r.job.Rescale(r.Context(), 4); !errors.Is(err, execution.ErrRefused) || !errors.Is(err, execution.ErrNoSlots) {
		r.Fatal(err)
	}
	r.must(r.job.Rescale(r.Context(), 2))
	testserver.Eventually(r, "the worker to join", r.Work(r.Context(), 1).Joined)
	r.feed()
	r.checkpoint()
	equal(r, "tasks", len(r.finish().Attempts), 2*2)
}

func TestLostWorkerRestartsOnlyItsRegions(t *testing.T) {
	r := newRig(t)
	r.Config.Parallelism, r.Build = 3, func(job *weir.Job) { r.output(r.input(job)) }
	workers := r.start(3)
	spare := r.Work(r.Context(), 1)
	testserver.Eventually(r, "the worker to join", spare.Joined)
	r.feed()
	r.checkpoint()
	r.feed()
	before := r.job.Status()

	workers[1].Kill()
	after := r.awaitRunningIn(workers[0], workers[2], spare)
	for i, a := range after.Attempts {
		equal(r, "the attempt is new", a != before.Attempts[i], before.Attempts[i].Worker == workers[1].Name())
	}
	r.wantError(after.Err, "worker "+workers[1].Name()+" is lost")
	equal(r, "an outage", restart.IsOutage(after.Err), true)
	r.feed()
	equal(r, "restarts", r.finish().Restarts, 1)
}

func TestStateStaysWithItsWorker(t *testing.T) {
	r := newRig(t)
	r.Config.Parallelism = 4
	workers := r.start(4)
	spare := r.Work(r.Context(), 2) // which would otherwise be filled first
	testserver.Eventually(r, "the worker to join", spare.Joined)
	r.feed()
	r.checkpoint()
	before := r.job.Status()

	lost := slices.IndexFunc(workers, func(w *testcluster.Worker) bool { return w.Name() == before.Attempts[4].Worker })
	workers[lost].Kill()
	workers[lost] = spare
	after := r.awaitRunningIn(workers...)
	for i := 5; i < 8; i++ {
		equal(r, "the worker of a keyed subtask", after.Attempts[i].Worker, before.Attempts[i].Worker)
	}
	r.feed()
	r.finish()
}

func TestSilentWorkerIsLostAndComesBack(t *testing.T) {
	r := newRig(t)
	r.Timeout = 2 * time.Second
	workers := r.start(2)
	r.feed()
	workers[0].Control.Cut(true)
	r.awaitRunningIn(workers[1])
	testserver.Eventually(r, "the worker to notice", func() bool { return !workers[0].Joined() })
	r.feed()
	workers[0].Control.Cut(false)
	r.awaitRunningIn(workers...)
	r.feed()
	r.finish()
}

func TestDeposedLeaderEndsAndItsWorkersMoveOn(t *testing.T) {
	r := newRig(t)
	r.Config.Parallelism, r.Settle = 2, time.Hour // so that no rescale takes a checkpoint
	lead, depose := context.WithCancel(r.Context())
	old := r.Lead(func(context.Context) (context.Context, bool) { return lead, true })
	r.job = old
	workers := []*testcluster.Worker{r.Work(r.Context(), 1), r.Work(r.Context(), 1)}
	r.awaitRunningIn(workers...)
	r.feed()
	r.checkpoint()
	r.feed()
	latest := old.Status().Checkpoints.Latest.ID

	elected := make(chan struct{})
	r.job = r.Lead(func(ctx context.Context) (context.Context, bool) {
		select {
		case <-elected:
			return r.Context(), true
		case <-ctx.Done():
			return nil, false
		}
	})
	depose()
	r.wantError(old.Wait(), "lost its lease")
	equal(r, "its last checkpoint", old.Status().Checkpoints.Latest.ID, latest)
	equal(r, "the standby", r.job.Status().State, execution.Standby)
	close(elected)
	equal(r, "resumed", r.awaitRunningIn(workers...).Resumed, latest)
	r.feed()
	r.finish()
}

// unlocked is storage that two leaders can have at once, as they can an object store.
type unlocked struct{ storage.Storage }

func TestLeaderThatStillBelievesItLeadsCommitsNothing(t *testing.T) {
	r := newRig(t)
	r.Config.CheckpointDir, r.Config.Storage = "", unlocked{storage.Memory()}
	r.start(2)
	r.feed()
	old := r.job

	r.job = r.Lead(nil)
	r.awaitRunningIn(r.Work(r.Context(), 1))
	_, err := old.Checkpoint(r.Context())
	r.wantError(errors.Join(err, old.Wait()), "another instance has taken over")
	equal(r, "commits", len(r.committed), 0)
	r.feed()
	r.finish()
}

func TestWorkerWithAnotherJobIsRefused(t *testing.T) {
	r := newRig(t)
	r.Config.Parameters = map[string]string{"password": "open sesame"}
	r.start(1)
	build, cfg := r.Build, r.Config
	for want, change := range map[string]func(){
		`operator "count"`: func() { r.Build = func(job *weir.Job) { r.output(r.input(job)) } },
		"--backend":        func() { r.Config.Backend = pebble.New() },
		"--checkpoint-dir": func() { r.Config.CheckpointDir = r.TempDir() },
		"--param password": func() { r.Config.Parameters = map[string]string{"password": "open barley"} },
		"pinned settings":  func() { r.Build = func(job *weir.Job) { build(job); job.Pin("zone", "UTC") } },
	} {
		r.Build, r.Config = build, cfg
		change()
		err := r.Work(r.Context(), 1).Wait()
		r.wantError(err, "refuses this worker", want)
		if strings.Contains(err.Error(), "open ") {
			r.Errorf("a secret is in: %v", err)
		}
	}
	equal(r, "the attempt", r.job.Status().Attempts[0].Number, 1)
}

func TestWorkerThatDoesNotShareTheStorageEndsAndTheJobGoesOn(t *testing.T) {
	r := newRig(t)
	r.Config.CheckpointDir, r.Config.Storage = "", storage.Memory()
	workers := r.start(1)
	r.feed()
	r.Config.Storage = storage.Memory() // of the same name
	r.wantError(r.Work(r.Context(), 1).Wait(), "all processes must share that folder")
	r.awaitRunningIn(workers...)
	r.feed()
	r.finish()
}

func TestLeaderThatWaitsForWorkersNoticesItsSuccessor(t *testing.T) {
	r := newRig(t)
	r.Config.CheckpointDir, r.Config.Storage = "", unlocked{storage.Memory()}
	r.job = r.Lead(nil)
	r.await("the lack of workers", func(s execution.Status) bool { return errors.Is(s.Err, execution.ErrNoSlots) })
	r.Lead(nil)
	r.wantError(r.job.Wait(), "another instance has taken over")
}

func TestBrokenLinksAreWaitedOutBeforeTheJobHasRun(t *testing.T) {
	r := newRig(t)
	r.Config.Parallelism, r.Settle = 2, time.Hour
	var mended atomic.Bool
	r.Build = func(job *weir.Job) {
		r.output(weir.Transform(numbered(r.input(job)), "opens", func(s weir.Scope) gate {
			s.OnOpen(func(ctx context.Context) error {
				if !mended.Load() {
					<-ctx.Done()
				}
				return ctx.Err()
			})
			return func(int) error { return nil }
		}))
	}
	workers := []*testcluster.Worker{r.Work(r.Context(), 1), r.Work(r.Context(), 1)}
	for _, w := range workers {
		w.Records.Aim("")
	}
	r.job = r.Lead(nil)
	status := r.await("a third try", func(s execution.Status) bool { return len(s.Attempts) > 0 && s.Attempts[0].Number >= 3 })
	equal(r, "restarts that count", status.Restarts, 1)
	for _, w := range workers {
		w.Records.Aim(w.Addr().String())
	}
	mended.Store(true)
	for _, w := range workers {
		w.Records.Reset() // a try may have been waiting for that
	}
	r.awaitRunningIn(workers...)
	r.feed()
	r.finish()
}

func TestUnalignedJobRescalesUnderBackPressure(t *testing.T) {
	r := newRig(t)
	r.Config.Checkpoints.Alignment = checkpoint.Unaligned
	var fast atomic.Bool
	r.Build = func(job *weir.Job) {
		r.output(gated(numbered(r.input(job)), "slow", func(int) error {
			if !fast.Load() {
				time.Sleep(50 * time.Millisecond) // so the queue would take minutes
			}
			return nil
		}))
	}
	r.workerFaults = fault.LongQueues{}
	first := r.start(1)[0]
	r.limit.Store(1000 * keys)
	testserver.Eventually(r, "a full channel", func() bool { return r.reads.Load() > 5000 })
	second := r.Work(r.Context(), 1)
	r.awaitRunningIn(first, second)
	first.Leave()
	r.must(first.Wait())
	fast.Store(true)
	equal(r, "restarts", r.finish().Restarts, 0)
}

func TestUnalignedJobTakesACheckpointForEveryMove(t *testing.T) {
	r := newRig(t)
	r.Config.Checkpoints.Alignment, r.Config.Checkpoints.Interval = checkpoint.Auto, time.Hour
	first := r.start(1)[0]
	r.feed()
	second := r.Work(r.Context(), 1)
	r.awaitRunningIn(first, second)
	r.feed()
	first.Leave()
	r.must(first.Wait())
	r.finish()
	equal(r, "records read", r.reads.Load(), r.limit.Load())
}

func TestWorkerTakesAJobThatNeedsOneParallelism(t *testing.T) {
	r := newRig(t)
	r.Config.Parallelism = 2
	r.Build = func(job *weir.Job) {
		r.output(gated(r.input(job).Forward(), "pair", func(int) error { return nil }).Parallelism(2))
	}
	r.job = r.Lead(nil)
	r.Config.Parallelism = 0
	r.awaitRunningIn(r.Work(r.Context(), 2))
	r.feed()
	r.finish()
}

func TestWhatCannotRunInAClusterIsRefused(t *testing.T) {
	type call struct{ Reply chan int }
	calls := func(job *weir.Job, r *rig) weir.Stream[call] {
		return weir.Map(r.input(job), func(int) call { return call{} }).Name("calls")
	}
	drop := weir.EachFunc(func(context.Context, call) error { return nil })
	r := newRig(t)
	for _, c := range []struct {
		want  string
		build func(*weir.Job)
	}{
		{"", func(job *weir.Job) { weir.To(calls(job, r), "out", drop) }},
		{`"out": in a cluster its input from "calls" crosses a network`, func(job *weir.Job) { weir.To(calls(job, r).Rebalance(), "out", drop) }},
		// These are chained only as long as there is one slot.
		{"at Reply", func(job *weir.Job) { weir.To(calls(job, r), "out", drop).Parallelism(1) }},
		{`"in": an inbox`, func(job *weir.Job) { weir.To(weir.NewInbox[call](job, "in").Stream(), "out", drop).Parallelism(1) }},
		{"needs a checkpoint folder", r.Build},
	} {
		cfg := weir.Config{Storage: storage.Memory(), Logger: slog.New(slog.DiscardHandler)}
		if strings.Contains(c.want, "folder") {
			cfg.Storage = nil
		}
		job := weir.NewJob("job", cfg)
		c.build(job)
		_, err := job.Plan()
		r.must(err)
		pool, err := remote.Lead(job, remote.LeaderConfig{Config: remote.Config{Bind: "127.0.0.1:0", Timeout: time.Hour}})
		if c.want != "" {
			r.wantError(err, c.want)
			continue
		}
		r.must(err)
		pool.Close(false)
	}
}

func TestSilenceIsTimedByTheJobsClock(t *testing.T) {
	r := newRig(t)
	mock := clock.NewMock()
	r.Config.Clock = mock
	// The system's clock would not reach this timeout before the test gives up.
	r.Timeout = 2 * testserver.Patience
	r.job = r.Lead(nil)
	w := r.Work(r.Context(), 1)
	r.await("the worker's tasks", func(s execution.Status) bool {
		mock.Add(10 * time.Millisecond)
		return len(workersOf(s)) == 1
	})

	w.Control.Cut(true)
	r.await("both ends to give up", func(s execution.Status) bool {
		mock.Add(r.Timeout / 10)
		return !w.Joined() && len(workersOf(s)) == 0
	})
}

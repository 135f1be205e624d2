package faults

import (
	"bytes"
	"context"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/weir/weir"
	"github.com/weir/weir/checkpoint"
	"github.com/weir/weir/execution"
	"github.com/weir/weir/internal/checkpoint/snapshot"
	"github.com/weir/weir/internal/testing/testbackend"
	"github.com/weir/weir/restart"
	"github.com/weir/weir/statebackend/pebble"
)

// Only Pebble numbers its files, so only its names can clash.
func TestAttemptsThatReuseAFileNameDoNotShareTheFile(t *testing.T) {
	simulate(t, func(r *rig) {
		r.use(pebble.New())
		r.on("delete data", fail) // so that the files of both attempts are there
		h := r.startAt(100)
		first := r.checkpoint(h)
		r.crash(h)

		h = r.startAt(110)
		r.on("create checkpoints", nth(1, fail))
		lost, err := h.Checkpoint(r.Context())
		r.wantError(err, errInjected)
		r.crash(h)

		h = r.startAt(120)
		equal(r, "resumed", h.Status().Resumed, first)
		third := r.checkpoint(h)
		r.crash(h)

		clashes := slices.ContainsFunc(r.filesOf(third), func(name string) bool {
			_, local, _ := strings.Cut(name, ".")
			twin := snapshot.DataPath(lost, local)
			return strings.HasSuffix(name, ".sst") && slices.Contains(r.list(snapshot.DataFolder), twin) &&
				!bytes.Equal(r.content(name), r.content(twin))
		})
		equal(r, "both attempts gave one name to different tables", clashes, true)
		r.heal()
		equal(r, "resumed", r.finish().Resumed, third)
		r.wantTidy()
	})
}

func TestCleanUpByAReplacedInstanceSparesSharedFiles(t *testing.T) {
	simulateOn(t, testbackend.OnDisk(), func(r *rig) {
		r.cfg.Checkpoints.Retain = 1
		old := r.startAt(100)
		r.checkpoint(old)
		r.advance(110)
		deleting, release := r.hold("delete data")
		go func() { _, _ = old.Checkpoint(r.Context()) }()
		<-deleting

		// The successor's first checkpoint shares the old tables for certain. Whether
		// its next one does is up to the store's merges.
		r.cfg.Checkpoints.Retain = 2
		h := r.startAt(115)
		latest := r.checkpoint(h)
		release()
		settle()
		shared := r.filesOf(checkpoint.ID{Epoch: latest.Epoch})
		if !slices.ContainsFunc(shared, func(name string) bool { return strings.HasSuffix(name, testbackend.Extension(r.cfg.Backend)) }) {
			r.Errorf("the checkpoint shares no tables: %v", shared)
		}
		r.filesOf(latest)
		r.crash(old)
		r.crash(h)
		equal(r, "resumed", r.finish().Resumed, latest)
	})
}

func TestMetadataWriteWithUnknownOutcomeLosesNothing(t *testing.T) {
	for _, applied := range []bool{true, false} {
		t.Run(fmt.Sprintf("applied=%t", applied), func(t *testing.T) {
			simulate(t, func(r *rig) {
				r.cfg.Checkpoints.Retain = 1
				h := r.startAt(100)
				want := r.checkpoint(h)
				before := r.output()
				r.advance(200)
				if applied {
					r.on("created checkpoints", fail)
				} else {
					r.on("create checkpoints", fail)
				}
				id, err := h.Checkpoint(r.Context())
				r.wantError(err, errInjected)
				r.wantRows(before)
				equal(r, "transactions of the results", r.results.unsettled(), 2)
				r.filesOf(want)
				if applied {
					want = id
					r.filesOf(id)
				}
				r.crash(h)
				r.heal()
				equal(r, "resumed", r.finish().Resumed, want)
				r.wantTidy()
			})
		})
	}
}

func TestLateUploadOfADeadAttemptCompletesNothing(t *testing.T) {
	simulate(t, func(r *rig) {
		h := r.startAt(100)
		first := r.checkpoint(h)
		r.advance(200)
		uploading, release := r.hold("created data")
		answer := make(chan checkpoint.ID)
		go func() {
			id, _ := h.Checkpoint(r.Context())
			answer <- id
		}()
		<-uploading
		settle()
		r.on("map", nth(1, fail))
		r.advance(201)
		release()

		equal(r, "epoch that answers the request", (<-answer).Epoch, first.Epoch+1)
		status := r.complete(h)
		equal(r, "resumed", status.Resumed, first)
		equal(r, "failed checkpoints", status.Checkpoints.Failed, 1)
		r.wantTidy()
	})
}

func TestReplacedInstanceCanNeitherPublishNorDelete(t *testing.T) {
	simulate(t, func(r *rig) {
		r.cfg.Checkpoints.Retain = 1
		old := r.startAt(100)
		first := r.checkpoint(old)
		r.advance(200)
		writing, release := r.hold("create checkpoints")
		go func() { _, _ = old.Checkpoint(r.Context()) }()
		<-writing

		h := r.startAt(200)
		equal(r, "resumed", h.Status().Resumed, first)
		before := r.output()
		release()
		r.wantError(old.Wait(), checkpoint.ErrFenced)
		equal(r, "restarts", old.Status().Restarts, 0)
		r.wantRows(before)

		// The late metadata is there, but its transactions are not.
		r.crash(h)
		equal(r, "resumed", r.finish().Resumed, first)
		r.wantTidy()
	})
}

func TestTimedOutCheckpointsLeaveNoFiles(t *testing.T) {
	simulate(t, func(r *rig) {
		const failures = 100
		r.cfg.Checkpoints.Timeout, r.cfg.Checkpoints.TolerableFailures = time.Second, failures
		h := r.startAt(1)
		var deletes atomic.Int64
		r.on("delete data", func() error {
			if deletes.Add(1)%3 == 0 {
				return errInjected
			}
			return nil
		})
		r.on("create data", func() error {
			time.Sleep(1500 * time.Millisecond)
			return nil
		})
		for i := range failures {
			r.advance(2 * i)
			_, err := h.Checkpoint(r.Context())
			r.wantError(err, checkpoint.ErrTimeout)
		}
		if n := len(r.list(snapshot.DataFolder)); n > 20 || deletes.Load() < failures {
			r.Errorf("%d files are left after %d deletes", n, deletes.Load())
		}
		r.wantRows(nil)
		r.heal()
		settle()
		status := r.complete(h)
		equal(r, "failed checkpoints", status.Checkpoints.Failed, failures)
		equal(r, "restarts", status.Restarts, 0)
		r.wantTidy()
	})
}

func TestLastingStorageFailureShowsInTheStatus(t *testing.T) {
	simulate(t, func(r *rig) {
		r.cfg.Checkpoints.Interval = time.Minute
		r.cfg.Restart = restart.FixedDelay{Attempts: 3, Delay: time.Hour}
		h := r.startAt(100)
		r.on("create data", fail)
		r.on("create epochs", fail)
		time.Sleep(30 * time.Minute)
		equal(r, "failed checkpoints", h.Status().Checkpoints.Failed, 4)
		for restarts := 1; restarts <= 3; restarts++ {
			status := h.Status()
			equal(r, "state", status.State, execution.Restarting)
			equal(r, "restarts", status.Restarts, restarts)
			r.wantError(status.Err, errInjected)
			time.Sleep(time.Hour)
		}
		r.wantError(h.Wait(), errInjected, "gave up after 3 restarts")
	})
}

// slowRecovery is a ledger whose first recovery waits for its context.
type slowRecovery struct {
	*ledger
	tried bool
}

func (s *slowRecovery) Recover(ctx context.Context, start weir.Start, pending []weir.Txn[int]) error {
	if !s.tried {
		s.tried = true
		<-ctx.Done()
		return ctx.Err()
	}
	return s.ledger.Recover(ctx, start, pending)
}

func TestRecoveryThatGetsNoAnswerTimesOut(t *testing.T) {
	simulate(t, func(r *rig) {
		job := weir.NewJob("slow", r.cfg)
		weir.To(weir.Map(weir.From(job, "in", r.in), copyOf), "copies", &slowRecovery{ledger: r.copies})
		h := r.start(job)
		r.must(h.Wait())
		r.wantError(h.Status().Err, context.DeadlineExceeded, "copies")
		equal(r, "rows", len(r.output()), 3*length)
	})
}

func TestIncrementalCheckpointUploadsInProportionToTheChange(t *testing.T) {
	for name, memory := range map[string]int64{"state outgrows the cache": 256 << 10, "state fits the cache": 64 << 20} {
		t.Run(name, func(t *testing.T) {
			simulateOn(t, testbackend.OnDisk(), func(r *rig) {
				const keys, change, rounds = 20_000, 100, 10
				r.cfg.Parallelism, r.cfg.StateMemory = 1, memory
				r.in = newFeed(r.hooks, 1, keys+(rounds+2)*change, 1)
				r.in.limit.Store(keys)
				job := weir.NewJob("wide", r.cfg)
				byID := weir.KeyBy(weir.From(job, "in", r.in), func(e event) int { return e.ID })
				weir.To(weir.ProcessFunc(byID, "keep", func(_ *weir.Context[int, row], v weir.Value[string], e event) error {
					v.Set(fmt.Sprintf("%0100d", e.ID))
					return nil
				}), "results", r.results)
				h := r.start(job)
				settle()
				r.checkpoint(h)

				var uploads []int64
				for i := range rounds {
					r.advance(keys + (i+1)*change)
					r.checkpoint(h)
					uploads = append(uploads, h.Status().Checkpoints.Latest.Uploaded)
				}
				// Now and then a compaction, or the cache's move to the store, costs more.
				size, median := h.Status().Checkpoints.Latest.Size, slices.Sorted(slices.Values(uploads))[rounds/2]
				if size < keys*100 || median > size/10 {
					r.Errorf("changes of 0.5%% to %d bytes of state uploaded %v", size, uploads)
				}
			})
		})
	}
}

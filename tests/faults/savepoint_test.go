package faults

import (
	"errors"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/weir/weir"
	"github.com/weir/weir/execution"
	"github.com/weir/weir/internal/testing/testbackend"
	"github.com/weir/weir/statebackend"
	"github.com/weir/weir/storage"
)

// simulateSavepoints is simulate for a job with a folder for savepoints.
func simulateSavepoints(t *testing.T, test func(*rig)) {
	simulate(t, func(r *rig) {
		r.cfg.SavepointDir = filepath.Join(r.TempDir(), "savepoints")
		test(r)
	})
}

func (r *rig) savepoint(h *weir.Handle) string {
	r.Helper()
	path, err := h.Savepoint(r.Context())
	r.must(err)
	return path
}

// stopAt runs the job up to a position, and stops it with a savepoint.
func (r *rig) stopAt(position int) string {
	r.Helper()
	h := r.startAt(position)
	path, err := h.StopWithSavepoint(r.Context())
	r.must(errors.Join(err, h.Wait()))
	equal(r, "state", h.Status().State, execution.Stopped)
	return path
}

// loseCheckpoints gives the job an empty checkpoint folder.
func (r *rig) loseCheckpoints() {
	r.objects = storage.Memory()
	r.cfg.Storage = hookedStorage{r.objects, r.hooks}
}

// tree returns all that is in a folder, with the contents of files.
func (r *rig) tree(dir string) map[string]string {
	tree := map[string]string{}
	r.must(filepath.WalkDir(dir, func(path string, d fs.DirEntry, err error) error {
		var content []byte
		if err == nil && !d.IsDir() {
			content, err = os.ReadFile(path)
		}
		tree[path] = string(content)
		return err
	}))
	return tree
}

func TestSavepointCommitsOutputAndIsNotNeededAgain(t *testing.T) {
	simulateSavepoints(t, func(r *rig) {
		h := r.startAt(100)
		r.must(os.RemoveAll(r.savepoint(h)))
		equal(r, "rows copied", len(r.copies.visible()), 3*100)
		r.advance(200)
		r.crash(h)
		r.finish()
	})
}

func TestSavepointIsRefusedWithoutAFolder(t *testing.T) {
	simulate(t, func(r *rig) {
		h := r.startAt(100)
		_, err := h.StopWithSavepoint(r.Context())
		r.wantError(err, execution.ErrRefused, "SavepointDir")
		r.complete(h)
	})
}

func TestJobGoesOnIfItsLastSavepointCannotBeWritten(t *testing.T) {
	simulateSavepoints(t, func(r *rig) {
		h := r.startAt(100)
		r.on("open data", nth(2, fail))
		_, err := h.StopWithSavepoint(r.Context())
		r.wantError(err, errInjected)
		equal(r, "entries of the savepoint folder", len(r.entries(r.cfg.SavepointDir)), 0)
		equal(r, "restarts", r.complete(h).Restarts, 0)
	})
}

func TestStopThatFailsWhileCommittingStillNamesItsSavepoint(t *testing.T) {
	for _, from := range []string{"checkpoint", "savepoint"} {
		t.Run(from, func(t *testing.T) {
			simulateSavepoints(t, func(r *rig) {
				h := r.startAt(100)
				r.on("commit", nth(4, fail)) // two sinks have two transactions each
				path, err := h.StopWithSavepoint(r.Context())
				r.wantError(err, errInjected)
				r.wantError(h.Wait(), errInjected)
				equal(r, "has a path", path != "", true)
				if from == "savepoint" {
					r.loseCheckpoints()
					r.cfg.Restore.Path = path
				}
				r.finish()
				equal(r, "commits were left", r.copies.recovered+r.results.recovered > 0, true)
				equal(r, "records read in all runs", r.in.read.Load(), 3*length)
			})
		})
	}
}

type unstoppable struct{ *feed }

func (unstoppable) CheckStop() error { return errors.New("it would miss events") }

func TestSourceCanRefuseAStop(t *testing.T) {
	simulateSavepoints(t, func(r *rig) {
		r.in.limit.Store(100)
		job := weir.NewJob("rig", r.cfg)
		r.build(weir.From(job, "in", unstoppable{r.in}).EventTime(func(e event) time.Time { return e.Time }, disorder))
		h := r.start(job)
		_, err := h.StopWithSavepoint(r.Context())
		r.wantError(err, execution.ErrRefused, "it would miss events")
		_, err = h.Drain(r.Context())
		r.wantError(err, execution.ErrRefused, "it would miss events")
		r.savepoint(h)
		r.complete(h)
	})
}

// before returns the events of all splits up to a position.
func (r *rig) before(position int) (events []event) {
	for _, split := range r.in.splits {
		events = append(events, split[:position]...)
	}
	return events
}

func TestDrainFiresAllWindowsForGood(t *testing.T) {
	simulateSavepoints(t, func(r *rig) {
		h := r.startAt(100)
		r.on("create data", nth(1, fail))
		_, err := h.Drain(r.Context())
		r.must(err)
		equal(r, "state", h.Status().State, execution.Finished)
		r.wantRows(model(r.before(100)))

		r.must(r.startAt(100).Wait())
		_, err = r.run()
		r.wantError(err, nil, "new input")
		r.wantRows(model(r.before(100)))
	})
}

func TestCrashAtEachStepOfADrainFiresNoWindowTwice(t *testing.T) {
	for _, point := range []string{"write", "prepare", "create data", "created checkpoints", "commit", "committed"} {
		t.Run(point, func(t *testing.T) {
			simulateSavepoints(t, func(r *rig) {
				h := r.startAt(100)
				r.on(point, func() error {
					r.dead.Store(true)
					return errCrash
				})
				_, err := h.Drain(r.Context())
				r.wantError(err, errCrash)
				r.crash(h)
				r.heal()
				if _, err := r.startAt(100).Drain(r.Context()); !errors.Is(err, execution.ErrEnded) {
					r.must(err)
				}
				r.wantRows(model(r.before(100)))
			})
		})
	}
}

// A hoarder keeps each event in a subtask's list, and sets a timer for it.
type hoarder struct {
	list  *weir.SubtaskList[event]
	timer weir.Timer
}

func newHoarder(s *weir.Setup[int, row]) hoarder {
	list := weir.NewSubtaskList[event](s, "events")
	return hoarder{list, weir.NewTimer(s, "flush", func(c *weir.Context[int, row]) error {
		for _, e := range list.Items {
			c.Emit(copyOf(e))
		}
		list.Items = nil
		c.Emit(row{Kind: "timer", Key: c.Key()})
		return nil
	})}
}

func (h hoarder) Process(_ *weir.Context[int, row], e event) error {
	h.list.Items = append(h.list.Items, e)
	h.timer.Set(time.UnixMilli(2 * length))
	return nil
}

func TestRescaleMovesTimersListsAndPendingCommits(t *testing.T) {
	simulateOn(t, testbackend.All(), func(r *rig) {
		r.in.limit.Store(0)
		job := weir.NewJob("rig", r.cfg)
		events := r.events(job, "in", r.in)
		r.build(events)
		hoarded := newLedger(r.T, r.hooks)
		weir.To(weir.Process(weir.KeyBy(events, func(e event) int { return e.ID }), "hoard", newHoarder), "hoarded", hoarded)
		h := r.start(job)
		settle()
		perSubtask := len(h.Status().Attempts) / r.cfg.Parallelism
		for i, parallelism := range []int{5, 2, 1, 3} {
			r.advance(80 * (i + 1))
			if i < 2 {
				r.on("commit", nth(2, fail))
			}
			r.must(h.Rescale(r.Context(), parallelism))
			equal(r, "tasks", len(h.Status().Attempts), perSubtask*parallelism)
		}
		r.wantError(h.Rescale(r.Context(), -1), execution.ErrRefused)
		r.complete(h)
		equal(r, "records read", r.in.read.Load(), 3*length)

		var want []row
		for _, e := range r.before(length) {
			want = append(want, copyOf(e), row{Kind: "timer", Key: e.ID})
		}
		r.copies, r.results = hoarded, new(ledger)
		r.wantRows(want)
	})
}

func TestDryRunChangesNothing(t *testing.T) {
	testbackend.Each(t, testbackend.OnDisk(), func(t *testing.T, backend statebackend.Backend) {
		simulateSavepoints(t, func(r *rig) {
			r.use(backend)
			dir := r.TempDir()
			r.cfg.Storage, r.cfg.CheckpointDir, r.cfg.ScratchDir = nil, filepath.Join(dir, "state"), ""
			path := r.stopAt(100)
			r.stopAt(200)
			before, starts := r.tree(dir), len(r.copies.starts)
			for _, restore := range []weir.Restore{{}, {Path: path, Rewind: true}} {
				r.cfg.Restore = restore
				report, err := r.job().DryRun(r.Context())
				r.must(err)
				equal(r, "rewinds", report.Rewinds, restore.Rewind)
				equal(r, "counts are kept", slices.ContainsFunc(report.States, func(s weir.RestoredState) bool { return s.Operator == "count" && s.Fate == weir.StateKept }), true)
			}
			r.cfg.CheckpointDir = filepath.Join(dir, "new")
			_, err := r.job().DryRun(r.Context())
			r.must(err)
			equal(r, "the folder is as it was", maps.Equal(r.tree(dir), before), true)
			equal(r, "starts that the sink saw", len(r.copies.starts), starts)
		})
	})
}

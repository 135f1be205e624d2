package faults

import (
	"maps"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/testing/testbackend"
	"github.com/weir/weir/statebackend"
)

// fork returns a rig with the same input and the output so far, but no checkpoints.
func (r *rig) fork(path string) *rig {
	f := newRig(r.T)
	f.copies.rows, f.results.rows, f.cfg.Restore.Path = r.copies.visible(), r.results.visible(), path
	f.copies.committed, f.results.committed = slices.Clone(r.copies.committed), slices.Clone(r.results.committed)
	return f
}

func TestJobsNeitherChangeNorNeedWhatTheyStartedFrom(t *testing.T) {
	testbackend.Each(t, testbackend.OnDisk(), func(t *testing.T, backend statebackend.Backend) {
		for _, from := range []string{"savepoint", "checkpoint"} {
			t.Run(from, func(t *testing.T) {
				simulateSavepoints(t, func(r *rig) {
					r.use(backend)
					r.cfg.Storage, r.cfg.CheckpointDir = nil, r.TempDir()
					path := r.stopAt(100)
					if from == "checkpoint" {
						path = r.cfg.CheckpointDir
					}
					before, forks := r.tree(path), []*rig{r.fork(path), r.fork(path)}
					for _, f := range forks {
						f.use(backend)
						h := f.startAt(100)
						for i := range 5 {
							f.advance(110 + 10*i)
							f.checkpoint(h)
						}
						f.crash(h)
					}
					equal(r, "it is as it was", maps.Equal(r.tree(path), before), true)
					r.must(os.RemoveAll(path))
					for _, f := range forks {
						f.finish()
					}
				})
			})
		}
	})
}

func TestSameRestoreSettingsAreSafeAfterEveryCrash(t *testing.T) {
	testbackend.Each(t, testbackend.OnDisk(), func(t *testing.T, backend statebackend.Backend) {
		simulateSavepoints(t, func(r *rig) {
			path := r.stopAt(100)
			move := func() {
				r.cfg.Restore.Path = filepath.Join(r.TempDir(), "moved")
				r.must(os.Rename(path, r.cfg.Restore.Path))
				path = r.cfg.Restore.Path
			}
			move()
			r.loseCheckpoints()
			r.use(backend)
			r.cfg.Parallelism, r.cfg.MaxParallelism = 5, 37

			r.on("create checkpoints", func() error {
				r.dead.Store(true)
				return errCrash
			})
			r.crash(r.startAt(150)) // while copying the savepoint
			r.heal()
			r.crash(r.startAt(150)) // before a checkpoint of its own
			h := r.startAt(200)
			r.checkpoint(h)
			r.crash(h)
			r.must(r.startAt(250).Stop())
			move()
			r.must(r.startAt(300).Stop())
			r.must(os.Remove(filepath.Join(path, "metadata")))
			r.finish()
			equal(r, "records read in all runs", r.in.read.Load(), 3*(length+50))
		})
	})
}

func TestRunningJobNeverLooksAtItsSavepointAgain(t *testing.T) {
	simulateSavepoints(t, func(r *rig) {
		r.cfg.Restore.Path = r.stopAt(100)
		h := r.startAt(200)
		r.must(os.WriteFile(filepath.Join(r.cfg.Restore.Path, "metadata"), []byte("overwritten"), 0o600))
		r.on("process", nth(1, fail))
		equal(r, "restarts", r.complete(h).Restarts, 1)
	})
}

func TestOwnCheckpointThatWasRestoredFromOutlastsRetention(t *testing.T) {
	simulate(t, func(r *rig) {
		h := r.startAt(100)
		id := r.checkpoint(h)
		r.crash(h)
		r.cfg.Restore.Path = r.pathOf(id)
		h = r.startAt(200)
		for range 5 {
			r.checkpoint(h)
		}
		r.crash(h)
		equal(r, "it has files", len(r.filesOf(id)) > 0, true)
		r.finish()
	})
}

func TestSavepointIsRefusedInAnUnrelatedFolder(t *testing.T) {
	simulateSavepoints(t, func(r *rig) {
		other := newRig(r.T)
		other.must(other.startAt(50).Stop())
		other.cfg.Restore.Path = r.stopAt(100)
		_, err := other.run()
		r.wantError(err, nil, "does not descend", "--rewind")
		other.cfg.Restore.Path += "-mistyped"
		_, err = other.run()
		r.wantError(err, os.ErrNotExist, "-mistyped")
		other.cfg.Restore.Path = ""
		other.finish()
	})
}

func TestRewindToASavepointCommitsAllNewOutputOnce(t *testing.T) {
	simulateSavepoints(t, func(r *rig) {
		path := r.stopAt(100)
		copies, results := r.copies.visible(), r.results.visible()
		r.cfg.Restore.Path = path
		r.stopAt(200)
		r.stopAt(250)
		equal(r, "rows copied without a rewind", len(r.copies.visible()), 3*250)

		r.copies.rows, r.results.rows = copies, results // leaves out what is to be repeated
		r.cfg.Restore = weir.Restore{Path: path, Rewind: true}
		r.stopAt(300)
		r.finish()
		old, now := r.copies.starts[0], r.copies.starts[len(r.copies.starts)-1]
		equal(r, "it is a new lineage, which knows the old", now.Lineage != old.Lineage && slices.Contains(now.Ancestors, old.Lineage), true)
	})
}

func TestFreshStartIntoAnOldDestinationReusesNoTransaction(t *testing.T) {
	simulate(t, func(r *rig) {
		r.finish()
		r.loseCheckpoints()
		for _, l := range []*ledger{r.copies, r.results} {
			l.rows, l.starts = nil, nil // it still knows each committed id
		}
		r.finish()
	})
}

package postgres_test

import (
	"os"
	"testing"

	"github.com/weir/weir/restart"
)

const (
	takenOver  = "has taken it over"
	hasWritten = "has written to it"
)

func TestTwoJobsFromOneSavepoint(t *testing.T) {
	t.Parallel()
	for name, test := range map[string]func(original, first, second *feeder){
		"one after the other": func(original, first, second *feeder) {
			first.start().commit(2).stop()
			wantPermanent(first, second.tryStart(), hasWritten, "--rewind")
			wantPermanent(first, original.tryStart(), hasWritten)
			first.start().stop()
		},
		"side by side": func(_, first, second *feeder) {
			first.start()
			second.start().commit(2)
			wantPermanent(first, first.tryCommit(2), takenOver)
			wantPermanent(first, first.tryStart(), hasWritten)
		},
		"the first comes back before the second has written": func(_, first, second *feeder) {
			first.start()
			second.start()
			wantPermanent(first, first.tryCommit(2), takenOver)
			first.start()
			wantPermanent(first, second.tryCommit(2), takenOver)
			wantPermanent(first, second.tryStart(), hasWritten)
		},
		"the original goes on after a trial": func(original, first, second *feeder) {
			first.start().stop()
			original.start().commit(2).stop()
			wantPermanent(first, first.tryStart(), hasWritten)
			wantPermanent(first, second.tryStart(), "would repeat")
		},
		"the original still runs": func(original, first, _ *feeder) {
			original.start()
			first.start().commit(2)
			wantPermanent(first, original.tryCommit(2), takenOver)
		},
		"into two tables": func(_, first, second *feeder) {
			second.table = "others"
			first.start()
			second.start().commit(2)
			first.commit(2)
			first.want("SELECT id FROM others", "(2)")
		},
		"with a rewind": func(_, first, second *feeder) {
			first.start().commit(2)
			second.cfg.Restore.Rewind = true
			second.start()
			wantPermanent(first, first.tryCommit(3), takenOver)
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			d := newDB(t, items+"CREATE TABLE others (LIKE items)")
			original := d.feeder().start().commit(1)
			savepoint := original.stop()
			first, second := original.from(savepoint), original.from(savepoint)
			second.name = "copy"
			test(original, first, second)
			d.wantIDs("1-2")
		})
	}
}

func TestRacingRestoresHaveOneWriter(t *testing.T) {
	t.Parallel()
	d := newDB(t, items)
	original := d.feeder().start()
	savepoint := original.stop()
	rivals := []*feeder{original.from(savepoint), original.from(savepoint), original.from(savepoint)}
	results := make(chan error)
	for _, f := range rivals {
		go func() {
			err := f.tryStart()
			if err == nil {
				_, err = f.inbox.Push(t.Context(), item{ID: 1})
			}
			if err == nil {
				err = f.end()
			}
			results <- err
		}()
	}
	for range rivals {
		if err := <-results; err != nil && !restart.IsPermanent(err) {
			t.Error(err)
		}
	}
	d.wantIDs("1")
}

func TestTwoJobsFromCopiesOfOneFolder(t *testing.T) {
	t.Parallel()
	d := newDB(t, items)
	original, twin := d.feeder().start().commit(1), d.feeder()
	original.stop()
	d.ok(os.CopyFS(twin.cfg.CheckpointDir, os.DirFS(original.cfg.CheckpointDir)))
	twin.start().stop() // which puts it in a later epoch
	twin.start()
	original.start().commit(2)
	wantPermanent(t, twin.tryCommit(2), "a copy of the checkpoint folder")
	d.wantIDs("1-2")
}

package output

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/weir/weir/connector/file/internal/format"
	"github.com/weir/weir/internal/testing/testutil"
	"github.com/weir/weir/restart"
)

// sweep deletes what a careless clean-up would take for leftovers, anywhere in the folder.
func sweep(t *testing.T, dir string) {
	t.Helper()
	must(t, filepath.WalkDir(dir, func(path string, e fs.DirEntry, err error) error {
		if err == nil && strings.HasPrefix(e.Name(), ".part-") {
			err = os.Remove(path)
		}
		return err
	}))
}

// The commit may crash at that step too, and a consumer takes what is visible.
func TestFilesThatVanishAtAnyStepOfACommitArePublishedOrMissed(t *testing.T) {
	t.Parallel()
	for _, crash := range []error{nil, errors.New("crash")} {
		for at, reached := 1, true; reached; at++ {
			dir := t.TempDir()
			j := newJob(dir, "x")
			j.rolling.MaxBytes = 1
			must(t, j.restart())
			must(t, j.checkpoint(false, "a", "b"))
			steps := 0
			j.folder.beforeChange = func() error {
				steps++
				if steps != at {
					return nil
				}
				sweep(t, dir)
				return crash
			}
			_ = j.folder.Commit(j.pending) // the next start has to tell, whatever this says
			reached, j.folder.beforeChange = steps >= at, nil
			got := consume(t, dir)
			err := j.restart()
			got = append(got, consume(t, dir)...)
			if strings.Join(got, "") != "a\nb\n" && (!restart.IsPermanent(err) || !strings.Contains(err.Error(), "is gone")) {
				t.Errorf("step %d, crash %v: published %q, and the next start says %v", at, crash, got, err)
			}
		}
	}
}

func TestRecoveryOfOneSubtaskVouchesForNoOther(t *testing.T) {
	t.Parallel()
	j := started(t, t.TempDir(), "x")
	other := NewWriter(j.folder, j.start, 1, j.rolling, format.LinesEncoding())
	must(t, other.Write("b"))
	prepared, _, err := other.Prepare(false)
	must(t, errors.Join(err, j.checkpoint(false, "a")))

	j.start.Epoch++
	must(t, j.folder.Recover(j.start, []int{0}, j.pending))
	sweep(t, j.folder.Dir)
	j.pending = append(j.pending, Txn{Lineage: "x", Checkpoint: j.start.Resumed, Prepared: prepared})
	if err := j.folder.Commit(j.pending); !restart.IsPermanent(err) {
		t.Errorf("the commit says %v", err)
	}
	expectRefusal(t, j, "is gone")
}

func TestFileThatVanishesBeforeItsCheckpointIsWrittenAgain(t *testing.T) {
	t.Parallel()
	j := started(t, t.TempDir(), "x")
	must(t, j.writer.Write("a"))
	sweep(t, j.folder.Dir)
	if err := j.checkpoint(false); err == nil || restart.IsPermanent(err) {
		t.Fatalf("got %v, want an error that restarts the job", err)
	}
	must(t, j.restart())
	must(t, j.commit("a"))
	expectOutput(t, j.folder.Dir, "a\n")
}

func TestRestoreIntoAnotherFolderLeavesNothingBehind(t *testing.T) {
	t.Parallel()
	for _, age := range []time.Duration{0, time.Hour} {
		old := newJob(t.TempDir(), "x")
		old.rolling.Age = age
		must(t, old.restart())
		must(t, old.checkpoint(false, "a"))
		fork := *old
		fork.folder.Dir, fork.start.Lineage, fork.start.Ancestors = t.TempDir(), "y", []string{"x"}
		expectRefusal(t, &fork, "has not been published in "+old.folder.Dir)

		must(t, old.restart())
		expectOutput(t, old.folder.Dir, "a\n")
		must(t, fork.restart())
	}
}

func TestRestoreIntoAnotherFolderLeavesNoSpoolBehind(t *testing.T) {
	onEachMedium(t, func(t *testing.T, newLake func(*testing.T) *lake) {
		for _, publish := range []func(*lake) error{
			func(l *lake) error { return l.restart(1) },
			func(l *lake) error { return errors.Join(l.checkpoint(true), l.folder.Commit(l.pending)) },
		} {
			old := newLake(t)
			must(t, old.restart(1))
			old.commit("1a")
			fork := &lake{t: t, start: old.start, pending: old.pending}
			fork.start.Lineage = "y"
			fork.start.Ancestors = []string{"x"}
			fork.folder = testutil.Must(Open(old.folder.ctx, t.TempDir(), nil))
			testutil.ErrorContains(t, fork.restart(0), "has not been published in "+old.folder.Dir)

			must(t, publish(old))
			testutil.Equal(t, old.consume(), [][]string{{"1a"}})
			must(t, fork.restart(0))
		}
	})
}

func TestLedgerOfVersion1Opens(t *testing.T) {
	t.Parallel()
	const stored = `{"version":1,"job":"job","sink":"sink","lineage":"x","epoch":1,` +
		`"progress":{"x":{"committed":{"Epoch":1,"Seq":1},"recovered":{"Epoch":0,"Seq":0}}}}`
	j := started(t, t.TempDir(), "x")
	must(t, j.commit("a"))
	taken := *j
	must(t, j.checkpoint(false, "b"))
	must(t, os.WriteFile(j.folder.medium().ledgerPath(), []byte(stored), 0o666))
	expectOutput(t, j.folder.Dir, "a\n")

	// The first checkpoint's file counts as published, but the second one's would be missed.
	l, err := j.folder.loadLedger()
	must(t, err)
	if !l.accountsFor(latestParts(taken.pending)[0]) || l.accountsFor(latestParts(j.pending)[0]) {
		t.Errorf("the ledger is read as %+v", l)
	}
	must(t, j.restart())
	expectOutput(t, j.folder.Dir, "b\n")
	expectRefusal(t, &taken, "resumes the older 1-1")
}

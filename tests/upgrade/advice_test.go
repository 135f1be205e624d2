package upgrade

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/weir/weir"
	"github.com/weir/weir/codec"
	"github.com/weir/weir/savepoint"
)

func TestDryRunSaysWhichStatesAreRefused(t *testing.T) {
	r := newRig(t)
	r.stopAt(orders.build, half)
	for want, p := range map[string]program{
		"keep/value refused": version[int, priced]{}.build,
		"keep/ refused":      version[string, string]{}.build,
	} {
		report, err := r.job(p, all).DryRun(r.Context())
		r.wantError(err, `operator "keep"`)
		r.wantParts(describe(report), want, "in/positions kept")
		for _, s := range report.States {
			if s.Operator == "keep" && s.Fate == weir.StateEmpty {
				t.Errorf("state %q is said to start empty", s.State)
			}
		}
	}
}

func TestDryRunListsUnusedMigrations(t *testing.T) {
	r := newRig(t)
	r.stopAt(orders.build, half)
	p := remarks(append(migration(named), migration(toRemark)...)).build
	const unused = `operator "keep": the migration from upgrade.order to upgrade.remark is not used`
	r.wantReport(p, `operator "keep": the migration from int to string is not used`)
	if report := r.report(p); strings.Contains(report, unused) {
		t.Fatalf("a migration that runs is listed:\n%s", report)
	}
	r.stopAt(p, half)
	r.wantReport(p, unused)
}

func TestUpgradesThatCouldHaveNoEffectAreMistakes(t *testing.T) {
	type cents int
	type hidden struct{ f func() }
	stateless := func(in weir.Stream[int]) weir.Stream[string] { return weir.Map(in, named) }
	migrating := func(m []codec.Migration) program { return version[int, int]{migrations: m}.build }
	for want, p := range map[string]program{
		`operator "map": it has no state to migrate`: func(in weir.Stream[int]) weir.Stream[string] {
			return stateless(in).Migrate(migration(named)...)
		},
		`operator "map": it gives a former name to state "new"`: func(in weir.Stream[int]) weir.Stream[string] {
			return stateless(in).StateFormerly("new", "old")
		},
		`needs a former name for state "old"`: func(in weir.Stream[int]) weir.Stream[string] {
			return stateless(in).StateFormerly("old")
		},
		`cannot both have been named "old"`: func(in weir.Stream[int]) weir.Stream[string] {
			return stateless(in.StateFormerly("a", "old").StateFormerly("positions", "old"))
		},
		"both are stored as int":          migrating(migration(func(i int) cents { return cents(100 * i) })),
		"upgrade.hidden cannot be stored": migrating(migration(func(h hidden) bool { return h.f == nil })),
		"must come from codec.Migrate":    migrating([]codec.Migration{{}}),
	} {
		r := newRig(t)
		_, err := r.job(p, all).Plan()
		r.wantError(err, want)
	}
}

func TestFolderOfSavepointsIsRefusedWithItsNewest(t *testing.T) {
	r, p := newRig(t), sums(time.Second, all)
	first := r.stopAt(p, half)
	// The newest is not the last by name, and one that is unfinished does not count.
	newest := filepath.Join(r.cfg.SavepointDir, "a")
	r.must(os.Rename(r.save(savepoint.Edit(r.open(first)), func(*savepoint.Editor) {}), newest))
	r.must(os.Mkdir(filepath.Join(r.cfg.SavepointDir, "savepoint-unfinished"), 0o777))
	checkpoints := filepath.Join(r.cfg.CheckpointDir, "checkpoints")

	r.restore(r.cfg.SavepointDir)
	r.wantRefusal(p, "is a folder of savepoints", "the newest in it is "+newest)
	r.restore(checkpoints)
	r.wantRefusal(p, "is a folder of checkpoints", "the newest in it is "+checkpoints)
}

func TestDryRunSaysWhyItStartsElsewhere(t *testing.T) {
	r, p := newRig(t), sums(time.Second, all)
	path := r.stopAt(p, half)
	descends := "not from " + path + ": the checkpoint folder has newer checkpoints"
	r.cfg.Restore.Path = path
	r.wantReport(p, "has the same state as "+path)

	r.cfg.Restore.Path = ""
	r.stopAt(p, half+1)
	r.cfg.Restore.Path = path
	r.wantReport(p, descends)
	r.stopAt(p, half+2)
	r.wantReport(p, descends)

	r.cfg.Restore.Rewind = true
	if report := r.report(p); strings.Contains(report, "not from") {
		t.Fatalf("the job would rewind, but the report is:\n%s", report)
	}
	r.stopAt(p, half+3)
	r.wantReport(p, "has gone back to it already")
}

func TestRefusalSaysFirstThatTheStateIsAnotherJobs(t *testing.T) {
	theirs, ours, p := newRig(t), newRig(t), sums(time.Second, all)
	theirs.name = "theirs"
	theirPath, ourPath := theirs.stopAt(plain.build, half), ours.stopAt(p, half)
	theirDir, ourDir := theirs.cfg.CheckpointDir, ours.cfg.CheckpointDir
	for _, c := range []struct{ path, dir, blamed, reason string }{
		{theirPath, t.TempDir(), theirPath, "no longer in the job"},
		{"", theirDir, theirDir, "no longer in the job"},
		{theirPath, ourDir, theirPath, "does not descend"},
		{ourPath, theirDir, theirDir, "does not descend"},
	} {
		ours.cfg.Restore.Path, ours.cfg.CheckpointDir = c.path, c.dir
		ours.wantRefusal(p, c.reason)
		_, err := ours.job(p, all).DryRun(t.Context())
		first, _, _ := strings.Cut(err.Error(), "\n")
		if !strings.HasPrefix(first, c.blamed) || !strings.HasSuffix(first, `belongs to job "theirs", not "upgrade"`) {
			t.Errorf("from %q into %s, got: %v", c.path, c.dir, err)
		}
	}
	// The name alone is no reason to refuse.
	theirs.name = "renamed"
	theirs.wantExact(plain.build)
}

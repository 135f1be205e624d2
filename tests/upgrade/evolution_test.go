package upgrade

import (
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/weir/weir"
	"github.com/weir/weir/codec"
	"github.com/weir/weir/savepoint"
)

type order struct {
	ID    int32
	Note  string
	Cents int64
}

var orders = version[int, order]{key: same, value: func(i int) order { return order{int32(i), "note", int64(-i)} }}

type money struct {
	Cents    int64
	Currency string
}

type priced struct {
	ID    int32
	Note  string
	Cents money
}

// A remark is an order with one field renamed.
type remark struct {
	ID     int64
	Remark string
	Cents  int64
}

func toRemark(o order) remark { return remark{int64(o.ID), o.Note, o.Cents} }

func remarks(migrations []codec.Migration) version[int, remark] {
	return version[int, remark]{key: same, value: func(i int) remark { return toRemark(orders.value(i)) }, migrations: migrations}
}

func named(i int) string { return fmt.Sprint("k", i) }

func migration[Old, New any](f func(Old) New) []codec.Migration {
	return []codec.Migration{codec.Migrate(func(v Old) (New, error) { return f(v), nil })}
}

// report returns what a dry run says, a state or a note to a line.
func (r *rig) report(p program) string {
	r.Helper()
	report, err := r.job(p, all).DryRun(r.Context())
	r.must(err)
	return describe(report)
}

func describe(report weir.RestoreReport) string {
	var b strings.Builder
	for _, s := range report.States {
		fmt.Fprintf(&b, "%s/%s %s: %s\n", s.Operator, s.State, s.Fate, strings.Join(s.Details, "; "))
	}
	return b.String() + strings.Join(report.Notes, "\n")
}

func (r *rig) wantReport(p program, parts ...string) {
	r.Helper()
	r.wantParts(r.report(p), parts...)
}

func (r *rig) wantParts(report string, parts ...string) {
	r.Helper()
	for _, part := range parts {
		if !strings.Contains(report, part) {
			r.Fatalf("the report lacks %q:\n%s", part, report)
		}
	}
}

func TestEveryKindOfStateEvolves(t *testing.T) {
	type reshaped struct {
		Cents int64
		ID    int64
	}
	reshapes := version[int, reshaped]{key: same, value: func(i int) reshaped { return reshaped{int64(-i), int64(i)} }}
	hundredfold := func(i int32) int { return 100 * int(i) }
	narrow := func(i int) int32 { return int32(i) }
	euros := func(cents int64) money { return money{cents, "EUR"} }
	for _, c := range []struct {
		name     string
		from, to program
		report   []string
	}{
		{"fields removed, moved and widened", orders.build, reshapes.build,
			[]string{"keep/value migrated: Note: dropped", "local/items migrated", "keep/timer kept"}},
		{"a field added", reshapes.build,
			version[int, remark]{key: same, value: func(i int) remark { return remark{int64(i), "", int64(-i)} }}.build,
			[]string{"keep/value migrated: Remark: added"}},
		{"a field renamed and migrated", orders.build, remarks(migration(toRemark)).build,
			[]string{"keep/value migrated: upgrade.order is migrated to upgrade.remark"}},
		{"keys and values widened and migrated", version[int32, int32]{key: narrow, value: narrow}.build,
			version[int, int]{key: func(i int) int { return 100 * i }, value: func(i int) int { return 100 * i }, migrations: migration(hundredfold)}.build,
			[]string{"keep/map migrated: key int32 is migrated to int; map key int32 is migrated to int; int32 is migrated to int"}},
		{"keys and values widened", version[int32, int32]{key: narrow, value: narrow}.build, plain.build,
			[]string{"keep/map kept"}},
		{"renamed", plain.build, version[int, int]{key: same, value: same, suffix: " 2"}.build,
			[]string{`keep 2/list 2 kept: the operator was named "keep"; it was named "list"`}},
		{"a field migrated", orders.build,
			version[int, priced]{key: same, value: func(i int) priced { return priced{int32(i), "note", euros(int64(-i))} }, migrations: migration(euros)}.build,
			[]string{"keep/map migrated: Cents: int64 is migrated to upgrade.money"}},
		{"keys and values migrated and renamed", plain.build,
			version[string, string]{key: named, value: named, suffix: " 2", migrations: migration(named)}.build,
			[]string{"key int is migrated to string; map key int is migrated to string; int is migrated to string"}},
	} {
		t.Run(c.name, func(t *testing.T) {
			want := newRig(t).drain(c.to)
			onEachBackend(t, func(r *rig) {
				r.stopAt(c.from, half)
				r.cfg.Parallelism = 3
				r.wantReport(c.to, c.report...)
				r.stopAt(c.to, half+10)
				if report := r.report(c.to); strings.Contains(report, "migrated") {
					r.Fatalf("the next start would migrate again:\n%s", report)
				}
				r.wantLines(r.drain(c.to), want)
			})
		})
	}
}

func TestOtherChangesAreRefusedBeforeARecordIsRead(t *testing.T) {
	onEachBackend(t, func(r *rig) {
		r.stopAt(orders.build, half)
		r.wantRefusal(version[int, priced]{key: same}.build,
			`operator "keep": state "value"`, `state "list"`, `state "map"`, `state "rules"`, `operator "local": state "items"`,
			`operator "sliding"`, `operator "sessions"`, `operator "buffered"`, "Cents: stored as int64", "struct{Cents int64; Currency string}")

		byName := version[string, string]{key: named, value: named}
		r.wantRefusal(byName.build, `operator "keep": key`, "int64", "string")
		r.wantExact(orders.build)
	})
}

func TestRenamedFieldIsDroppedOnlyIfAllowed(t *testing.T) {
	onEachBackend(t, func(r *rig) {
		path, renamed := r.stopAt(orders.build, half), remarks(nil).build
		r.wantRefusal(renamed, `operator "keep": state "value": upgrade.remark`, `state "list"`, `state "map"`, `state "rules"`, `operator "local"`,
			`operator "sliding"`, `operator "sessions"`, `operator "buffered"`, "lost field Note and gained Remark", "Migrate", "--allow-non-restored-state")
		values := savepoint.State[int, remark]{Operator: "keep", Name: "value"}
		r.wantError(values.Read(r.Context(), r.open(path), func(int, remark) error { return nil }), "lost field Note and gained Remark")

		r.cfg.Restore.AllowNonRestoredState = true
		r.wantReport(renamed, "keep/value migrated: Remark: added; Note: dropped")
		r.wantParts(strings.Join(r.drain(renamed), "\n"), "value 1 {ID:1 Remark: Cents:-1}")
	})
}

func keyedBy[K comparable](key func(int) K) program {
	return func(in weir.Stream[int]) weir.Stream[string] {
		return weir.ProcessFunc(weir.KeyBy(in, key), "keep", func(_ *weir.Context[K, string], last weir.Value[int], i int) error {
			last.Set(i)
			return nil
		})
	}
}

func TestRenamedFieldOfAKeyIsRefused(t *testing.T) {
	type old struct{ A, B int }
	type now struct{ A, C int }
	r := newRig(t)
	r.stopAt(keyedBy(func(i int) old { return old{i, i} }), half)
	r.wantRefusal(keyedBy(func(i int) now { return now{i, i} }), `operator "keep": key: upgrade.now`, "lost field B and gained C")
}

func TestMigrationThatFailsOrMergesKeysIsRefused(t *testing.T) {
	onEachBackend(t, func(r *rig) {
		r.stopAt(plain.build, half)
		failing := []codec.Migration{codec.Migrate(func(int) (string, error) { return "", errors.New("no such customer") })}
		r.wantRefusal(version[string, string]{migrations: failing}.build, `operator "keep"`, "no such customer")
		// The second pair are keys of one map, and the last only of the broadcast map.
		for _, pair := range [][2]int{{1, 2}, {4, 7}, {50, 100}} {
			merged := func(i int) string {
				if i == pair[1] {
					i = pair[0]
				}
				return named(i)
			}
			r.wantRefusal(version[string, string]{migrations: migration(merged)}.build, `operator "keep"`, "two keys have become one")
		}
	})
}

// sums adds up the numbers below end, by window.
func sums(size time.Duration, end int) program {
	return func(in weir.Stream[int]) weir.Stream[string] {
		windows := weir.KeyBy(weir.Filter(in, func(i int) bool { return i < end }), same).Tumbling(size)
		return weir.Map(weir.Reduce(windows, "sum", func(a, b int) int { return a + b }), func(r weir.Result[int, int]) string { return fmt.Sprint(r.Key, r.Value) })
	}
}

func TestWindowSettingsMayChangeOnlyWhileNoWindowIsOpen(t *testing.T) {
	onEachBackend(t, func(r *rig) {
		before, after := sums(200*time.Millisecond, half), sums(time.Second, half)
		r.stopAt(before, half)
		r.wantRefusal(after, `operator "sum"`, "windows of 200ms", "windows of 1s")
		r.stopAt(before, 250)
		r.wantExact(after)
	})
}

func TestStateWithoutAnOwnerIsDroppedOnlyIfAllowed(t *testing.T) {
	counts := func(state string) program {
		return func(in weir.Stream[int]) weir.Stream[string] {
			return weir.Process(weir.KeyBy(in, func(int) int { return 0 }), "keep", func(s *weir.Setup[int, string]) tally {
				return tally{weir.NewValue[int](s, "stays"), weir.NewValue[int](s, state, weir.TTL(time.Hour))}
			})
		}
	}
	onEachBackend(t, func(r *rig) {
		r.stopAt(func(in weir.Stream[int]) weir.Stream[string] {
			return counts("old")(in).Union(sums(time.Hour, all)(in))
		}, half)
		r.wantRefusal(counts("new"), `operator "sum" has state`, `operator "keep": state "old"`, "--allow-non-restored-state")
		r.cfg.Restore.AllowNonRestoredState = true
		r.wantReport(counts("new"), "sum/ dropped", "keep/old dropped", "keep/new empty", "keep/stays kept")
		r.wantLines(r.drain(counts("new")), []string{"300 150"})
	})
}

// A tally counts records twice, and writes both counts at the last.
type tally [2]weir.Value[int]

func (t tally) Process(c *weir.Context[int, string], i int) error {
	for _, n := range t {
		n.Set(n.Get() + 1)
	}
	if i == all-1 {
		c.Emit(fmt.Sprint(t[0].Get(), t[1].Get()))
	}
	return nil
}

func TestStateStaysWhenStatelessOperatorsAndChainsChange(t *testing.T) {
	r := newRig(t)
	r.cfg.DisableChaining, r.cfg.MaxParallelism = true, 7
	r.restore(r.stopAt(plain.build, half))
	r.cfg.DisableChaining, r.cfg.MaxParallelism = false, 1000
	r.wantExact(func(in weir.Stream[int]) weir.Stream[string] {
		in = weir.Filter(weir.Map(in, same).Parallelism(1), func(int) bool { return true }).Parallelism(1)
		return weir.Map(plain.build(in), strings.Clone)
	})
}

func TestLastCheckpointBeforeAMigrationCanBeGoneBackTo(t *testing.T) {
	onEachBackend(t, func(r *rig) {
		r.cfg.Checkpoints.Retain = 1
		r.stopAt(plain.build, half)
		before, err := r.job(plain.build, all).DryRun(r.Context())
		r.must(err)
		for i := range 3 {
			r.stopAt(version[string, string]{key: named, value: named, migrations: migration(named)}.build, half+i)
		}
		if kept, _ := filepath.Glob(filepath.Join(r.cfg.CheckpointDir, "checkpoints", "*")); len(kept) != 2 || !slices.Contains(kept, before.From) {
			r.Fatalf("the checkpoints are %q, want %s and the newest", kept, before.From)
		}
		r.cfg.Restore = weir.Restore{Path: before.From, Rewind: true}
		r.wantExact(plain.build)
	})
}

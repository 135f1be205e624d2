package upgrade

import (
	"bytes"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/weir/weir"
	"github.com/weir/weir/savepoint"
)

// awkward has what JSON has no exact word for.
type awkward struct {
	Big    uint64
	Small  int64
	NaN    float64
	Zoned  time.Time
	Sealed sealed
	None   []byte
}

var awkwards = version[string, awkward]{
	key: func(i int) string { return "\xff\x00" + named(i) },
	value: func(i int) awkward {
		zoned := time.Unix(int64(i), 1).In(time.FixedZone("NPT", 20700))
		return awkward{math.MaxUint64 - uint64(i), math.MinInt64 + int64(i), math.NaN(), zoned, sealed{"\xfe" + named(i)}, nil}
	},
}

func (r *rig) open(path string) *savepoint.Savepoint {
	r.Helper()
	s, err := savepoint.Open(r.Context(), path)
	r.must(err)
	return s
}

func (r *rig) dump(path string, f savepoint.Filter) []string {
	r.Helper()
	var out bytes.Buffer
	r.must(r.open(path).Dump(r.Context(), &out, f))
	return slices.Sorted(strings.Lines(out.String()))
}

// save makes the changes, and returns the new savepoint.
func (r *rig) save(e *savepoint.Editor, change func(*savepoint.Editor)) string {
	r.Helper()
	defer func() { r.must(e.Close()) }()
	change(e)
	path := filepath.Join(r.TempDir(), "edited")
	r.must(e.Save(r.Context(), path))
	return path
}

func (r *rig) load(e *savepoint.Editor, lines ...string) {
	r.Helper()
	_, err := e.Load(r.Context(), strings.NewReader(strings.Join(lines, "\n")))
	r.must(err)
}

func (r *rig) diff(a, b string) (lines []string) {
	r.Helper()
	r.must(savepoint.Diff(r.Context(), r.open(a), r.open(b), func(d savepoint.Difference) error {
		lines = append(lines, fmt.Sprintf("%s -> %s", d.Before, d.After))
		return nil
	}))
	slices.Sort(lines)
	return lines
}

func TestDumpEditAndDumpAgainIsExact(t *testing.T) {
	onEachBackend(t, func(r *rig) {
		path := r.stopAt(awkwards.build, half)
		dump := r.dump(path, savepoint.Filter{})
		r.wantLines(r.dump(r.cfg.CheckpointDir, savepoint.Filter{}), dump)

		// With all keys gone, what comes back can only be from the dump.
		emptied := r.save(savepoint.Edit(r.open(path)), func(e *savepoint.Editor) {
			for _, operator := range []string{"keep", "sliding", "sessions", "buffered"} {
				for i := range 3 {
					found, err := e.DeleteKey(r.Context(), operator, awkwards.key(i))
					r.must(err)
					if !found {
						r.Fatalf("%s has no key %d", operator, i)
					}
				}
			}
		})
		if left := strings.Join(r.dump(emptied, savepoint.Filter{}), ""); strings.Contains(left, `"key":`) {
			r.Fatalf("keys are left:\n%s", left)
		}
		edited := r.save(savepoint.Edit(r.open(emptied)), func(e *savepoint.Editor) { r.load(e, dump...) })
		r.wantLines(r.dump(edited, savepoint.Filter{}), dump)
		if diff := r.diff(path, edited); diff != nil {
			r.Fatalf("they differ: %s", diff[0])
		}
		r.restore(edited)
		r.cfg.Parallelism, r.cfg.MaxParallelism = 5, 37
		r.wantExact(awkwards.build)
	})
}

func TestDiffShowsWhatAnEditChanged(t *testing.T) {
	r := newRig(t)
	path := r.stopAt(plain.build, half)
	edited := r.save(savepoint.Edit(r.open(path)), func(e *savepoint.Editor) {
		r.load(e, `{"operator":"keep","state":"value","key":1,"value":-1}`, `{"operator":"keep","state":"value","key":9,"value":9}`)
		r.must(e.Drop(r.Context(), "local", "items"))
	})
	r.wantLines(r.diff(path, edited), []string{
		` -> {"operator":"keep","state":"value","key":9,"value":9}`,
		`{"operator":"keep","state":"value","key":1,"value":1} -> {"operator":"keep","state":"value","key":1,"value":-1}`,
		`{"operator":"local","state":"items","subtask":0,"index":0,"value":0} -> `,
		`{"operator":"local","state":"items","subtask":0,"index":1,"value":50} -> `,
		`{"operator":"local","state":"items","subtask":0,"index":2,"value":100} -> `,
	})
}

func TestRenamedAndDroppedStatesRestore(t *testing.T) {
	r := newRig(t)
	r.restore(r.save(savepoint.Edit(r.open(r.stopAt(plain.build, half))), func(e *savepoint.Editor) {
		r.must(e.Rename("keep", "list", "list 2"))
		r.must(e.Rename("keep", "", "keep 2"))
		r.must(e.Drop(r.Context(), "keep 2", "value"))
	}))
	renamed := version[int, int]{key: same, value: same, suffix: " 2"}
	r.wantReport(renamed.build, "keep 2/list 2 kept: \n", "keep 2/value 2 empty")
	want := newRig(t).drain(renamed.build)
	for i := range 3 {
		want[slices.Index(want, fmt.Sprintf("value %d %d", i, i))] = fmt.Sprintf("value %d 0", i)
	}
	r.wantLines(r.drain(renamed.build), want)
}

func TestDrainedJobRunsAgainFromAResetPositionAndWatermark(t *testing.T) {
	r, p := newRig(t), sums(time.Second, all)
	path, err := r.try(p, half, (*weir.Handle).Drain)
	r.must(err)
	r.out = nil
	r.restore(r.save(savepoint.Edit(r.open(path)), func(e *savepoint.Editor) {
		r.wantError(e.SetPosition("in", "only", []byte("0")), "reset all watermarks")
		r.must(e.SetWatermark("", time.Time{}))
		r.must(e.SetPosition("in", "only", []byte("0")))
	}))
	r.wantExact(p)
}

func TestFirstSavepointIsBuiltWithoutAJob(t *testing.T) {
	r := newRig(t)
	values, lists := savepoint.State[int, int]{Operator: "keep", Name: "value"}, savepoint.State[int, int]{Operator: "keep", Name: "list"}
	entries := savepoint.MapState[int, int, int]{Operator: "keep", Name: "map"}
	items := make([]int, 70) // two chunks and a tail
	items[69] = 69
	path := r.save(savepoint.New("upgrade"), func(e *savepoint.Editor) {
		setValue, err := values.Values(r.Context(), e)
		r.must(err)
		r.must(setValue(7, 70))
		setList, err := lists.Lists(r.Context(), e)
		r.must(err)
		r.must(setList(1, make([]int, 99)))
		r.must(setList(1, items))
		setEntry, err := entries.Entries(r.Context(), e)
		r.must(err)
		r.must(setEntry(1, -5, 55))
		_, err = savepoint.State[int, string]{Operator: "keep", Name: "value"}.Values(r.Context(), e)
		r.wantError(err, `state "value"`, "int64", "string")
	})
	var read []string
	r.must(values.Read(r.Context(), r.open(path), func(k, v int) error { read = append(read, fmt.Sprint(k, v)); return nil }))
	r.must(entries.Read(r.Context(), r.open(path), func(k, e, v int) error { read = append(read, fmt.Sprint(k, e, v)); return nil }))
	r.wantLines(read, []string{"7 70", "1 -5 55"})

	r.restore(path)
	after := r.stopAt(plain.build, 2)
	r.wantLines(r.dump(after, savepoint.Filter{State: "value", Key: new("7")}), []string{`{"operator":"keep","state":"value","key":7,"value":70}` + "\n"})
	got := strings.Join(r.dump(after, savepoint.Filter{Operator: "keep", Key: new("1")}), "")
	for _, want := range []string{`"index":69,"value":69}`, `"index":70,"value":1}`, `"entry":-5,"value":55}`} {
		if !strings.Contains(got, want) {
			t.Errorf("the job's state lacks %s", want)
		}
	}
}

func TestInspectCountsKeysAndShowsPositions(t *testing.T) {
	r := newRig(t)
	report, err := r.open(r.stopAt(plain.build, half)).Inspect(r.Context())
	r.must(err)
	var got []string
	for _, op := range report.Operators {
		for _, split := range op.Splits {
			got = append(got, fmt.Sprintf("%s at %s", split.ID, split.Position))
		}
		for _, s := range op.States {
			if op.Name == "keep" && (s.Name == "list" || s.Name == "map") {
				got = append(got, fmt.Sprint(s.Type, " ", s.Keys, s.Entries, op.Keys, len(op.Largest), *op.Watermark))
			}
		}
	}
	r.wantLines(got, []string{"only at 150", "int64 3 150 3 3 148", "map[int64]int64 3 150 3 3 148"})
}

func TestInstallMakesAPlainStartResumeTheSavepoint(t *testing.T) {
	r := newRig(t)
	path := r.stopAt(plain.build, half)
	r.restore("")
	install := func(rewind, want bool) {
		t.Helper()
		installed, err := savepoint.Install(r.Context(), path, r.cfg.CheckpointDir, rewind)
		r.must(err)
		if installed != want {
			t.Fatalf("installed is %v", installed)
		}
	}
	install(false, true)
	r.stopAt(plain.build, half+50)
	install(false, false)
	install(true, true)
	r.must(savepoint.Dispose(r.Context(), path))
	r.wantExact(plain.build)
}

func TestListAndDispose(t *testing.T) {
	r, p := newRig(t), sums(time.Second, all)
	first, second := r.stopAt(p, 10), r.stopAt(p, 20)
	list := func(dir string) (kinds []string) {
		summaries, err := savepoint.List(r.Context(), dir)
		r.must(err)
		for _, s := range summaries {
			kinds = append(kinds, s.Kind+" "+s.Checkpoint)
		}
		return kinds
	}
	r.wantLines(list(r.cfg.SavepointDir), []string{"savepoint 1-1", "savepoint 2-1"})
	r.wantError(savepoint.Dispose(r.Context(), r.cfg.CheckpointDir), "is a checkpoint")
	r.wantError(savepoint.Dispose(r.Context(), r.cfg.SavepointDir), "is a folder of savepoints")
	r.must(savepoint.Dispose(r.Context(), first))
	r.wantLines(list(r.cfg.SavepointDir), []string{"savepoint 2-1"})
	if checkpoints := list(r.cfg.CheckpointDir); !slices.Contains(checkpoints, "checkpoint 2-1") {
		t.Errorf("the checkpoints are %q", checkpoints)
	}

	notes := filepath.Join(second, "notes")
	r.must(os.WriteFile(notes, nil, 0o600))
	r.wantError(savepoint.Dispose(r.Context(), second), "its folder is left")
	_, err := os.Stat(notes)
	r.must(err)
}

func TestEditIsNotSavedInsideItsSource(t *testing.T) {
	r := newRig(t)
	path := r.stopAt(plain.build, half)
	e := savepoint.Edit(r.open(path))
	defer e.Close()
	r.wantError(e.Save(r.Context(), filepath.Join(path, "new")), "is inside")
}

package sources

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/weir/weir/internal/checkpoint/snapshot"
	"github.com/weir/weir/internal/task/message"
	"github.com/weir/weir/internal/task/operator"
)

// splits returns a split for each letter. Capitals are endless.
func splits(ids string) (all []snapshot.Split) {
	for _, id := range ids {
		all = append(all, snapshot.Split{ID: string(id), Position: []byte("start"), Watermark: operator.NoTime, Endless: id < 'a'})
	}
	return all
}

// wantDeal checks the splits that each subtask gets, as in "0:a 1:bC." where a
// full stop says that no more will follow.
func wantDeal(t *testing.T, a *assigner, want string) {
	t.Helper()
	var got []string
	a.deal(func(subtask int, news message.Splits) {
		s := fmt.Sprint(subtask, ":")
		for _, split := range news.Assigned {
			s += split.ID
		}
		if news.NoMore {
			s += "."
		}
		got = append(got, s)
	})
	if strings.Join(got, " ") != want {
		t.Fatalf("dealt %q, want %q", got, want)
	}
}

func done(id string) message.Progress {
	return message.Progress{Splits: []message.SplitProgress{{ID: id, Watermark: operator.NoTime, Done: true}}, SplitRequest: true}
}

func TestRequestingTasksGetOneSplitEach(t *testing.T) {
	a := newAssigner(nil, 2, false)
	a.add(splits("abcd"), true)
	wantDeal(t, a, "0:a 1:b")
	wantDeal(t, a, "")
	a.progress(1, done("b"))
	wantDeal(t, a, "1:c")
	a.progress(1, done("c"))
	wantDeal(t, a, "0:. 1:d.")
}

func TestEndlessSplitsAreSpreadEvenly(t *testing.T) {
	a := newAssigner(nil, 2, false)
	a.add(splits("ABC"), false)
	wantDeal(t, a, "0:AC 1:B")
	a.add(splits("ABCD"), false)
	wantDeal(t, a, "1:D")
}

func TestSpareTasksFinishBeforeAnySplitIsRead(t *testing.T) {
	a := newAssigner(nil, 3, false)
	a.add(splits("a"), true)
	wantDeal(t, a, "1:. 2:.")
	a.finish(1)
	wantDeal(t, a, "")
	a.finish(2)
	wantDeal(t, a, "0:a.")
}

func TestRestoredSplitsKeepTheirPlace(t *testing.T) {
	restored := splits("ab")
	restored[0].Done, restored[1].Position = true, []byte("middle")
	a := newAssigner(restored, 1, false)
	a.add(splits("ab"), true)
	wantDeal(t, a, "0:b.")
	if got := a.tasks[0].told.Assigned[0].Position; string(got) != "middle" {
		t.Errorf("the split is read from the %s", got)
	}
}

func TestCheckpointHoldsEachSplitOnce(t *testing.T) {
	a := newAssigner(nil, 2, false)
	a.add(splits("abc"), true)
	wantDeal(t, a, "0:a 1:b")
	want := func(reported []snapshot.Split, wantExhausted bool, positions ...string) []snapshot.Split {
		t.Helper()
		all, exhausted := a.snapshot(reported)
		if exhausted != wantExhausted || !slices.EqualFunc(all, positions, func(s snapshot.Split, p string) bool { return string(s.Position) == p }) {
			t.Fatalf("got %+v, %t; want them at %q", all, exhausted, positions)
		}
		return all
	}
	end := func(id string) snapshot.Split { return snapshot.Split{ID: id, Position: []byte("end"), Done: true} }

	// b is still on its way to its task, and c has not been dealt out.
	all := want([]snapshot.Split{end("a")}, false, "end", "start", "start")
	want(nil, false, "start", "start", "start")
	a.completed(all)
	want([]snapshot.Split{end("c"), end("b")}, true, "end", "end", "end")
}

func TestCheckpointDoesNotUndoAListing(t *testing.T) {
	a := newAssigner(splits("a"), 1, false)
	before, _ := a.snapshot(nil)
	a.add([]snapshot.Split{{ID: "a", Endless: true}}, false)
	a.completed(before)
	if all, _ := a.snapshot(before); !all[0].Endless || !a.byID["a"].Endless {
		t.Error("the split is no longer endless")
	}
}

func TestSourceTime(t *testing.T) {
	restored := splits("ab")
	restored[0].Watermark, restored[1].Watermark = 50, 10
	a := newAssigner(restored, 1, true)
	want := func(unassigned, watermark int64, idle bool, reports ...message.SplitProgress) {
		t.Helper()
		a.progress(0, message.Progress{Splits: reports, SplitRequest: unassigned == operator.EndOfTime})
		a.deal(func(int, message.Splits) {})
		if got := a.tasks[0].told; got.Unassigned != unassigned || got.Watermark != watermark || got.Idle != idle {
			t.Fatalf("after %+v: got %+v", reports, got)
		}
	}
	want(10, 10, false) // b has no task, and holds time back
	want(operator.EndOfTime, 10, false, message.SplitProgress{ID: "a", Watermark: 70})
	want(operator.EndOfTime, 70, false, message.SplitProgress{ID: "b", Watermark: 20, Idle: true})
	want(operator.EndOfTime, 80, true, message.SplitProgress{ID: "a", Watermark: 80, Done: true})
}

func TestSourceIsDryOnlyIfMoreSplitsMayCome(t *testing.T) {
	for _, last := range []bool{false, true} {
		a := newAssigner(nil, 2, false)
		a.add(splits("ab"), last)
		if a.progress(0, done("a")) || a.progress(1, done("b")) == last {
			t.Errorf("wrong with last = %t", last)
		}
	}
}

func knownIDs(a *assigner) (ids string) {
	all, _ := a.snapshot(nil)
	for _, split := range all {
		ids += split.ID
	}
	return ids
}

func TestOnlySplitsThatACheckpointHasAsDoneAreForgotten(t *testing.T) {
	a := newAssigner(nil, 2, false)
	a.add(splits("ABC"), false)
	wantDeal(t, a, "0:AC 1:B")
	a.progress(1, done("B"))
	ends := []snapshot.Split{{ID: "A", Watermark: operator.NoTime, Done: true}}
	all, _ := a.snapshot(ends)
	a.completed(all)

	a.forget([]string{"A", "B", "C", "unknown"})
	// A checkpoint and a report that were under way still have the split.
	a.completed(all)
	a.progress(0, done("A"))
	all, _ = a.snapshot(ends)
	if len(all) != 2 || knownIDs(a) != "BC" || a.open != 1 {
		t.Errorf("%d splits are open, of %+v", a.open, all)
	}
	// Splits that have ended are no load.
	a.add(splits("DEF"), false)
	wantDeal(t, a, "0:E 1:DF")
}

func TestForgettingKeepsTheTimeThatWasReached(t *testing.T) {
	a := newAssigner([]snapshot.Split{{ID: "a", Watermark: 50, Done: true}, {ID: "b", Watermark: 10, Done: true}}, 1, false)
	a.forget([]string{"a", "b"})
	all, _ := a.snapshot(nil)
	if watermark, _ := newAssigner(all, 1, false).time(); watermark != 50 || knownIDs(a) != "a" {
		t.Errorf("time resumes at %d, with %+v", watermark, all)
	}
}

func TestASplitThatIsListedAsDoneIsOnlyRemembered(t *testing.T) {
	a := newAssigner(nil, 1, false)
	listed := splits("ab")
	listed[0].Done = true
	a.add(listed, true)
	wantDeal(t, a, "0:b.")
	if got := knownIDs(a); got != "ab" {
		t.Errorf("the checkpoint has %q", got)
	}
}

// BenchmarkDeal takes the same time for a split, however many there are.
func BenchmarkDeal(b *testing.B) {
	for _, n := range []int{1_000, 100_000} {
		b.Run(fmt.Sprint(n), func(b *testing.B) {
			all := make([]snapshot.Split, n)
			for i := range all {
				all[i].ID = fmt.Sprint(i)
			}
			for b.Loop() {
				a := newAssigner(all, 1, false)
				for _, split := range all {
					a.deal(func(int, message.Splits) {})
					a.progress(0, done(split.ID))
				}
			}
			b.ReportMetric(float64(b.Elapsed().Nanoseconds())/float64(b.N*n), "ns/split")
		})
	}
}

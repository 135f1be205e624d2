package upgrade

import (
	"bytes"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/checkpoint/archive"
	"github.com/weir/weir/internal/checkpoint/snapshot"
	"github.com/weir/weir/savepoint"
)

// A waiter has the kinds of state that the other programs lack.
type waiter struct {
	seen  *weir.SubtaskList[int]
	timer weir.Timer
}

func (w waiter) Process(c *weir.Context[int, int], i int) error {
	w.seen.Items = append(w.seen.Items, i)
	w.timer.Set(c.Now().Add(time.Hour))
	c.Emit(i)
	return nil
}

func waiting(in weir.Stream[int]) weir.Stream[string] {
	waited := weir.Process(weir.KeyBy(in, same), "wait", func(s *weir.Setup[int, int]) waiter {
		return waiter{weir.NewUnionList[int](s, "seen"), weir.NewClockTimer(s, "later", func(*weir.Context[int, int]) error { return nil })}
	})
	pairs := weir.IntervalJoin(weir.KeyBy(in, same), weir.KeyBy(waited, same), "join", -time.Hour, time.Hour, func(l, r int) int { return l + r })
	return sums(time.Hour, 2*all)(pairs)
}

func TestClockTimersUnionListsJoinsAndTumblingWindowsRoundTrip(t *testing.T) {
	onEachBackend(t, func(r *rig) {
		path := r.stopAt(waiting, half)
		dump := r.dump(path, savepoint.Filter{})
		for _, state := range []string{"seen", "later", "waiting", "windows"} {
			if !slices.ContainsFunc(dump, func(line string) bool { return strings.Contains(line, `"state":"`+state+`"`) }) {
				r.Fatalf("the dump lacks state %q", state)
			}
		}
		edited := r.save(savepoint.Edit(r.open(path)), func(e *savepoint.Editor) { r.load(e, dump...) })
		r.wantLines(r.dump(edited, savepoint.Filter{}), dump)
		r.restore(edited)
		r.wantExact(waiting)
	})
}

// hotJoin joins all records under one key, whose rows therefore fill pages.
func hotJoin(in weir.Stream[int]) weir.Stream[string] {
	thrice := weir.FlatMap(in, func(i int, emit func(int)) error {
		for n := range 3 {
			emit(3*i + n)
		}
		return nil
	})
	hot := func(int) int { return 0 }
	pairs := weir.IntervalJoin(weir.KeyBy(thrice, hot), weir.KeyBy(in, hot), "join", -time.Hour, time.Hour, func(l, r int) int { return l + r })
	return sums(time.Hour, 2*all)(pairs)
}

func TestPagesOfAJoinRoundTrip(t *testing.T) {
	onEachBackend(t, func(r *rig) {
		path := r.stopAt(hotJoin, half)
		dump := r.dump(path, savepoint.Filter{})
		if !strings.Contains(strings.Join(dump, ""), `"state":"waiting/left pages"`) {
			r.Fatal("the dump has no pages")
		}
		emptied := r.save(savepoint.Edit(r.open(path)), func(e *savepoint.Editor) {
			_, err := e.DeleteKey(r.Context(), "join", "0")
			r.must(err)
		})
		if len(r.diff(path, emptied)) < 2 {
			r.Fatal("the key's pages are not deleted with it")
		}
		edited := r.save(savepoint.Edit(r.open(emptied)), func(e *savepoint.Editor) { r.load(e, dump...) })
		r.wantLines(r.dump(edited, savepoint.Filter{}), dump)
		r.restore(edited)
		r.wantExact(hotJoin)
	})
}

// A periodic checkpoint can fall into a drain, with time ended for some operators.
func TestCheckpointFromTheMiddleOfADrainGoesOnWithIt(t *testing.T) {
	r, p := newRig(t), sums(time.Hour, all)
	path := r.stopAt(p, half)
	s, err := archive.Open(r.Context(), path)
	r.must(err)
	s.Drained, s.Edited = true, true
	var metadata bytes.Buffer
	r.must(snapshot.WriteMetadata(&metadata, s.Metadata))
	r.must(os.WriteFile(filepath.Join(path, snapshot.SavepointMetadata), metadata.Bytes(), 0o666))

	r.restore(path)
	_, err = r.try(p, all, (*weir.Handle).Savepoint)
	r.wantError(err, "has ended")
	r.wantLines(slices.Sorted(slices.Values(r.out)), newRig(t).drain(sums(time.Hour, half)))
}

package eventtime

import (
	"cmp"
	"encoding/json"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/base/threshold"
	"github.com/weir/weir/internal/testing/testutil"
	"github.com/weir/weir/weirtest"
)

// inOneValue moves overflowed windows back into their key's index, where the first release kept any
// number of them.
func inOneValue(t *testing.T, lines []line) []line {
	type window struct {
		Start, End, Pane, Count, EarlyAt int64
		Reopened                         bool
	}
	overflowed := map[string][]window{}
	for _, l := range lines {
		if l.State == "overflow" {
			var w window
			must(t, json.Unmarshal(l.Value, &w))
			overflowed[string(l.Key)] = append(overflowed[string(l.Key)], w)
		}
	}
	for i, l := range lines {
		windows := overflowed[string(l.Key)]
		if l.State != "windows" || windows == nil {
			continue
		}
		var index struct {
			Windows       []window
			Due, NextPane int64
		}
		must(t, json.Unmarshal(l.Value, &index))
		slices.SortFunc(windows, func(a, b window) int { return cmp.Or(cmp.Compare(a.End, b.End), cmp.Compare(a.Start, b.Start)) })
		index.Windows = windows
		var err error
		lines[i].Value, err = json.Marshal(index)
		must(t, err)
	}
	return slices.DeleteFunc(lines, func(l line) bool { return l.State == "overflow" || l.State == "early overflow" })
}

// anyIndexed returns windows that need an index, with any options.
func anyIndexed(r *rand.Rand) func(numbers) weir.Windowed[int, int] {
	kind, early, lateness, trigger := r.IntN(4), r.IntN(3), r.IntN(2)*r.IntN(40), r.IntN(3) == 0
	return func(s numbers) (w weir.Windowed[int, int]) {
		switch kind {
		case 0:
			w = s.Sessions(4 * ms)
		case 1:
			w = s.SessionsBy(func(n int) time.Duration { return span(1 + n/2%5*(n/2%7)) })
		case 2:
			w = s.Sliding(12*ms, 5*ms)
			trigger = trigger || early == 0
		default:
			// Many of these share an end.
			w = s.Windows(func(_ int, t time.Time) []weir.Window {
				return []weir.Window{{Start: t, End: t.Truncate(10 * ms).Add(10 * ms)}, {Start: t.Add(-ms), End: t.Add(3 * ms)}}
			})
		}
		switch early {
		case 1:
			w = w.FireEvery(3 * ms)
		case 2:
			w = w.FireEveryByClock(time.Second)
		}
		if trigger {
			w = w.Trigger(func(v, n int) weir.Action { return byLastDigit(v/2, n) })
		}
		return w.AllowLateness(span(lateness))
	}
}

// Two keys get the same records, and one also has so many windows in the far future that it overflows.
// The other is its model.
func TestOverflowedKeyFiresLikeAnyOther(t *testing.T) {
	const future = 1_000_000
	forSeeds(t, 36, func(t *testing.T, h *weirtest.Harness, r *rand.Rand) {
		cut := anyIndexed(r)
		in, out := weirtest.Operator(h, func(s weir.Stream[int]) weir.Stream[weir.Result[int, []int]] { return gathered(cut(byParity(s))) })
		fired := 0
		compare := func() {
			t.Helper()
			var lines [2][]string
			for _, result := range out.Take() {
				if result.Window.Start.Before(at(future / 2)) {
					for i := range result.Value {
						result.Value[i] /= 2
					}
					lines[result.Key] = append(lines[result.Key], describe(result))
				}
			}
			testutil.Equal(t, lines[1], lines[0])
			fired += len(lines[0])
		}

		now, overflowAt, rewriteAt := -50, r.IntN(20), 20+r.IntN(200)
		for step := range 100 {
			switch kind := r.IntN(100); {
			case step == overflowAt:
				for i := range threshold.Default().InlineWindows + 1 {
					in.SendAt(1, at(future+100*i))
				}
			case step == rewriteAt:
				rewrite(t, h, func(lines []line) []line { return inOneValue(t, lines) }, "overflow")
			case kind < 3:
				crashAndRescale(h, r)
			case kind < 10:
				h.Advance(time.Second)
			case kind < 30:
				now += 1 + r.IntN(12)
				in.Watermark(at(now))
			default:
				ts := at(now + r.IntN(70) - 25)
				in.SendAt(2*step, ts)
				in.SendAt(2*step+1, ts)
			}
			compare()
		}
		in.SendAt(1, at(future)) // This splits an index that has just been rewritten.
		in.Watermark(at(future / 2))
		compare()
		if _, lines := stored(t, h); fired == 0 || countState(lines, "overflow") == 0 {
			t.Errorf("%d windows have fired, and %d have overflowed", fired, countState(lines, "overflow"))
		}
		in.Watermark(at(2 * future))
		h.Advance(time.Second)
		_, left := stored(t, h)
		testutil.Equal(t, left, nil)
	})
}

func TestLargeIndexOfTheFirstReleaseIsSplitByATimer(t *testing.T) {
	onEachBackend(t, func(t *testing.T, h *weirtest.Harness) {
		h.Config.SavepointDir = t.TempDir()
		in, out := listing(h, func(s numbers) weir.Windowed[int, int] { return s.Sessions(2 * ms) })
		var want []string
		for _, n := range every(10, 0, 5000) {
			send(in, n)
			want = append(want, describe(weir.Result[int, []int]{Window: weir.Window{Start: at(n), End: at(n + 2)}, Value: []int{n}}))
		}
		rewrite(t, h, func(lines []line) []line { return inOneValue(t, lines) }, "overflow")
		_, lines := stored(t, h)
		testutil.Equal(t, countState(lines, "overflow"), 0)

		in.Watermark(at(5))
		_, lines = stored(t, h)
		testutil.Equal(t, countState(lines, "overflow"), len(want)-1)
		h.End()
		testutil.Equal(t, out.Take(), want)
	})
}

package eventtime

import (
	"cmp"
	"encoding/json"
	"fmt"
	"iter"
	"math"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/testing/testutil"
	"github.com/weir/weir/weirtest"
)

func span(n int) time.Duration { return time.Duration(n) * ms }

func byParity(s weir.Stream[int]) numbers { return weir.KeyBy(s, func(n int) int { return n % 2 }) }

// inOrder lists each window's records in the order in which they are merged, or else read.
func inOrder(w weir.Windowed[int, int], buffered bool) weir.Stream[string] {
	if buffered {
		return weir.ProcessWindow(w, "window", func(c *weir.Context[int, string], w weir.Window, records iter.Seq[int]) error {
			c.Emit(describe(weir.Result[int, []int]{Window: w, Value: slices.Collect(records)}))
			return nil
		})
	}
	return weir.Map(gathered(w), func(r weir.Result[int, []int]) string {
		r.Late = false
		return describe(r)
	})
}

// longSliding is a model of sliding windows whose records are in the order of their slices.
type longSliding struct {
	size, slide, offset, lateness int

	watermark int
	windows   map[keyedWindow][]int
	slices    map[int]int // by record
}

func (m *longSliding) line(w keyedWindow) string {
	records := slices.SortedStableFunc(slices.Values(m.windows[w]), func(a, b int) int { return cmp.Compare(m.slices[a], m.slices[b]) })
	return fmt.Sprintf("%d-%d %v", w.start, w.start+m.size, records)
}

func (m *longSliding) add(record, ts int) (lines []string) {
	// A slice is told by the number of windows that have started and ended before it.
	positive := ts - m.offset + 1_000_000*m.slide
	m.slices[record] = positive/m.slide + (positive-m.size)/m.slide
	for start := ts - positive%m.slide; start+m.size > ts; start -= m.slide {
		last := start + m.size - 1
		if last+m.lateness <= m.watermark {
			break
		}
		w := keyedWindow{record % 2, start}
		m.windows[w] = append(m.windows[w], record)
		if last <= m.watermark {
			lines = append(lines, m.line(w))
		}
	}
	return lines
}

func (m *longSliding) advance(to int) (lines []string) {
	for w := range m.windows {
		if last := w.start + m.size - 1; m.watermark < last && last <= to {
			lines = append(lines, m.line(w))
		}
	}
	m.watermark = to
	return lines
}

func TestLongSlidingWindowsEqualAModel(t *testing.T) {
	forSeeds(t, 30, func(t *testing.T, h *weirtest.Harness, r *rand.Rand) {
		m := &longSliding{slide: 1 + r.IntN(4), offset: r.IntN(50) - 25, watermark: math.MinInt, windows: map[keyedWindow][]int{}, slices: map[int]int{}}
		m.size = 33*m.slide + r.IntN(150)
		m.lateness = []int{0, 0, 7, 4 * m.size}[r.IntN(4)]
		buffered := r.IntN(4) == 0
		in, out := weirtest.Operator(h, func(s weir.Stream[int]) weir.Stream[string] {
			return inOrder(byParity(s).Sliding(span(m.size), span(m.slide)).Offset(span(m.offset)).AllowLateness(span(m.lateness)), buffered)
		})

		now, record := -2*m.size, 0
		advance := func(by int) {
			now += by
			in.Watermark(at(now))
			expectLines(t, out, m.advance(now)...)
		}
		for range 120 {
			switch step := r.IntN(100); {
			case step < 1:
				rewrite(t, h, withoutTrees)
			case step < 4:
				crashAndRescale(h, r)
			case step < 6:
				advance(m.size + r.IntN(2*m.size))
			case step < 30:
				advance(1 + r.IntN(m.size/6))
			default:
				record += 1 + r.IntN(2)
				ts := now + 20 - r.IntN([]int{30, m.size, m.size + m.lateness + 40}[r.IntN(3)])
				in.SendAt(record, at(ts))
				expectLines(t, out, m.add(record, ts)...)
			}
		}
		advance(m.size + m.lateness + 20)
		_, left := stored(t, h)
		testutil.Equal(t, left, nil)
	})
}

func TestLongCountWindowsEqualAModel(t *testing.T) {
	forSeeds(t, 12, func(t *testing.T, h *weirtest.Harness, r *rand.Rand) {
		slide := 1 + r.IntN(3)
		size := 33*slide + r.IntN(50)
		buffered := r.IntN(4) == 0
		in, out := weirtest.Operator(h, func(s weir.Stream[int]) weir.Stream[string] {
			return inOrder(byParity(s).SlidingCount(size, slide), buffered)
		})
		var seen [2][]int
		for record := range 5 * size {
			switch r.IntN(2 * size) {
			case 0:
				rewrite(t, h, withoutTrees)
			case 1, 2:
				crashAndRescale(h, r)
			}
			in.Send(record)
			all := append(seen[record%2], record)
			seen[record%2] = all
			if len(all)%slide == 0 {
				expectLines(t, out, fmt.Sprint(all[max(0, len(all)-size):]))
			}
		}
		expectLines(t, out)
		if _, left := stored(t, h); countState(left, "panes/tree")+countState(left, "records/tree") > size+20 {
			t.Errorf("the trees have kept old nodes: %d entries are stored", len(left))
		}
	})
}

func TestLongWindowFiresInFewMerges(t *testing.T) {
	const size, records = 4000, 10_000
	for name, cut := range map[string]func(numbers) weir.Windowed[int, int]{
		"time":  func(s numbers) weir.Windowed[int, int] { return s.Sliding(size*ms, ms) },
		"count": func(s numbers) weir.Windowed[int, int] { return s.SlidingCount(size, 1) },
	} {
		t.Run(name, func(t *testing.T) {
			weirtest.Run(t, weir.Config{}, func(t *testing.T, h *weirtest.Harness) {
				merges := 0
				in, out := weirtest.Operator(h, func(s weir.Stream[int]) weir.Stream[weir.Result[int, int]] {
					return weir.Aggregate(cut(oneKey(s)), "window", func(n, _ int) int { return n + 1 }, func(a, b int) int {
						merges++
						return a + b
					})
				})
				for n := range records {
					merges = 0
					send(in, n, n-size/2) // The second changes the middle of the window.
					in.Watermark(at(n))
					// A row has up to 6 nodes on each of 6 levels, and a few paths are merged anew.
					if fired := len(out.Take()); fired == 0 || merges > 80*fired {
						t.Fatalf("at %d, %d firings took %d merges", n, fired, merges)
					}
				}
			})
		})
	}
}

func TestEditedPanesLeaveNoStalePartialMerges(t *testing.T) {
	onEachBackend(t, func(t *testing.T, h *weirtest.Harness) {
		h.Config.SavepointDir = t.TempDir()
		in, out := weirtest.Operator(h, func(s weir.Stream[int]) weir.Stream[string] { return listed(oneKey(s).Sliding(100*ms, ms)) })
		send(in, 20, 21, 22)
		in.Watermark(at(98))
		out.Take()
		rewrite(t, h, func(lines []line) []line {
			if countState(lines, "panes/merged") == 0 {
				t.Error("there are no partial merges to go stale")
			}
			i := slices.IndexFunc(lines, func(l line) bool { return l.State == "panes" && *l.Pane == 21 })
			added := lines[i]
			added.Pane = new(int64(40))
			lines[i].Value = json.RawMessage("[7]")
			return append(lines, added)
		})
		in.Watermark(at(99))
		expectLines(t, out, "0-100 [20 7 22 21]")
	})
}

package eventtime

import (
	"fmt"
	"math"
	"slices"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/testing/testbackend"
	"github.com/weir/weir/weirtest"
)

// naive keeps a copy of a record in each of its windows.
type naive struct {
	size, slide, offset, lateness int

	watermark int
	windows   map[keyedWindow][]int
}

type keyedWindow struct{ key, start int }

func (m *naive) line(w keyedWindow) string {
	return fmt.Sprint(w.key, w.start, w.start+m.size, slices.Sorted(slices.Values(m.windows[w])))
}

func (m *naive) add(record, ts int) (lines []string) {
	used := false
	for start := ts - m.size + 1; start <= ts; start++ {
		last := start + m.size - 1
		if (start-m.offset)%m.slide != 0 || last+m.lateness <= m.watermark {
			continue
		}
		w := keyedWindow{record % 2, start}
		m.windows[w], used = append(m.windows[w], record), true
		if last <= m.watermark {
			lines = append(lines, m.line(w))
		}
	}
	if !used && ts+m.lateness <= m.watermark {
		lines = append(lines, fmt.Sprint("late ", record))
	}
	return lines
}

func (m *naive) advance(to int) (lines []string) {
	for w := range m.windows {
		if last := w.start + m.size - 1; m.watermark < last && last <= to {
			lines = append(lines, m.line(w))
		}
	}
	m.watermark = to
	return lines
}

func (m *naive) job(s weir.Stream[int]) weir.Stream[string] {
	d := func(n int) time.Duration { return time.Duration(n) * ms }
	keyed := weir.KeyBy(s, func(n int) int { return n % 2 })
	results := gathered(keyed.Sliding(d(m.size), d(m.slide)).Offset(d(m.offset)).AllowLateness(d(m.lateness)))
	return weir.Map(results, func(r weir.Result[int, []int]) string {
		return fmt.Sprint(r.Key, r.Window.Start.UnixMilli(), r.Window.End.UnixMilli(), slices.Sorted(slices.Values(r.Value)))
	}).Union(weir.Map(weir.Late[int](results), func(n int) string { return fmt.Sprint("late ", n) }))
}

func TestSlicedWindowsEqualNaiveOnes(t *testing.T) {
	t.Parallel()
	rapid.Check(t, func(t *rapid.T) {
		rapid.SyncTest(t, func(t *rapid.T) {
			m := &naive{
				size: rapid.IntRange(1, 20).Draw(t, "size"), slide: rapid.IntRange(1, 12).Draw(t, "slide"),
				offset: rapid.IntRange(-25, 25).Draw(t, "offset"), lateness: rapid.IntRange(0, 15).Draw(t, "lateness"),
				watermark: math.MinInt, windows: map[keyedWindow][]int{},
			}
			var cfg weir.Config
			if n, disks := rapid.IntRange(0, 3).Draw(t, "backend"), testbackend.OnDisk(); n >= 4-len(disks) {
				cfg = testbackend.Config(testbackend.Nth(disks, n), 1)
			}
			h := weirtest.New(t, cfg)
			in, out := weirtest.Operator(h, m.job)

			now, record := -30, 0
			for range rapid.IntRange(20, 80).Draw(t, "steps") {
				switch kind := rapid.Uint32().Draw(t, "step") % 32; {
				case kind == 31:
					restart(h)
				case kind >= 24:
					now += rapid.IntRange(1, 25).Draw(t, "advance")
					in.Watermark(at(now))
					expectLines(t, out, m.advance(now)...)
				default:
					record += rapid.IntRange(1, 2).Draw(t, "key")
					ts := now + rapid.IntRange(-30, 40).Draw(t, "time")
					in.SendAt(record, at(ts))
					expectLines(t, out, m.add(record, ts)...)
				}
			}
			h.End()
			expectLines(t, out, m.advance(math.MaxInt)...)
		})
	})
}

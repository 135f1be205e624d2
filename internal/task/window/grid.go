package window

import (
	"errors"

	"github.com/weir/weir/internal/task/operator"
	"github.com/weir/weir/restart"
)

// A Grid has windows of one Size that start at Offset plus multiples of Slide.
// Their starts and ends cut it into slices, which are named by where they start.
type Grid struct{ Size, Slide, Offset int64 }

// lastStart returns the start of the last window that starts at or before t.
func (g Grid) lastStart(t int64) int64 {
	r := (t - g.Offset) % g.Slide
	if r < 0 {
		r += g.Slide
	}
	return t - r
}

// slice returns the slice that holds t.
func (g Grid) slice(t int64) Span {
	start := g.lastStart(t)
	cut := start + g.Size%g.Slide
	if t < cut {
		return Span{start, cut}
	}
	return Span{cut, start + g.Slide}
}

// slices returns the number of slices in a window.
func (g Grid) slices() int64 {
	if g.Size%g.Slide == 0 {
		return g.Size / g.Slide
	}
	return g.Size/g.Slide*2 + 1
}

// number returns the number of the slice that starts at t. Consecutive slices have consecutive
// numbers.
func (g Grid) number(t int64) int64 {
	start := g.lastStart(t)
	slides := (start - g.Offset%g.Slide) / g.Slide
	switch {
	case g.Size%g.Slide == 0:
		return slides
	case t == start:
		return 2 * slides
	default:
		return 2*slides + 1
	}
}

// start is the inverse of number.
func (g Grid) start(number int64) int64 {
	origin, cut := g.Offset%g.Slide, g.Size%g.Slide
	if cut == 0 {
		return origin + number*g.Slide
	}
	return origin + (number>>1)*g.Slide + (number&1)*cut
}

// A cursor finds the slices of records, mostly without a division. It remembers two slices, since
// around a boundary records fall on either side at random.
type cursor struct{ older, newer Span }

func (c *cursor) slice(g *Grid, t int64) Span {
	start, end := c.newer.Start, c.newer.End
	if t < start {
		start, end = c.older.Start, c.older.End
	}
	if t < start || t >= end {
		return c.move(g, t)
	}
	return Span{start, end}
}

func (c *cursor) move(g *Grid, t int64) Span {
	c.newer = g.slice(t)
	c.older = g.slice(c.newer.Start - 1)
	return c.newer
}

// first returns the first window that ends after t. It holds t, unless t lies
// between windows.
func (g Grid) first(t int64) Span {
	start := g.lastStart(t-g.Size) + g.Slide
	return Span{start, start + g.Size}
}

func (g Grid) next(s Span) Span { return Span{s.Start + g.Slide, s.End + g.Slide} }

// AppendWindows appends the windows that hold t, oldest first.
func (g Grid) AppendWindows(dst []Span, t int64) []Span {
	for s := g.first(t); s.Start <= t; s = g.next(s) {
		dst = append(dst, s)
	}
	return dst
}

// appendSlices appends the starts of the slices in s, which must start where a window does.
func (g Grid) appendSlices(dst []int64, s Span) []int64 {
	cut := g.Size % g.Slide
	for start := s.Start; start < s.End; start += g.Slide {
		dst = append(dst, start)
		if cut > 0 && start+cut < s.End {
			dst = append(dst, start+cut)
		}
	}
	return dst
}

// own returns the part of a window that no later one has.
func (g Grid) own(s Span) Span { return Span{s.Start, min(s.End, s.Start+g.Slide)} }

// farthest bounds timestamps, to 146 million years, so that no sum overflows.
const farthest = 1 << 62

var errTimeless = restart.Permanent(errors.New("a record's event time is out of range; results of count and global windows have none"))

// hasTime reports whether the current record has a usable timestamp. If not, it fails the task.
func hasTime(l *operator.Local) bool {
	return l.Time >= -farthest && l.Time <= farthest || failWithoutTime(l)
}

// failWithoutTime is apart from hasTime so that the latter can be inlined.
func failWithoutTime(l *operator.Local) bool {
	if l.Time == operator.NoTime {
		l.Env.Fail(operator.ErrNoTime)
	} else {
		l.Env.Fail(errTimeless)
	}
	return false
}

// lateness is how long windows take records after they have fired.
type lateness[T any] struct {
	allowed int64
	emit    func(T, int64)
}

// expiry returns the watermark at which a window is dropped.
func (l lateness[T]) expiry(s Span) int64 { return s.End - 1 + l.allowed }

// unused handles a record that went into no window. It may lie between windows,
// and is late only if it is behind the watermark too.
func (l lateness[T]) unused(env *operator.Env, v T, ts, watermark int64) {
	if ts+l.allowed <= watermark {
		env.Counts.Late++
		l.emit(v, ts)
	}
}

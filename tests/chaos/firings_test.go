package chaos

import (
	"fmt"

	"github.com/weir/weir"
)

// A revision is the rules of windows that fire more than once. Which records each firing
// has depends on the watermarks that they meet, so the input must be one split.
type revision struct {
	size, slide int
	lateness    int
	every       int // zero for no early firings
}

// The kinds of firing, which are the last digit of a result's value.
const (
	firedOnTime = iota
	firedEarly
	firedLate
)

// revise adds windows that fire early, or again for late records, or both.
func (t *topology) revise(source *node) *node {
	v := revision{size: 60, slide: pick(t, 30, 60), lateness: pick(t, 0, 10, 30), every: pick(t, 0, 4, 10, 10)}
	about := fmt.Sprintf("%+v of %s", v, source.name)
	return t.add("revisions", about, v.model(source.want), false, func(w *wiring, name string) stream {
		return v.build(w.streams[source], name)
	})
}

func (v revision) build(in stream, name string) stream {
	windows := byKey(in).Sliding(ms(v.size), ms(v.slide)).AllowLateness(ms(v.lateness))
	if v.every > 0 {
		windows = windows.FireEvery(ms(v.every))
	}
	sums := sum(windows, name)
	firings := weir.Map(sums, func(s weir.Result[int, int]) record {
		kind := firedOnTime
		if s.Early {
			kind = firedEarly
		} else if s.Late {
			kind = firedLate
		}
		return record{s.Key, 10*s.Value + kind, int(s.Window.End.UnixMilli()) - 1}
	})
	return firings.Union(weir.Late[record](sums))
}

// model returns the firings for one split, and the records that no window takes.
func (v revision) model(split []record) (out []record) {
	windows := map[[2]int]*revisedWindow{}
	for i, met := range watermarks(split) {
		r, watermark := split[i], met.Value
		taken := false
		for end := r.At/v.slide*v.slide + v.size; end > r.At && end-1+v.lateness > watermark; end -= v.slide {
			id := [2]int{r.Key, end}
			if windows[id] == nil {
				windows[id] = &revisedWindow{key: r.Key, last: end - 1}
			}
			windows[id].advance(watermark)
			windows[id].add(r, watermark, v.every)
			taken = true
		}
		if !taken {
			out = append(out, r)
		}
	}
	for _, w := range windows {
		w.advance(w.last)
		out = append(out, w.firings...)
	}
	return out
}

// A revisedWindow is the model of one window of one key.
type revisedWindow struct {
	key, last int
	sum       int
	open      bool // it has records, and the watermark has not reached its end
	earlyAt   int  // zero unless an early firing is due
	firings   []record
}

func (w *revisedWindow) fire(kind int) {
	w.firings = append(w.firings, record{w.key, 10*w.sum + kind, w.last})
	w.earlyAt = 0
}

func (w *revisedWindow) advance(watermark int) {
	if w.earlyAt > 0 && w.earlyAt <= min(watermark, w.last) {
		w.fire(firedEarly)
	}
	if w.open && w.last <= watermark {
		w.fire(firedOnTime)
		w.open = false
	}
}

func (w *revisedWindow) add(r record, watermark, every int) {
	w.sum += r.Value
	if w.last <= watermark {
		w.fire(firedLate)
		return
	}
	w.open = true
	if every == 0 {
		return
	}
	due := (max(r.At, watermark)/every + 1) * every
	if w.earlyAt == 0 || due < w.earlyAt {
		w.earlyAt = due
	}
}

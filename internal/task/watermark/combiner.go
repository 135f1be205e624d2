// Package watermark combines the watermarks of several input channels into one.
//
// A channel is active, idle or finished. The combined watermark is the minimum
// over the aligned channels, and never falls. A channel is aligned if it is
// active and has caught up: one that returns from idleness behind the combined
// watermark does not count until it gets there.
//
// Finishing is a status, not a watermark of [Max]. Were it a watermark, one
// finished channel among idle ones would be the minimum, and would fire every
// window that the idle ones may yet add to.
package watermark

import (
	"math"
	"slices"
)

const (
	// Min is the watermark before any has arrived.
	Min int64 = math.MinInt64
	// Max is the watermark at the end of the input.
	Max int64 = math.MaxInt64
)

// Output receives what a [Combiner] emits. It must not call back into it.
type Output interface {
	// Watermark is called with rising values, and never while idle.
	Watermark(ts int64)
	// Idle is called when the combined status changes.
	Idle(idle bool)
}

type status uint8

const (
	aligned status = iota
	behind         // The input is active, but below the combined watermark.
	paused         // The input is idle.
	finished
)

type input struct {
	watermark int64
	status    status
}

func (in *input) active() bool { return in.status == aligned || in.status == behind }

// A Combiner tracks the channels of one input. It is not safe for concurrent use.
type Combiner struct {
	out    Output
	inputs []input
	// slowest is an aligned input with the lowest watermark, or nil.
	slowest *input
	// active counts the inputs that are aligned or behind.
	active   int
	finished int
	emitted  int64
}

// NewCombiner returns a Combiner whose channels are all active, at [Min].
func NewCombiner(channels int, out Output) *Combiner {
	c := &Combiner{out: out, inputs: make([]input, channels), active: channels, emitted: Min}
	for i := range c.inputs {
		c.inputs[i].watermark = Min
	}
	c.findSlowest()
	return c
}

// Clone returns an independent copy that emits to out.
func (c *Combiner) Clone(out Output) *Combiner {
	clone := *c
	clone.out = out
	clone.inputs = slices.Clone(c.inputs)
	clone.findSlowest()
	return &clone
}

// Watermark raises the watermark of an active channel. Other channels, and
// values that do not rise, are ignored. It takes constant time unless the
// channel was the slowest.
//
// [Max] is a value like any other here. The end of a channel is [Combiner.Finish].
func (c *Combiner) Watermark(channel int, ts int64) {
	in := &c.inputs[channel]
	if !in.active() || ts <= in.watermark {
		return
	}
	in.watermark = ts
	if in == c.slowest {
		c.findSlowest()
	} else if in.status == behind {
		c.align(in)
	}
	c.emitLowest()
}

// Idle marks a channel as idle, or as active again. The output is idle while
// no channel is active and some are not finished.
func (c *Combiner) Idle(channel int, idle bool) {
	in := &c.inputs[channel]
	switch {
	case idle && in.active():
		c.deactivate(in, paused)
		if in.watermark == c.emitted {
			c.release()
		}
		if c.active == 0 {
			c.out.Idle(true)
		}
	case !idle && in.status == paused:
		in.status = behind
		c.align(in)
		c.active++
		if c.active == 1 {
			c.out.Idle(false)
		}
	}
}

// Finish takes a channel out for good: whatever it sends later is ignored.
// When the last channel finishes the output is active, at [Max].
func (c *Combiner) Finish(channel int) {
	in := &c.inputs[channel]
	if in.status == finished {
		return
	}
	wasActive := in.active()
	c.deactivate(in, finished)
	c.finished++

	switch {
	case c.finished == len(c.inputs):
		if !wasActive {
			c.out.Idle(false) // Otherwise the next combiner would ignore Max.
		}
		c.emit(Max)
	case wasActive:
		c.release()
		if c.active == 0 {
			c.out.Idle(true)
		}
	}
}

// align lets an input that was behind count again, if it has caught up.
func (c *Combiner) align(in *input) {
	if in.watermark < c.emitted {
		return
	}
	in.status = aligned
	if c.slowest == nil || in.watermark < c.slowest.watermark {
		c.slowest = in
	}
}

func (c *Combiner) deactivate(in *input, to status) {
	if in.active() {
		c.active--
	}
	in.status = to
	if in == c.slowest {
		c.findSlowest()
	}
}

func (c *Combiner) findSlowest() {
	var slowest *input
	for i := range c.inputs {
		in := &c.inputs[i]
		if in.status == aligned && (slowest == nil || in.watermark < slowest.watermark) {
			slowest = in
		}
	}
	c.slowest = slowest
}

// release advances the output after an input has stopped holding it back. With
// none left active it goes to the highest watermark, which is where it would
// be had the inputs stopped slowest first.
func (c *Combiner) release() {
	if c.active > 0 {
		c.emitLowest()
		return
	}
	highest := Min
	for _, in := range c.inputs {
		// A finished input's Max speaks of its own end, not of event time.
		if in.status != finished || in.watermark != Max {
			highest = max(highest, in.watermark)
		}
	}
	c.emit(highest)
}

func (c *Combiner) emitLowest() {
	if c.slowest != nil {
		c.emit(c.slowest.watermark)
	}
}

func (c *Combiner) emit(ts int64) {
	if ts > c.emitted {
		c.emitted = ts
		c.out.Watermark(ts)
	}
}

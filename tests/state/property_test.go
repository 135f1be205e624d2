package state

import (
	"cmp"
	"math"
	"slices"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/testing/testutil"
	"github.com/weir/weir/statebackend/pebble"
	"github.com/weir/weir/weirtest"
)

const (
	keys     = 4
	maxEntry = 20 // so that maps outgrow a page of a scan, and lists a chunk
	ttl      = 10 * time.Millisecond
)

func TestKeyedStateEqualsModel(t *testing.T) {
	t.Parallel()
	for name, lifetime := range map[string]struct {
		expires timeline
		options []weir.StateOption
	}{
		"no TTL":   {},
		"TTL":      {eventTime, []weir.StateOption{weir.TTL(ttl)}},
		"ClockTTL": {wallClock, []weir.StateOption{weir.ClockTTL(ttl)}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			rapid.Check(t, func(t *rapid.T) {
				rapid.SyncTest(t, func(t *rapid.T) { newTrial(t, lifetime.expires, lifetime.options).run(t) })
			})
		})
	}
}

// A trial takes the same random steps on a job and on a model.
type trial struct {
	h   *weirtest.Harness
	in  *weirtest.Input[command]
	out *weirtest.Output[report]

	model     *model
	watermark int
	// history rebuilds the model. A crash goes back to the first saved changes.
	history []change
	saved   int
}

type change struct {
	apply    func(*model)
	replayed bool // it is input, not the passing of time
}

func drawConfig(t *rapid.T) weir.Config {
	c := weir.Config{
		Parallelism:    rapid.IntRange(1, 3).Draw(t, "parallelism"),
		MaxParallelism: rapid.SampledFrom([]int{3, 7, 128}).Draw(t, "max parallelism"),
		// The memory backend; or Pebble, with a cache for nothing, some or all.
		StateMemory: rapid.SampledFrom([]int64{0, 1, 16 << 10, 16 << 20}).Draw(t, "state memory"),
	}
	if c.StateMemory > 0 {
		c.Backend = pebble.New()
	}
	return c
}

func newTrial(t *rapid.T, expires timeline, options []weir.StateOption) *trial {
	x := &trial{h: weirtest.New(t, drawConfig(t)), model: newModel(expires, ttl.Milliseconds()), watermark: 100}
	x.in, x.out = weirtest.Operator(x.h, func(s weir.Stream[command]) weir.Stream[report] {
		return weir.Process(weir.KeyBy(s, func(c command) int { return c.Key }), "subject",
			func(s *weir.Setup[int, report]) *subject { return newSubject(s, options...) })
	})
	x.readClock()
	x.saved = len(x.history)
	return x
}

func (x *trial) run(t *rapid.T) {
	t.Repeat(map[string]func(*rapid.T){
		"":              x.compare,
		"commands":      x.sendCommands,
		"more commands": x.sendCommands,
		"watermark":     x.raiseWatermark,
		"clock":         x.advanceClock,
		"checkpoint":    x.checkpoint,
		"restart":       x.restart,
	})
	for key := range keys {
		x.send(command{Key: key, Op: "read", Time: x.watermark})
	}
	x.h.End()
	x.model.advance(eventTime, math.MaxInt64)
	x.compare(t)
}

func (x *trial) compare(t *rapid.T) {
	byKey := func(reports []report) []report {
		slices.SortStableFunc(reports, func(a, b report) int { return cmp.Compare(a.Key, b.Key) })
		return reports
	}
	testutil.Equal(t, byKey(x.out.Take()), byKey(x.model.reports))
	x.model.reports = nil
}

func (x *trial) record(c change) {
	c.apply(x.model)
	x.history = append(x.history, c)
}

func (x *trial) send(c command) {
	x.in.SendAt(c, at(c.Time))
	x.record(change{func(m *model) { m.apply(c) }, true})
}

var commands = rapid.Custom(func(t *rapid.T) command {
	return command{
		Key:  rapid.IntRange(0, keys-1).Draw(t, "key"),
		Op:   ops[rapid.Uint32().Draw(t, "op")%uint32(len(ops))], // evenly
		N:    rapid.IntRange(-maxEntry, maxEntry).Draw(t, "n"),
		V:    rapid.IntRange(0, 99).Draw(t, "v"),
		Time: rapid.IntRange(-5, 10).Draw(t, "time after the watermark"),
	}
})

func (x *trial) sendCommands(t *rapid.T) {
	for _, c := range rapid.SliceOfN(commands, 1, 30).Draw(t, "commands") {
		c.Time += x.watermark
		x.send(c)
	}
}

func (x *trial) raiseWatermark(t *rapid.T) {
	x.watermark += rapid.IntRange(1, 12).Draw(t, "by")
	to := int64(x.watermark)
	x.in.Watermark(time.UnixMilli(to))
	x.record(change{func(m *model) { m.advance(eventTime, to) }, true})
}

func (x *trial) advanceClock(t *rapid.T) {
	x.h.Advance(time.Duration(rapid.IntRange(0, 12).Draw(t, "ms")) * time.Millisecond)
	x.readClock()
}

func (x *trial) readClock() {
	now := time.Now().UnixMilli()
	x.record(change{apply: func(m *model) { m.advance(wallClock, now) }})
}

func (x *trial) checkpoint(*rapid.T) {
	x.h.Checkpoint()
	x.saved = len(x.history)
}

func (x *trial) restart(t *rapid.T) {
	if rapid.Bool().Draw(t, "crash") {
		x.h.Crash()
	} else {
		x.h.Stop()
		x.saved = len(x.history)
	}
	lost := slices.Clone(x.history[x.saved:])
	x.history, x.model = x.history[:x.saved], newModel(x.model.expires, x.model.ttl)
	for _, c := range x.history {
		c.apply(x.model)
	}
	x.model.reports = nil

	x.advanceClock(t)
	for _, c := range lost {
		if c.replayed {
			x.record(c)
		}
	}
	if rapid.Bool().Draw(t, "reconfigure") {
		x.h.Config = drawConfig(t)
	}
	x.h.Restore()
}

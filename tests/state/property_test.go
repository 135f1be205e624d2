package state

import (
	"cmp"
	"math"
	"slices"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/testing/testbackend"
	"github.com/weir/weir/internal/testing/testutil"
	"github.com/weir/weir/statebackend"
	"github.com/weir/weir/statebackend/memory"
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
			check := func(t *testing.T, p plan) {
				t.Parallel()
				rapid.Check(t, func(t *rapid.T) {
					rapid.SyncTest(t, func(t *rapid.T) { newTrial(t, p, lifetime.expires, lifetime.options).run(t) })
				})
			}
			testbackend.Each(t, testbackend.OnDisk(), func(t *testing.T, backend statebackend.Backend) {
				check(t, mostlyOn(backend))
			})
			t.Run("another backend at each start", func(t *testing.T) { check(t, everChanging) })
		})
	}
}

// A trial takes the same random steps on a job and on a model.
type trial struct {
	plan plan
	h    *weirtest.Harness
	in   *weirtest.Input[command]
	out  *weirtest.Output[report]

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

// A plan draws the settings of a start. Those of the start before have no backend if there was none.
type plan func(t *rapid.T, last weir.Config) weir.Config

// mostlyOn stays on one backend for most starts, which then go on from its files.
func mostlyOn(disk statebackend.Backend) plan {
	return func(t *rapid.T, last weir.Config) weir.Config {
		if last.Backend != nil && !rapid.Bool().Draw(t, "reconfigure") {
			return last
		}
		if rapid.IntRange(0, 3).Draw(t, "backend") == 0 {
			return drawConfig(t, memory.New())
		}
		return drawConfig(t, disk)
	}
}

func everChanging(t *rapid.T, last weir.Config) weir.Config {
	others := slices.DeleteFunc(testbackend.All(), func(b statebackend.Backend) bool {
		return last.Backend != nil && b.Name() == last.Backend.Name()
	})
	return drawConfig(t, others[rapid.IntRange(0, len(others)-1).Draw(t, "backend")])
}

func drawConfig(t *rapid.T, backend statebackend.Backend) weir.Config {
	return weir.Config{
		Backend:        backend,
		Parallelism:    rapid.IntRange(1, 3).Draw(t, "parallelism"),
		MaxParallelism: rapid.SampledFrom([]int{3, 7, 128}).Draw(t, "max parallelism"),
		// On disk, the cache has room for nothing, some or all.
		StateMemory: testbackend.Budget(backend, rapid.SampledFrom([]int64{1, 16 << 10, 16 << 20}).Draw(t, "state memory")),
	}
}

func newTrial(t *rapid.T, p plan, expires timeline, options []weir.StateOption) *trial {
	x := &trial{plan: p, h: weirtest.New(t, p(t, weir.Config{})), model: newModel(expires, ttl.Milliseconds()), watermark: 100}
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
	x.h.Config = x.plan(t, x.h.Config)
	x.h.Restore()
}

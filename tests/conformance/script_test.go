package conformance

import (
	"hash/crc32"
	"strings"
	"testing"
	"time"

	"github.com/weir/weir"
	"github.com/weir/weir/checkpoint"
	"github.com/weir/weir/internal/testing/testbackend"
	"github.com/weir/weir/weirtest"
)

// A mode is one way to run a script. None may change its results.
type mode struct {
	name     string
	config   weir.Config
	restores bool // between every two steps
}

// modes returns the ways to run a case. The backends on disk are slow, so they divide the
// cases by name, except that each gets all of the rules.
func modes(t *testing.T) (all []mode) {
	disks := testbackend.OnDisk()
	chosen := testbackend.Nth(disks, int(crc32.ChecksumIEEE([]byte(t.Name()))>>16))
	for _, backend := range testbackend.All() {
		// With one byte of memory, the cache is evicted after every record.
		config := testbackend.Config(backend, 1)
		// A start reads every checkpoint that is kept, and there are thousands of starts.
		config.Checkpoints = checkpoint.Config{Retain: 1}
		if !backend.OnDisk() || backend.Name() == chosen.Name() || strings.Contains(t.Name(), "/rule-") {
			all = append(all, mode{backend.Name(), config, false}, mode{backend.Name() + " with restores", config, true})
		}
	}
	return all
}

// A driver takes the steps of a script on a job that is running.
type driver[Step, Out any] struct {
	take func(Step)
	// emitted returns what has come since the last call, labelled with a step.
	emitted func(step int) (out Out, ok bool)
}

// play returns what the steps of a script emit, leaving out the silent ones.
func play[Step, Out any](t *testing.T, m mode, script []Step, start func(*weirtest.Harness) driver[Step, Out]) (outs []Out) {
	t.Helper()
	weirtest.Run(t, m.config, func(_ *testing.T, h *weirtest.Harness) {
		d := start(h)
		for i, step := range script {
			d.take(step)
			if m.restores && i < len(script)-1 {
				h.Stop()
				h.Restore()
			}
			// Looking only now also catches what a restore emits by mistake.
			if out, ok := d.emitted(i); ok {
				outs = append(outs, out)
			}
		}
	})
	return outs
}

// feed takes a step that concerns one input.
func feed[T any](h *weirtest.Harness, in *weirtest.Input[T], op string, v T, ts int64) {
	switch op {
	case "element":
		in.SendAt(v, time.UnixMilli(ts))
	case "watermark":
		in.Watermark(time.UnixMilli(ts))
	case "end":
		h.End()
	default:
		panic("unknown op " + op)
	}
}

func millis(n int64) time.Duration { return time.Duration(n) * time.Millisecond }

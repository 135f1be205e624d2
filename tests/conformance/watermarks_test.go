package conformance

import (
	"testing"

	"github.com/weir/weir/internal/task/watermark"
)

type combinerInput struct {
	Channels int
	Script   []struct {
		Op      string
		Channel int
		TS      int64
	}
}

type combinerResult struct{ Steps []combinerStep }

type combinerStep struct {
	Step    int
	Emitted []combinerEvent
}

type combinerEvent struct {
	Op string
	TS int64
}

func (s *combinerStep) Watermark(ts int64) {
	s.Emitted = append(s.Emitted, combinerEvent{Op: "watermark", TS: ts})
}

func (s *combinerStep) Idle(idle bool) {
	op := "active"
	if idle {
		op = "idle"
	}
	s.Emitted = append(s.Emitted, combinerEvent{Op: op})
}

func TestWatermarks(t *testing.T) {
	runCases(t, "watermarks.jsonl", func(t *testing.T, in combinerInput, want combinerResult) {
		var got combinerResult
		var current combinerStep
		combiner := watermark.NewCombiner(in.Channels, &current)
		for i, step := range in.Script {
			current = combinerStep{Step: i}
			switch step.Op {
			case "watermark":
				combiner.Watermark(step.Channel, step.TS)
			case "idle", "active":
				combiner.Idle(step.Channel, step.Op == "idle")
			default:
				t.Fatalf("unknown op %q", step.Op)
			}
			if len(current.Emitted) > 0 {
				got.Steps = append(got.Steps, current)
			}
		}
		expectEqual(t, want, got)
	})
}

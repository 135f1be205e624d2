package conformance

import (
	"testing"
	"time"

	"github.com/weir/weir/restart"
)

type restartInput struct {
	Strategy                                   string
	Attempts, MaxFailures                      int
	Delay, Interval                            int64
	InitialBackoff, MaxBackoff, ResetThreshold int64
	Multiplier                                 float64
	Failures                                   []int64
}

type restartResult struct{ Decisions []restartDecision }

type restartDecision struct {
	CanRestart bool
	Backoff    int64
}

func TestRestart(t *testing.T) {
	runCases(t, "restart.jsonl", func(t *testing.T, in restartInput, want restartResult) {
		counter := in.strategy(t).NewCounter(nil)
		var got restartResult
		for _, at := range in.Failures {
			delay, ok := counter.Fail(time.UnixMilli(at))
			if delay%time.Millisecond != 0 {
				t.Errorf("failure at %d: delay %v is not whole milliseconds", at, delay)
			}
			got.Decisions = append(got.Decisions, restartDecision{CanRestart: ok, Backoff: delay.Milliseconds()})
			if !ok {
				break
			}
		}
		expectEqual(t, want, got)
	})
}

func (in restartInput) strategy(t *testing.T) restart.Strategy {
	ms := func(n int64) time.Duration { return time.Duration(n) * time.Millisecond }
	switch in.Strategy {
	case "fixed-delay":
		return restart.FixedDelay{Attempts: in.Attempts, Delay: ms(in.Delay)}
	case "failure-rate":
		return restart.FailureRate{MaxFailures: in.MaxFailures, Interval: ms(in.Interval), Delay: ms(in.Delay)}
	case "exponential-delay":
		return restart.Exponential{
			Initial:    ms(in.InitialBackoff),
			Max:        ms(in.MaxBackoff),
			Multiplier: in.Multiplier,
			ResetAfter: ms(in.ResetThreshold),
			Attempts:   in.Attempts,
		}
	}
	t.Fatalf("unknown strategy %q", in.Strategy)
	return nil
}

package restart

import (
	"errors"
	"fmt"
	"io"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/benbjohnson/clock"
)

const (
	ms      = time.Millisecond
	forever = time.Duration(math.MaxInt64)
)

// delays returns the delays, up to limit of them, granted to a job that fails
// every time after running for uptime.
func delays(c Counter, uptime time.Duration, limit int) []time.Duration {
	var granted []time.Duration
	mock := clock.NewMock()
	for range limit {
		delay, ok := c.Fail(mock.Now())
		if !ok {
			break
		}
		granted = append(granted, delay)
		mock.Set(mock.Now().Add(delay).Add(uptime))
	}
	return granted
}

func TestDelays(t *testing.T) {
	for _, c := range []struct {
		strategy Strategy
		uptime   time.Duration
		want     string
	}{
		{None{}, ms, "[]"},
		{FixedDelay{}, ms, "[]"},
		{FixedDelay{Attempts: 2, Delay: time.Second}, time.Hour, "[1s 1s]"},
		{FailureRate{}, ms, "[]"},
		{FailureRate{MaxFailures: 2}, 30 * time.Second, "[0s 0s]"},
		{FailureRate{MaxFailures: 2}, 30*time.Second + 1, "[0s 0s 0s 0s 0s 0s]"},
		{FailureRate{MaxFailures: math.MaxInt, Interval: forever}, ms, "[0s 0s 0s 0s 0s 0s]"},
		{Exponential{}, ms, "[200ms 400ms 800ms 1.6s 3.2s]"},
		{Exponential{Attempts: 1}, 10*time.Minute - 1, "[200ms]"},
		{Exponential{Attempts: 1}, 10 * time.Minute, "[200ms 200ms 200ms 200ms 200ms 200ms]"},
		{Exponential{Initial: time.Minute, Attempts: 2}, ms, "[1m0s 1m0s]"},
		{Exponential{Max: 50 * ms, Attempts: 2}, ms, "[50ms 50ms]"},
		{Exponential{Initial: 7 * ms, Multiplier: 1.5, Max: 20 * ms}, ms, "[7ms 10ms 15ms 20ms 20ms]"},
		{Exponential{Initial: ms / 2, Attempts: 3}, ms, "[500µs 1ms 2ms]"},
		{Exponential{Multiplier: math.Inf(1), Attempts: 2}, ms, "[200ms 10s]"},
	} {
		// The second counter shows that the first left no trace in the strategy.
		for range 2 {
			if got := fmt.Sprint(delays(c.strategy.NewCounter(nil), c.uptime, 6)); got != c.want {
				t.Errorf("%v, failing after %v: got %s, want %s", c.strategy, c.uptime, got, c.want)
			}
		}
	}
}

func TestFailuresShareAPendingRestart(t *testing.T) {
	c := Exponential{Initial: time.Second, Attempts: 1}.NewCounter(nil)
	for _, at := range []time.Duration{0, 300 * ms, time.Second} {
		if delay, ok := c.Fail(time.Time{}.Add(at)); !ok || delay != time.Second-at {
			t.Errorf("failure at %v: got %v, %v", at, delay, ok)
		}
	}
}

func TestJitter(t *testing.T) {
	sample := func(s Exponential) []time.Duration {
		return delays(s.NewCounter(rand.New(rand.NewPCG(1, 2))), ms, 1000)
	}
	s := Exponential{Initial: time.Second, Multiplier: 1, Jitter: 0.1, Attempts: math.MaxInt}
	got := sample(s)
	if lo, hi := slices.Min(got), slices.Max(got); lo < 900*ms || lo > 910*ms || hi < 1090*ms || hi > 1100*ms {
		t.Errorf("delays span %v..%v, want nearly 900ms..1.1s", lo, hi)
	}
	if !slices.Equal(got, sample(s)) {
		t.Error("the same seed gave other delays")
	}
	s.Max = time.Second
	if hi := slices.Max(sample(s)); hi != s.Max {
		t.Errorf("the longest delay is %v, want %v", hi, s.Max)
	}
}

func TestDelaysDoNotOverflow(t *testing.T) {
	s := Exponential{Max: forever, Jitter: 0.5, Attempts: math.MaxInt}
	got := delays(s.NewCounter(rand.New(rand.NewPCG(1, 2))), ms, 2000)
	if lo := slices.Min(got[100:]); lo < forever/2 {
		t.Errorf("a late delay fell to %v", lo)
	}
}

func TestValidate(t *testing.T) {
	type validator interface{ Validate() error }
	for _, s := range []validator{None{}, FixedDelay{}, FailureRate{}, Exponential{}, Default().(validator)} {
		if err := s.Validate(); err != nil {
			t.Errorf("%v: %v", s, err)
		}
	}
	for s, fields := range map[validator]string{
		FixedDelay{-1, -1}:                                          "Attempts Delay",
		FailureRate{-1, -1, -1}:                                     "MaxFailures Interval Delay",
		Exponential{-1, -1, -1, -1, -1, -1}:                         "Initial Max Multiplier Jitter ResetAfter Attempts",
		Exponential{Initial: 2, Max: 1, Multiplier: 0.5, Jitter: 2}: "Max Multiplier Jitter",
		Exponential{Multiplier: math.NaN(), Jitter: math.NaN()}:     "Multiplier Jitter",
	} {
		message := fmt.Sprint(s.Validate())
		for field := range strings.FieldsSeq(fields) {
			if !strings.Contains(message, "."+field+" ") {
				t.Errorf("%#v: %q does not name %s", s, message, field)
			}
		}
	}
}

func TestPermanent(t *testing.T) {
	err := Permanent(io.EOF)
	if err.Error() != io.EOF.Error() || !errors.Is(err, io.EOF) {
		t.Errorf("%v hides its cause", err)
	}
	if !IsPermanent(errors.Join(io.ErrClosedPipe, fmt.Errorf("read: %w", err))) {
		t.Error("wrapping lost the mark")
	}
	if IsPermanent(io.EOF) || IsPermanent(nil) || Permanent(nil) != nil {
		t.Error("found a mark that was never made")
	}
}

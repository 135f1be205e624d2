package failover

import (
	"errors"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/benbjohnson/clock"

	"github.com/weir/weir/internal/execution/guard/guardtest"
	"github.com/weir/weir/restart"
)

var errBroken = errors.New("broken")

func newPolicy(t *testing.T, strategy restart.Strategy) (*Policy, *clock.Mock) {
	mock := clock.NewMock()
	p, err := NewPolicy(strategy, guardtest.New(t, mock), rand.New(rand.NewPCG(1, 2)))
	if err != nil {
		t.Fatal(err)
	}
	return p, mock
}

func TestFailureRateGoesByTheJobsClock(t *testing.T) {
	p, mock := newPolicy(t, restart.FailureRate{MaxFailures: 2, Interval: time.Hour, Delay: time.Second})
	for range 5 {
		mock.Add(31 * time.Minute)
		if r, err := p.Decide(errBroken); err != nil || mock.Until(r.At) != time.Second {
			t.Fatalf("got %+v, %v", r, err)
		}
	}
	mock.Add(time.Minute)
	_, err := p.Decide(errBroken)
	if !restart.IsPermanent(err) || !errors.Is(err, errBroken) || !strings.Contains(err.Error(), "after 5 restarts") {
		t.Errorf("the third failure in an hour gives %v", err)
	}
}

func TestOutageIsWaitedOutOnceTheJobHasRun(t *testing.T) {
	p, mock := newPolicy(t, nil)
	p.HasRun()
	var delays []time.Duration
	for try := range 8 {
		mock.Add(time.Minute)
		r, err := p.Decide(restart.Outage(errBroken))
		if err != nil || r.Retry != (try > 0) {
			t.Fatalf("try %d: got %+v, %v", try, r, err)
		}
		delays = append(delays, mock.Until(r.At)/time.Millisecond)
	}
	if want := []time.Duration{200, 400, 800, 1600, 3200, 5000, 5000, 5000}; !slices.Equal(delays, want) {
		t.Errorf("got delays of %d ms", delays)
	}
	p.Checkpointed()
	if r, _ := p.Decide(restart.Outage(errBroken)); r.Retry {
		t.Error("an outage after a checkpoint passes for the one before")
	}
}

func TestOutageBeforeTheFirstRunUsesUpRestarts(t *testing.T) {
	p, mock := newPolicy(t, nil)
	for range 6 {
		mock.Add(time.Minute)
		if _, err := p.Decide(restart.Outage(errBroken)); err != nil {
			return
		}
	}
	t.Error("wrong settings would be tried for good")
}

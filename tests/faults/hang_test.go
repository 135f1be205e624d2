package faults

import (
	"bytes"
	"context"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/weir/weir"
	"github.com/weir/weir/execution"
	"github.com/weir/weir/internal/base/watchdog"
	"github.com/weir/weir/statebackend/pebble"
)

// A logbook keeps what a job logs.
type logbook struct {
	mu   sync.Mutex
	text bytes.Buffer
}

func (l *logbook) Write(p []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.text.Write(p)
}

func (l *logbook) has(words string) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return strings.Contains(l.text.String(), words)
}

func (r *rig) wantStuck(h *weir.Handle, inTask bool, operators ...string) execution.Stuck {
	r.Helper()
	stuck := h.Status().Stuck
	equal(r, "stuck calls", len(stuck), 1)
	equal(r, "it is one of "+strings.Join(operators, ", ")+", being "+stuck[0].Operator, strings.Contains(strings.Join(operators, ","), stuck[0].Operator), true)
	equal(r, "it has a subtask", stuck[0].Subtask >= 0, inTask)
	equal(r, "the stack shows the call", strings.Contains(stuck[0].Stack, "(*hooks).hold"), true)
	return stuck[0]
}

func TestHungCallIsNamedAndAStopLeavesItBehind(t *testing.T) {
	for point, c := range map[string]struct {
		inTask    bool
		operators []string
	}{
		"read":               {true, []string{"in"}},
		"map":                {true, []string{"map"}},
		"process":            {true, []string{"count"}},
		"write":              {true, []string{"copies", "results"}},
		"prepare":            {true, []string{"copies", "results"}},
		"commit":             {false, []string{"copies", "results"}},
		"create data":        {false, []string{"checkpoint storage"}},
		"create checkpoints": {false, []string{"checkpoint storage"}},
	} {
		t.Run(point, func(t *testing.T) {
			simulate(t, func(r *rig) {
				log := new(logbook)
				r.cfg.Logger, r.cfg.Checkpoints.Interval = slog.New(slog.NewTextHandler(log, nil)), time.Second
				r.in.endless = true
				h := r.startAt(100)
				settle()
				_, release := r.hold(point)
				r.advance(200)
				time.Sleep(7 * time.Second)
				equal(r, "calls taken for stuck too soon", len(h.Status().Stuck), 0)
				time.Sleep(10 * time.Second)
				stuck := r.wantStuck(h, c.inTask, c.operators...)
				equal(r, "it is logged with its stack", log.has(stuck.Operator) && log.has("(*hooks).hold"), true)

				began := time.Now()
				r.wantError(h.Stop(), nil, "grace period")
				equal(r, "the stop took no more than grace and timeout", time.Since(began) <= 35*time.Second, true)
				equal(r, "it is still named", slices.Contains(h.Status().Stuck, stuck), true)

				if !c.inTask {
					release() // no sink has to bear with a commit beside its recovery
					settle()
					r.finish()
					return
				}
				_, err := r.run()
				r.must(err)
				release()
				settle()
				r.wantRows(model(r.in.all()))
				equal(r, "stuck calls", len(h.Status().Stuck), 0)
			})
		})
	}
}

// wantLeftBehind waits for the end of a job whose restart a hung call is in the way of.
func (r *rig) wantLeftBehind(h *weir.Handle, within time.Duration, words ...string) {
	r.Helper()
	select {
	case <-h.Done():
	case <-time.After(within):
		r.Fatalf("after %v the job is still %s", within, h.Status().State)
	}
	r.wantError(h.Wait(), watchdog.ErrLeftBehind, append(words, "(*hooks).hold")...)
}

func TestHungTaskEndsTheJobAndThenEmitsNothing(t *testing.T) {
	simulate(t, func(r *rig) {
		r.cfg.Checkpoints.Interval, r.cfg.Checkpoints.Timeout = time.Second, time.Minute
		_, release := r.hold("map")
		r.wantLeftBehind(r.start(r.job()), 5*time.Minute, "timed out", "map (subtask")

		_, err := r.run()
		r.must(err)
		r.on("write", func() error {
			r.Error("the abandoned attempt has reached its sink")
			return nil
		})
		release()
		settle()
		r.wantExact()
	})
}

func TestCallThatHangsThroughARestartEndsTheJob(t *testing.T) {
	for point, name := range map[string]string{
		"map":                "map (subtask",
		"commit":             "a call to ",
		"create data":        "checkpoint storage",
		"create checkpoints": "checkpoint storage",
		"delete checkpoints": "checkpoint storage",
	} {
		t.Run(point, func(t *testing.T) {
			simulate(t, func(r *rig) {
				r.cfg.Checkpoints.Interval, r.in.endless = time.Second, true
				h := r.startAt(100)
				reached, release := r.hold(point)
				defer release()
				r.in.limit.Store(101)
				<-reached
				r.on("read", fail)
				r.in.limit.Store(200)
				r.wantLeftBehind(h, time.Minute, name, errInjected.Error())
			})
		})
	}
}

func TestCallThatOutlastsTheCheckpointTimeoutEndsTheJob(t *testing.T) {
	for _, point := range []string{"list", "recover", "commit", "create checkpoints", "listener"} {
		t.Run(point, func(t *testing.T) {
			simulate(t, func(r *rig) {
				r.cfg.Listeners = []execution.Listener{func(execution.Status) { _ = r.pass("listener") }}
				_, release := r.hold(point)
				defer release()
				r.cfg.Checkpoints.Timeout = time.Minute
				r.wantLeftBehind(r.start(r.job()), 2*time.Minute)
			})
		})
	}
}

func TestRestartWaitsForACallThatIsOnlySlow(t *testing.T) {
	simulate(t, func(r *rig) {
		reached, release := r.hold("map")
		h := r.start(r.job())
		<-reached
		r.on("process", nth(1, fail))
		time.Sleep(30 * time.Second)
		release()
		equal(r, "restarts", r.complete(h).Restarts, 1)
	})
}

func TestSlowCallIsNamedUntilItReturns(t *testing.T) {
	simulate(t, func(r *rig) {
		_, release := r.hold("process")
		h := r.start(r.job())
		time.Sleep(time.Minute)
		// Those that wait for it are not to blame.
		r.wantStuck(h, true, "count")
		release()
		status := r.complete(h)
		equal(r, "stuck calls", len(status.Stuck), 0)
		equal(r, "restarts", status.Restarts, 0)
	})
}

func TestAsyncCallThatIgnoresItsTimeoutIsNamed(t *testing.T) {
	simulate(t, func(r *rig) {
		_, release := r.hold("call")
		job := weir.NewJob("rig", r.cfg)
		r.build(weir.Async(r.events(job, "in", r.in), "lookup", weir.AsyncOptions{}, func(_ context.Context, e event) (event, error) { return e, r.pass("call") }))
		h := r.start(job)
		time.Sleep(time.Minute)
		equal(r, "calls taken for stuck within their timeout", len(h.Status().Stuck), 0)
		time.Sleep(15 * time.Second)
		r.wantStuck(h, true, "lookup")
		release()
		r.complete(h)
	})
}

func TestAbandonedAttemptCallsNoFurtherSink(t *testing.T) {
	for _, point := range []string{"open writer", "prepare"} {
		simulate(t, func(r *rig) {
			r.cfg.Parallelism, r.in.endless = 1, true
			job := weir.NewJob("two sinks", r.cfg)
			rows := weir.Map(r.events(job, "in", r.in), copyOf)
			weir.To(rows, "copies", r.copies)
			weir.To(rows, "results", r.results)
			reached, release := r.hold(point)
			h := r.start(job)
			<-reached
			_ = h.Stop() // it fails if it has read anything
			r.on(point, func() error {
				r.Errorf("it passes %q again", point)
				return nil
			})
			release()
			settle()
		})
	}
}

func TestAbandonedAttemptLeavesTheFilesOfTheNextRunAlone(t *testing.T) {
	simulate(t, func(r *rig) {
		r.use(pebble.New())
		r.useFolder()
		r.cfg.Parallelism, r.in.endless = 1, true
		h := r.startAt(100)
		r.checkpoint(h)
		_, release := r.hold("process")
		r.advance(150)
		r.wantError(h.Stop(), nil, "left behind")

		h = r.startAt(200)
		r.checkpoint(h)
		release()
		r.advance(300)
		equal(r, "restarts", r.complete(h).Restarts, 0)
	})
}

func TestAttemptThatHangsBeforeItRunsEndsTheJob(t *testing.T) {
	for point, operator := range map[string]string{"open data": "checkpoint storage", "open writer": "copies"} {
		simulate(t, func(r *rig) {
			var h *weir.Handle
			r.in.endless = true
			if point == "open data" {
				h = r.startAt(100)
			} else {
				h = r.startLanes(divisible{r.copies}) // the other regions wait with their commits
			}
			r.checkpoint(h)
			_, release := r.hold(point)
			defer release()
			r.on("read", nth(1, fail))
			r.advance(200)
			time.Sleep(time.Minute)
			r.wantStuck(h, point != "open data", operator)
			r.wantLeftBehind(h, 11*time.Minute, "tasks do not start", operator)
		})
	}
}

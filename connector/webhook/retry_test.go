package webhook_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"testing"
	"testing/synctest"
	"time"

	"github.com/weir/weir"
	"github.com/weir/weir/connector/webhook"
	"github.com/weir/weir/internal/testing/testutil"
	"github.com/weir/weir/restart"
	"github.com/weir/weir/weirtest"
)

// bubble runs a subtest in simulated time.
func bubble(t *testing.T, name string, f func(t *testing.T)) {
	t.Run(name, func(t *testing.T) {
		t.Parallel()
		synctest.Test(t, f)
	})
}

func TestTransientStatusesAreRetriedWithBackOff(t *testing.T) {
	t.Parallel()
	for _, status := range []int{408, 409, 425, 429, 500, 503} {
		bubble(t, fmt.Sprint(status), func(t *testing.T) {
			e := &receiver{t: t, respond: func(w http.ResponseWriter, _ request, n int) {
				if n < 4 {
					w.WriteHeader(status)
				}
			}}
			testutil.NoError(t, run(t.Context(), weir.Config{Restart: restart.None{}}, e.sink().BatchSize(1), 1, 2))
			testutil.Equal(t, e.bodies(), []string{"[1]", "[1]", "[1]", "[1]", "[1]", "[2]"})
			for i := range 4 {
				testutil.Equal(t, e.requests[i+1].key, e.requests[0].key)
				mean := 200 * time.Millisecond << i
				if gap := e.requests[i+1].at.Sub(e.requests[i].at); (gap - mean).Abs() > mean/4 {
					t.Errorf("retry %d came after %v, want about %v", i+1, gap, mean)
				}
			}
		})
	}
}

func TestRetryAfter(t *testing.T) {
	t.Parallel()
	// A bubble's clock starts at midnight on 1 January 2000.
	for name, c := range map[string]struct {
		value, date string
		want        time.Duration
	}{
		"seconds":             {"7", "", 7 * time.Second},
		"date":                {"Sat, 01 Jan 2000 00:02:00 GMT", "", 2 * time.Minute},
		"date of a slow host": {"Fri, 31 Dec 1999 23:00:30 GMT", "Fri, 31 Dec 1999 23:00:00 GMT", 30 * time.Second},
		"beyond the commit":   {"7300", "", 7300 * time.Second},
		"absurd":              {"99999999999999999999999", "", 24 * time.Hour},
		"zero":                {"0", "", 150 * time.Millisecond},
		"past":                {"Fri, 31 Dec 1999 23:00:00 GMT", "", 150 * time.Millisecond},
		"nonsense":            {"-soon", "", 150 * time.Millisecond},
	} {
		bubble(t, name, func(t *testing.T) {
			e := &receiver{t: t, respond: func(w http.ResponseWriter, _ request, n int) {
				if n == 0 {
					w.Header().Set("Retry-After", c.value)
					w.Header().Set("Date", c.date)
					w.WriteHeader(http.StatusTooManyRequests)
				}
			}}
			testutil.NoError(t, run(t.Context(), weir.Config{StuckAfter: time.Hour}, e.sink(), 1))
			testutil.Equal(t, e.bodies(), []string{"[1]", "[1]"})
			if gap := e.requests[1].at.Sub(e.requests[0].at); gap < c.want || gap > c.want+5*time.Second {
				t.Errorf("the retry came after %v, want %v", gap, c.want)
			}
		})
	}
}

func TestOutageIsWaitedOut(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		back := time.Now().Add(time.Hour)
		e := &receiver{t: t, respond: func(w http.ResponseWriter, r request, n int) {
			if n > 0 && r.at.Before(back) {
				w.WriteHeader(http.StatusServiceUnavailable)
			}
		}}
		testutil.NoError(t, run(t.Context(), weir.Config{}, e.sink().BatchSize(1), 0, 1, 2))
		testutil.Equal(t, e.numbers(), upTo(3))

		back = time.Now().Add(time.Hour)
		err := run(t.Context(), weir.Config{Restart: restart.None{}}, e.sink(), 3)
		testutil.ErrorContains(t, err, "receiver.invalid", "503 Service Unavailable", "Divert(f, 503)")
	})
}

func TestSlowEndpointGetsThroughALargeCheckpoint(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		// The batches take ten times as long as the checkpoint timeout.
		const records = 300
		e := &receiver{t: t, latency: 20 * time.Second}
		cfg := weir.Config{CheckpointDir: t.TempDir()}
		testutil.NoError(t, burst(t.Context(), cfg, e.sink().BatchSize(1), records))
		testutil.Equal(t, e.numbers(), upTo(records))
		testutil.Equal(t, len(e.requests), records)

		// A new process has to send them all as it starts.
		cfg.CheckpointDir = t.TempDir()
		e = &receiver{t: t, latency: 20 * time.Second}
		impatient := cfg
		impatient.Restart = restart.None{}
		testutil.ErrorContains(t, burst(t.Context(), impatient, e.sink().BatchSize(1), records), "of 300", "Checkpoints.Timeout")
		before := len(e.requests)
		testutil.NoError(t, burst(t.Context(), cfg, e.sink(), records))
		testutil.Equal(t, e.numbers(), upTo(records))
		testutil.Equal(t, len(e.requests)-before, records)
	})
}

func TestStopEndsAWait(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		e := &receiver{t: t, respond: func(w http.ResponseWriter, _ request, n int) {
			if n == 0 {
				w.Header().Set("Retry-After", "500")
				w.WriteHeader(http.StatusTooManyRequests)
			}
		}}
		cfg := weir.Config{CheckpointDir: t.TempDir(), StopGrace: time.Second}
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		began := time.Now()
		if err := run(ctx, cfg, e.sink(), 0); err == nil || time.Since(began) > 2*time.Second {
			t.Errorf("after %v, the job ended with %v", time.Since(began), err)
		}
		testutil.NoError(t, run(t.Context(), cfg, e.sink(), 0))
		testutil.Equal(t, e.numbers(), upTo(1))
	})
}

func TestRefusedBatchEndsTheJobUntilItIsDiverted(t *testing.T) {
	t.Parallel()
	for status, advice := range map[int]string{
		302: "final URL", 400: "change the endpoint", 401: "credentials", 404: "correct the URL", 413: "BatchBytes", 500: "this batch is the cause",
	} {
		bubble(t, fmt.Sprint(status), func(t *testing.T) {
			e := &receiver{t: t, respond: func(w http.ResponseWriter, r request, _ int) {
				if r.body == "[2,3]" {
					w.WriteHeader(status)
					_, _ = io.WriteString(w, "no threes")
				}
			}}
			cfg := weir.Config{CheckpointDir: t.TempDir(), Restart: restart.FixedDelay{Attempts: 1}}
			err := run(t.Context(), cfg, e.sink().BatchSize(2), upTo(6)...)
			testutil.ErrorContains(t, err, "batch 2 of 3", advice, fmt.Sprintf("Divert(f, %d)", status))
			testutil.Equal(t, e.numbers(), []int{0, 1})
			if status != 500 {
				testutil.Equal(t, len(e.requests), 2)
			}

			var refusals []webhook.Refusal
			save := func(_ context.Context, r webhook.Refusal) error {
				refusals = append(refusals, r)
				if len(refusals) == 1 {
					return errors.New("the first try to save it fails")
				}
				return nil
			}
			// Neither the format nor the size changes the batches that wait.
			testutil.NoError(t, run(t.Context(), cfg, webhook.JSONLines[int](anyURL).Transport(e).Divert(save, status), upTo(6)...))
			testutil.Equal(t, e.numbers(), []int{0, 1, 4, 5})
			testutil.Equal(t, e.taken[1].header.Get("Content-Type"), "application/json")
			want := webhook.Refusal{Batch: webhook.Batch{Key: e.requests[1].key, Body: []byte("[2,3]")}, Status: status, Response: []byte("no threes")}
			testutil.Equal(t, refusals, []webhook.Refusal{want, want})
		})
	}
}

func TestSinkMayBeUsedTwice(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		e := &receiver{t: t, latency: time.Second}
		sink := e.sink().BatchSize(1)
		job := newJob(weir.Config{})
		in := weir.From(job, "in", weirtest.Records(upTo(2)))
		weir.To(in, "a", sink)
		weir.To(in, "b", sink)
		testutil.NoError(t, job.Run(t.Context()))
		testutil.Equal(t, testutil.Sorted(e.numbers()), []int{0, 0, 1, 1})
	})
}

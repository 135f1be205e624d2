package faults

import (
	"context"
	"errors"
	"log/slog"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/benbjohnson/clock"

	"github.com/weir/weir"
	"github.com/weir/weir/checkpoint"
	"github.com/weir/weir/execution"
	"github.com/weir/weir/restart"
)

// The bubble only lets the test wait until the job is idle. Its own clock runs on for days, and must
// move nothing.
func TestJobGoesByTheClockOfItsConfig(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		mock := clock.NewMock()
		job := weir.NewJob("job", weir.Config{
			Clock:       mock,
			Time:        weir.ProcessingTime,
			Checkpoints: checkpoint.Config{Interval: time.Minute},
			Restart:     restart.FixedDelay{Attempts: 1, Delay: 30 * time.Second},
			Logger:      slog.New(slog.DiscardHandler),
		})
		inbox := weir.NewInbox[int](job, "in")
		failing := true
		checked := weir.TryMap(inbox.Stream(), func(n int) (int, error) {
			if failing {
				failing = false
				return 0, errors.New("once")
			}
			return n, nil
		})
		stamped := weir.ProcessFunc(weir.KeyBy(checked, func(n int) int { return n }), "stamp",
			func(c *weir.Context[int, int64], _ weir.Value[int], _ int) error {
				c.Emit(c.Now().Unix())
				return nil
			})
		var committed []int64
		weir.To(stamped, "out", weir.CommitFunc(func(_ context.Context, _ weir.TxnID, times []int64) error {
			committed = append(committed, times...)
			return nil
		}))
		h, err := job.Start(t.Context())
		if err != nil {
			t.Fatal(err)
		}
		defer func() { _ = h.Stop() }()
		after := func(d time.Duration, state execution.State, want ...int64) {
			t.Helper()
			mock.Add(d)
			time.Sleep(24 * time.Hour)
			synctest.Wait()
			if got := h.Status().State; got != state || !slices.Equal(committed, want) {
				t.Fatalf("after %v the job is %v, and has committed %v", mock.Since(time.Unix(0, 0)), got, committed)
			}
		}
		after(0, execution.Running)
		if _, err := inbox.Push(t.Context(), 1); err != nil {
			t.Fatal(err)
		}
		synctest.Wait()
		after(29*time.Second, execution.Restarting)
		after(time.Second+time.Millisecond, execution.Running)
		after(59*time.Second, execution.Running)
		after(2*time.Second, execution.Running, 30)
	})
}

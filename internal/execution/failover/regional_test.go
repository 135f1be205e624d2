package failover

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/benbjohnson/clock"

	"github.com/weir/weir/execution"
	"github.com/weir/weir/internal/base/mailbox"
	"github.com/weir/weir/internal/checkpoint/snapshot"
	"github.com/weir/weir/internal/execution/eventloop"
	"github.com/weir/weir/internal/execution/guard/guardtest"
)

// A fakeJob notes the steps that a failover takes. Its restart delay is a second.
type fakeJob struct {
	*Regional
	t          *testing.T
	steps      []string
	cancelled  []int
	recoverErr error
}

func withFakeJob(t *testing.T, test func(*fakeJob)) {
	synctest.Test(t, func(t *testing.T) {
		j := &fakeJob{t: t}
		j.Regional = NewRegional(j, eventloop.New(t.Context(), mailbox.NewSignal()), guardtest.New(t, clock.New()))
		test(j)
	})
}

func (j *fakeJob) GrantRestart(error, int) (time.Time, error) {
	j.steps = append(j.steps, "grant")
	return time.Now().Add(time.Second), nil
}

func (j *fakeJob) Cancel(tasks []int, _ error) func() {
	j.cancelled = append(j.cancelled, tasks...)
	return func() {}
}

func (j *fakeJob) Cancelled() []int { return slices.Clone(j.cancelled) }
func (j *fakeJob) Settled() bool    { return true }
func (j *fakeJob) Resume() bool     { return true }

func (j *fakeJob) Recover(_ context.Context, tasks []int) (*snapshot.Metadata, error) {
	j.steps = append(j.steps, fmt.Sprint("recover ", tasks))
	return nil, j.recoverErr
}

func (j *fakeJob) Redeploy(_ *snapshot.Metadata, tasks []int) {
	j.steps = append(j.steps, fmt.Sprint("deploy ", tasks))
	j.cancelled = nil
}

// after lets time pass, turns the event loop once, and checks the steps that this has led to.
func (j *fakeJob) after(d time.Duration, want ...string) {
	j.t.Helper()
	time.Sleep(d)
	synctest.Wait()
	j.loop.RunResults()
	j.Step()
	synctest.Wait()
	if !slices.Equal(j.steps, want) {
		j.t.Fatalf("got %q, want %q", j.steps, want)
	}
	j.steps = nil
}

func TestRegionThatFailsDuringRecoveryJoinsTheFailover(t *testing.T) {
	withFakeJob(t, func(j *fakeJob) {
		j.Restart([]int{0}, errBroken)
		j.after(time.Second-1, "grant")
		j.after(1, "recover [0]")
		j.Restart([]int{1}, errBroken)
		j.after(0, "recover [0 1]")
		j.after(0, "deploy [0 1]")
		if j.UnderWay() {
			j.t.Error("it is still under way")
		}
	})
}

func TestStopCutsTheDelayShort(t *testing.T) {
	withFakeJob(t, func(j *fakeJob) {
		j.Restart([]int{0}, errBroken)
		j.guard.Stop()
		j.after(0, "grant", "recover [0]")
	})
}

func TestRecoveryThatDoesNotSucceedEndsTheRun(t *testing.T) {
	for cause, want := range map[error]execution.State{errBroken: execution.Failed, ErrRestartAll: execution.Starting} {
		withFakeJob(t, func(j *fakeJob) {
			j.recoverErr = cause
			j.Restart([]int{0}, errors.New("first"))
			j.after(time.Second, "grant", "recover [0]")
			j.after(0)
			state, err := j.loop.Outcome()
			if _, granted := j.Granted(); state != want || err != nil && granted {
				j.t.Errorf("%v: got %v, %v; a restart is left: %t", cause, state, err, granted)
			}
		})
	}
}

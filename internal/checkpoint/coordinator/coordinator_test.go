package coordinator

import (
	"errors"
	"slices"
	"testing"
	"time"

	"github.com/weir/weir/checkpoint"
)

var errInjected = errors.New("injected fault")

// A driver plays the caller of a coordinator of two tasks in epoch 1.
type driver struct {
	*Coordinator
	t          *testing.T
	start, now time.Time
	command    Command // the latest
}

func drive(t *testing.T, cfg checkpoint.Config) *driver {
	start := time.Unix(1_000_000, 0)
	return &driver{Coordinator: New(cfg, checkpoint.ID{Epoch: 1}, 2, start), t: t, start: start, now: start}
}

func (d *driver) want(actions ...Action) {
	d.t.Helper()
	var got []Action
	for _, d.command = range d.Ready() {
		got = append(got, d.command.Action)
	}
	if !slices.Equal(got, actions) {
		d.t.Fatalf("at %v: got actions %v, want %v", d.now.Sub(d.start), got, actions)
	}
}

// wantAt checks that nothing happens until a time after the start, and then a.
func (d *driver) wantAt(at time.Duration, a Action) {
	d.t.Helper()
	if then := d.start.Add(at); then.After(d.now) {
		if deadline, ok := d.Deadline(); !ok || !deadline.Equal(then) {
			d.t.Fatalf("the deadline is %v, %t; want %v", deadline.Sub(d.start), ok, at)
		}
		d.Tick(then.Add(-1))
		d.want()
		d.now = then
	}
	d.Tick(d.now)
	d.want(a)
}

func (d *driver) id() checkpoint.ID { return d.command.Checkpoint.ID }

func (d *driver) ackAll() {
	d.t.Helper()
	d.Ack(d.now, d.id(), 0)
	d.Ack(d.now, d.id(), 1)
	d.want(Write)
}

func (d *driver) complete(takes time.Duration) {
	d.t.Helper()
	d.now = d.now.Add(takes)
	d.ackAll()
	d.Written(d.now, nil)
	d.want(Commit)
	d.Settled(d.now)
}

func (d *driver) decline() {
	d.t.Helper()
	d.Decline(d.now, d.id(), errInjected)
	d.want(Abort)
	d.Settled(d.now)
}

func TestIntervalRunsFromStartToStart(t *testing.T) {
	d := drive(t, checkpoint.Config{Interval: 10 * time.Second})
	d.wantAt(10*time.Second, Trigger)
	d.complete(3 * time.Second)
	d.wantAt(20*time.Second, Trigger)
	d.complete(25 * time.Second)
	d.wantAt(45*time.Second, Trigger)
	d.complete(0)
	d.wantAt(55*time.Second, Trigger) // those that were missed are not made up for
}

func TestMinimumPauseHoldsBackPeriodicAndRequestedCheckpoints(t *testing.T) {
	d := drive(t, checkpoint.Config{Interval: 10 * time.Second, MinPause: 4 * time.Second})
	d.wantAt(10*time.Second, Trigger)
	d.complete(9 * time.Second)
	d.wantAt(23*time.Second, Trigger)
	d.Request()
	d.complete(time.Second)
	d.wantAt(28*time.Second, Trigger)
	d.complete(0)
	d.wantAt(38*time.Second, Trigger)
}

func TestCheckpointsNeverOverlap(t *testing.T) {
	d := drive(t, checkpoint.Config{})
	d.wantAt(time.Second, Trigger)
	for _, next := range []func(){d.ackAll, func() { d.Written(d.now, nil); d.want(Commit) }, func() { d.Settled(d.now) }} {
		d.Request()
		d.now = d.now.Add(time.Minute)
		d.Tick(d.now)
		d.want()
		next()
	}
	d.wantAt(0, Trigger)
}

func TestTimeoutFailsACheckpoint(t *testing.T) {
	d := drive(t, checkpoint.Config{Interval: time.Minute, Timeout: 5 * time.Second})
	d.wantAt(time.Minute, Trigger)
	d.Ack(d.now, d.id(), 0)
	d.wantAt(65*time.Second, Abort)
	if r := d.command.Checkpoint; !errors.Is(r.Err, checkpoint.ErrTimeout) || r.Duration != 5*time.Second || r.Acknowledged != 0 {
		t.Errorf("got %+v", r)
	}
	if d.Ack(d.now, d.id(), 1) {
		t.Error("an ack counts after the timeout")
	}
	d.want()
}

func TestOnlyFailuresInARowFailTheJob(t *testing.T) {
	for setting, tolerated := range map[int]int{checkpoint.NoFailures: 0, 0: 3, 1: 1} {
		d := drive(t, checkpoint.Config{TolerableFailures: setting})
		next := func() { d.wantAt(d.now.Sub(d.start)+time.Second, Trigger) }
		for _, end := range []func(){func() { d.complete(0) }, d.decline} {
			for range tolerated {
				next()
				d.decline()
			}
			next()
			end()
		}
		d.want(Fail)
		if _, ok := d.Deadline(); ok || !errors.Is(d.command.Checkpoint.Err, errInjected) {
			t.Errorf("after failing with %v, a deadline is set: %t", d.command.Checkpoint.Err, ok)
		}
	}
}

func TestStaleAndRepeatedAnswersAreIgnored(t *testing.T) {
	d := drive(t, checkpoint.Config{})
	d.wantAt(time.Second, Trigger)
	stale := d.id()
	d.Ack(d.now, stale, 0)
	d.decline()
	d.wantAt(2*time.Second, Trigger)
	id := d.id()
	d.Decline(d.now, stale, errInjected)
	got := []bool{
		d.Ack(d.now, stale, 1), d.Ack(d.now, checkpoint.ID{Epoch: 2, Seq: id.Seq}, 1),
		d.Ack(d.now, id, 1), d.Ack(d.now, id, 1),
	}
	if want := []bool{false, false, true, false}; !slices.Equal(got, want) {
		t.Errorf("acks were taken as %v, want %v", got, want)
	}
	d.want()
	d.Ack(d.now, id, 0)
	d.want(Write)
	d.Decline(d.now, id, errInjected)
	d.want()
}

func TestFailedWriteIsNeverCalledComplete(t *testing.T) {
	d := drive(t, checkpoint.Config{})
	d.wantAt(time.Second, Trigger)
	d.complete(0)
	d.wantAt(2*time.Second, Trigger)
	d.ackAll()
	d.Written(d.now, errInjected)
	d.want(Abort)
	d.Settled(d.now)
	d.wantAt(3*time.Second, Trigger)
	if c := d.command; c.Checkpoint.ID != (checkpoint.ID{Epoch: 1, Seq: 3}) || c.Completed != (checkpoint.ID{Epoch: 1, Seq: 1}) {
		t.Errorf("got %+v, want 1-3 after 1-1", c)
	}
}

func TestLastCheckpointStartsAfterTheRequestAndIsRetried(t *testing.T) {
	d := drive(t, checkpoint.Config{Interval: time.Hour, MinPause: time.Minute})
	d.wantAt(time.Hour, Trigger)
	d.RequestLast()
	d.complete(0)
	d.wantAt(time.Hour, Trigger) // without a pause
	d.decline()
	d.wantAt(time.Hour+time.Minute, Trigger)
	if !d.command.Last {
		t.Error("the barrier does not say that it is the last")
	}
	d.ackAll()
	d.Written(d.now, nil)
	d.want(Commit) // and not yet End
	d.Settled(d.now)
	d.want(End)
}

func TestWantedCheckpointThatFailsDoesNotSpin(t *testing.T) {
	d := drive(t, checkpoint.Config{})
	d.RequestLast()
	d.wantAt(0, Trigger)
	d.decline()
	d.wantAt(retryPause, Trigger)
}

package checkpoint

import (
	"errors"
	"slices"
	"testing"
	"time"

	"github.com/benbjohnson/clock"
)

var errInjected = errors.New("injected fault")

// A driver plays the caller of a coordinator of two tasks in epoch 1.
type driver struct {
	*Coordinator
	t       *testing.T
	clock   *clock.Mock
	start   time.Time
	command Command // the latest
}

func drive(t *testing.T, cfg Config) *driver {
	mock := clock.NewMock()
	return &driver{Coordinator: NewCoordinator(cfg, ID{Epoch: 1}, 2, mock.Now()), t: t, clock: mock, start: mock.Now()}
}

func (d *driver) want(actions ...Action) {
	d.t.Helper()
	var got []Action
	for _, d.command = range d.Ready() {
		got = append(got, d.command.Action)
	}
	if !slices.Equal(got, actions) {
		d.t.Fatalf("at %v: got actions %v, want %v", d.clock.Since(d.start), got, actions)
	}
}

// wantAt checks that nothing happens until a time after the start, and then a.
func (d *driver) wantAt(at time.Duration, a Action) {
	d.t.Helper()
	if then := d.start.Add(at); then.After(d.clock.Now()) {
		if deadline, ok := d.Deadline(); !ok || !deadline.Equal(then) {
			d.t.Fatalf("the deadline is %v, %t; want %v", deadline.Sub(d.start), ok, at)
		}
		d.Tick(then.Add(-1))
		d.want()
		d.clock.Set(then)
	}
	d.Tick(d.clock.Now())
	d.want(a)
}

func (d *driver) id() ID { return d.command.Checkpoint.ID }

func (d *driver) ackAll() {
	d.t.Helper()
	d.Ack(d.clock.Now(), d.id(), 0)
	d.Ack(d.clock.Now(), d.id(), 1)
	d.want(Write)
}

func (d *driver) complete(takes time.Duration) {
	d.t.Helper()
	d.clock.Add(takes)
	d.ackAll()
	d.Written(d.clock.Now(), nil)
	d.want(Commit)
	d.Settled(d.clock.Now())
}

func (d *driver) decline() {
	d.t.Helper()
	d.Decline(d.clock.Now(), d.id(), errInjected)
	d.want(Abort)
	d.Settled(d.clock.Now())
}

func TestIntervalRunsFromStartToStart(t *testing.T) {
	d := drive(t, Config{Interval: 10 * time.Second})
	d.wantAt(10*time.Second, Trigger)
	d.complete(3 * time.Second)
	d.wantAt(20*time.Second, Trigger)
	d.complete(25 * time.Second)
	d.wantAt(45*time.Second, Trigger)
	d.complete(0)
	d.wantAt(55*time.Second, Trigger) // those that were missed are not made up for
}

func TestMinimumPauseHoldsBackPeriodicAndRequestedCheckpoints(t *testing.T) {
	d := drive(t, Config{Interval: 10 * time.Second, MinPause: 4 * time.Second})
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
	d := drive(t, Config{})
	d.wantAt(time.Second, Trigger)
	for _, next := range []func(){d.ackAll, func() { d.Written(d.clock.Now(), nil); d.want(Commit) }, func() { d.Settled(d.clock.Now()) }} {
		d.Request()
		d.clock.Add(time.Minute)
		d.Tick(d.clock.Now())
		d.want()
		next()
	}
	d.wantAt(0, Trigger)
}

func TestTimeoutFailsACheckpoint(t *testing.T) {
	d := drive(t, Config{Interval: time.Minute, Timeout: 5 * time.Second})
	d.wantAt(time.Minute, Trigger)
	d.Ack(d.clock.Now(), d.id(), 0)
	d.wantAt(65*time.Second, Abort)
	if r := d.command.Checkpoint; !errors.Is(r.Err, ErrTimeout) || r.Duration != 5*time.Second || r.Acknowledged != 0 {
		t.Errorf("got %+v", r)
	}
	if d.Ack(d.clock.Now(), d.id(), 1) {
		t.Error("an ack counts after the timeout")
	}
	d.want()
}

func TestOnlyFailuresInARowFailTheJob(t *testing.T) {
	for setting, tolerated := range map[int]int{NoFailures: 0, 0: 3, 1: 1} {
		d := drive(t, Config{TolerableFailures: setting})
		next := func() { d.wantAt(d.clock.Since(d.start)+time.Second, Trigger) }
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
	d := drive(t, Config{})
	d.wantAt(time.Second, Trigger)
	stale := d.id()
	d.Ack(d.clock.Now(), stale, 0)
	d.decline()
	d.wantAt(2*time.Second, Trigger)
	id := d.id()
	d.Decline(d.clock.Now(), stale, errInjected)
	got := []bool{
		d.Ack(d.clock.Now(), stale, 1), d.Ack(d.clock.Now(), ID{Epoch: 2, Seq: id.Seq}, 1),
		d.Ack(d.clock.Now(), id, 1), d.Ack(d.clock.Now(), id, 1),
	}
	if want := []bool{false, false, true, false}; !slices.Equal(got, want) {
		t.Errorf("acks were taken as %v, want %v", got, want)
	}
	d.want()
	d.Ack(d.clock.Now(), id, 0)
	d.want(Write)
	d.Decline(d.clock.Now(), id, errInjected)
	d.want()
}

func TestFailedWriteIsNeverCalledComplete(t *testing.T) {
	d := drive(t, Config{})
	d.wantAt(time.Second, Trigger)
	d.complete(0)
	d.wantAt(2*time.Second, Trigger)
	d.ackAll()
	d.Written(d.clock.Now(), errInjected)
	d.want(Abort)
	d.Settled(d.clock.Now())
	d.wantAt(3*time.Second, Trigger)
	if c := d.command; c.Checkpoint.ID != (ID{Epoch: 1, Seq: 3}) || c.Completed != (ID{Epoch: 1, Seq: 1}) {
		t.Errorf("got %+v, want 1-3 after 1-1", c)
	}
}

func TestLastCheckpointStartsAfterTheRequestAndIsRetried(t *testing.T) {
	d := drive(t, Config{Interval: time.Hour, MinPause: time.Minute})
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
	d.Written(d.clock.Now(), nil)
	d.want(Commit) // and not yet End
	d.Settled(d.clock.Now())
	d.want(End)
}

func TestWantedCheckpointThatFailsDoesNotSpin(t *testing.T) {
	d := drive(t, Config{})
	d.RequestLast()
	d.wantAt(0, Trigger)
	d.decline()
	d.wantAt(retryPause, Trigger)
}

func TestHurryWorksUpToTheInterval(t *testing.T) {
	d := drive(t, Config{Interval: 16 * time.Second})
	d.Hurry(d.clock.Now())
	for _, at := range []time.Duration{1, 3, 7, 15, 31, 47} {
		d.wantAt(at*time.Second, Trigger)
		d.ackAll()
		d.Written(d.clock.Now(), nil)
		d.want(Commit)
		d.Settled(d.clock.Now())
	}
}

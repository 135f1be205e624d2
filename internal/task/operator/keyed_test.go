package operator

import (
	"testing"

	"github.com/weir/weir/internal/base/mailbox"
	"github.com/weir/weir/internal/checkpoint/snapshot"
	"github.com/weir/weir/internal/codec"
	"github.com/weir/weir/internal/keygroup"
	"github.com/weir/weir/internal/state"
	"github.com/weir/weir/internal/task/message"
	"github.com/weir/weir/statebackend/memory"
	"github.com/weir/weir/storage"
)

// resuming returns an operator that takes over the keys of two subtasks, each with a floor. The second
// was firing timers. The caller opens it.
func resuming(t *testing.T, first, second int64) *Keyed[int] {
	stored := snapshot.Operator{Signature: snapshot.Signature{Name: "store"}, Keyed: []snapshot.Keyed{
		{Groups: 2, End: 1, Floors: []snapshot.Floor{{End: 1 << 31, Watermark: first}}},
		{Groups: 2, Start: 1, End: 2, Floors: []snapshot.Floor{{End: 1 << 32, Watermark: second}}, Firing: true},
	}}
	task := &Task{
		Context:    t.Context(),
		Restore:    &snapshot.Metadata{Operators: []snapshot.Operator{stored}},
		Interrupts: mailbox.NewSignal(),
		Throttled:  func() bool { return false },
		BatchSize:  100,
	}
	env := &Env{Task: task, Name: "store", Keyed: state.Config{Groups: 2, Range: keygroup.Range{End: 2}, Backend: memory.New()}}
	keys, err := codec.ForKey[int]()
	if err != nil {
		t.Fatal(err)
	}
	return NewKeyed(env, KeyedSpec[int]{Keys: keys})
}

// A restore that starts at a floor fires the timers below it only if the checkpoint says that some are left.
func TestCheckpointsSayThatTimersAreLeftUntilTheHighestFloorIsReached(t *testing.T) {
	k := resuming(t, 100, 500)
	if err := k.Open(); err != nil {
		t.Fatal(err)
	}
	defer k.Close()
	for i, watermark := range []int64{100, 499, 500} {
		k.Advance(watermark)
		barrier := message.Barrier{ID: snapshot.ID{Epoch: 1, Seq: uint64(i + 1)}}
		s, err := k.Snapshot(barrier)
		if err != nil {
			t.Fatal(err)
		}
		part, _, err := s.Capture.Upload(t.Context(), state.Destination{Storage: storage.Memory(), ID: barrier.ID})
		if err != nil || part.Firing != (watermark < 500) {
			t.Fatalf("at the watermark %d, the checkpoint has %+v, and the error %v", watermark, part, err)
		}
	}
}

// An unaligned checkpoint can find one subtask firing timers, and another without a watermark.
func TestAnAddedTTLStartsAtTheFirstWatermark(t *testing.T) {
	k := resuming(t, NoTime, 500)
	const entries, ttl = 10, 100
	expired := 0
	expiry := state.NewExpiry(k.Space, "value", "event", func(string) { expired++ }, nil)
	k.Expire(expiry, false, ttl)
	if err := k.Open(); err != nil {
		t.Fatal(err)
	}
	defer k.Close()
	for key := range entries {
		k.Space.SelectKey(key)
		expiry.Extend("", NoTime) // A restore gives this deadline to entries that had none.
	}

	for _, step := range []struct {
		watermark int64
		expired   int
	}{{NoTime, 0}, {1000, 0}, {1000 + ttl - 1, 0}, {1000 + ttl, entries}} {
		k.Advance(step.watermark)
		if expired != step.expired {
			t.Fatalf("at the watermark %d, %d entries have expired, want %d", step.watermark, expired, step.expired)
		}
	}
}

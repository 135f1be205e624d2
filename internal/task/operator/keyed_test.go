package operator

import (
	"testing"

	"github.com/weir/weir/internal/base/mailbox"
	"github.com/weir/weir/internal/checkpoint/snapshot"
	"github.com/weir/weir/internal/codec"
	"github.com/weir/weir/internal/keygroup"
	"github.com/weir/weir/internal/state"
	"github.com/weir/weir/statebackend/memory"
)

// An unaligned checkpoint can find one subtask firing timers, and another without a watermark.
func TestAnAddedTTLStartsAtTheFirstWatermark(t *testing.T) {
	stored := snapshot.Operator{Signature: snapshot.Signature{Name: "store"}, Keyed: []snapshot.Keyed{
		{Groups: 2, End: 1, Floors: []snapshot.Floor{{End: 1 << 31, Watermark: NoTime}}},
		{Groups: 2, Start: 1, End: 2, Floors: []snapshot.Floor{{End: 1 << 32, Watermark: 500}}, Firing: true},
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
	k := NewKeyed(env, KeyedSpec[int]{Keys: keys})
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

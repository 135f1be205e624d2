package operator

import (
	"errors"

	"github.com/weir/weir/internal/state"
)

// A Deferred holds a P for each key that has work put off until the next barrier.
type Deferred[K comparable, P any] struct {
	keyed    *Keyed[K]
	work     func(*P) error
	waiting  KeyBuffer[K, P]
	flushing bool
}

// NewDeferred declares work that is done with each waiting key selected.
func NewDeferred[K comparable, P any](k *Keyed[K], work func(*P) error) *Deferred[K, P] {
	d := &Deferred[K, P]{keyed: k, work: work}
	k.deferred = append(k.deferred, d.flush)
	return d
}

var errDeferredAgain = errors.New("deferred work cannot be deferred again")

// Get returns the P of the current key, and whether that has only now begun to wait.
func (d *Deferred[K, P]) Get() (p *P, first bool) {
	k := d.keyed
	if d.flushing {
		panic(errDeferredAgain)
	}
	p, first = d.waiting.At(k.Space.CurrentKey(), k.Space.Hash())
	if first && len(d.waiting.Entries) >= k.Env.Thresholds.DeferredKeys {
		// The current call may hold pointers into the state, so the flush waits for the next tick.
		k.crowded = true
		k.Env.Interrupts.Interrupt()
	}
	return p, first
}

func (d *Deferred[K, P]) flush() {
	k, hashes := d.keyed, d.waiting.Hashes
	d.flushing = true
	for i := range d.waiting.Entries {
		if i%state.WarmBlock == 0 {
			k.Space.Warm(hashes[i:min(i+state.WarmBlock, len(hashes))])
		}
		e := &d.waiting.Entries[i]
		k.Space.Select(e.Key, hashes[i])
		k.Space.HintIndex = uint8(i % state.WarmBlock)
		k.runLate(func() error { return d.work(&e.Value) })
		k.Space.Step()
	}
	d.flushing = false
	d.waiting.Reset()
}

package operator

import "errors"

// A Deferred holds a P for each key that has work put off until the next barrier.
type Deferred[K comparable, P any] struct {
	keyed *Keyed[K]
	work  func(*P) error
	// waiting is in the order in which the keys came, and index has their places in it.
	waiting  []deferral[K, P]
	index    map[K]int
	flushing bool
}

type deferral[K comparable, P any] struct {
	key     K
	hash    uint64
	payload P
}

// NewDeferred declares work that is done with each waiting key selected.
func NewDeferred[K comparable, P any](k *Keyed[K], work func(*P) error) *Deferred[K, P] {
	d := &Deferred[K, P]{keyed: k, work: work, index: map[K]int{}}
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
	key := k.Space.CurrentKey()
	i, waits := d.index[key]
	if !waits {
		i = len(d.waiting)
		d.index[key] = i
		d.waiting = append(d.waiting, deferral[K, P]{key: key, hash: k.Space.Hash()})
		if len(d.waiting) >= k.Env.Thresholds.DeferredKeys {
			// The current call may hold pointers into the state, so the flush waits for the next tick.
			k.crowded = true
			k.Env.Interrupts.Interrupt()
		}
	}
	return &d.waiting[i].payload, !waits
}

func (d *Deferred[K, P]) flush() {
	k := d.keyed
	d.flushing = true
	for i := range d.waiting {
		w := &d.waiting[i]
		k.Space.Select(w.key, w.hash)
		k.runLate(func() error { return d.work(&w.payload) })
		k.Space.Step()
	}
	d.flushing = false
	clear(d.waiting)
	clear(d.index)
	d.waiting = d.waiting[:0]
}

package webhook

import (
	"maps"
	"sync"
	"time"

	"github.com/weir/weir"
)

// progress is what a sink remembers from one restart of the job to the next, within a process.
// Without it, a commit that outlasts the checkpoint timeout would begin anew for ever, and a
// restart would cut short the wait that the endpoint has asked for.
type progress struct {
	mu sync.Mutex
	// done has the keys of the batches that have been delivered or diverted.
	done map[string]owner
	// notBefore is when the endpoint's last Retry-After ends.
	notBefore time.Time
}

// An owner is one use of a sink. Two of them may commit at the same time.
type owner struct{ job, sink string }

func ownerOf(txn Txn) owner { return owner{txn.Job, txn.Sink} }

func (p *progress) isDone(b Batch) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	_, done := p.done[b.Key]
	return done
}

func (p *progress) markDone(txn Txn, b Batch) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.done == nil {
		p.done = map[string]owner{}
	}
	p.done[b.Key] = ownerOf(txn)
}

// forgetBefore drops the batches of earlier checkpoints, to which no restart goes back.
func (p *progress) forgetBefore(txns []weir.Txn[Txn]) {
	owners, current := map[owner]bool{}, map[string]bool{}
	for _, txn := range txns {
		owners[ownerOf(txn.Value)] = true
		for _, b := range txn.Value.Batches {
			current[b.Key] = true
		}
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	maps.DeleteFunc(p.done, func(key string, o owner) bool { return owners[o] && !current[key] })
}

// holdOff notes that no request is to be sent for d.
func (p *progress) holdOff(d time.Duration) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if until := time.Now().Add(d); until.After(p.notBefore) {
		p.notBefore = until
	}
}

// heldFor returns how much of that time is left.
func (p *progress) heldFor() time.Duration {
	p.mu.Lock()
	defer p.mu.Unlock()
	return max(0, time.Until(p.notBefore))
}

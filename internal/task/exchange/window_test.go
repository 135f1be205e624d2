package exchange

import (
	"testing"
	"time"

	"github.com/weir/weir/internal/base/erased"
)

// run lets a fast producer feed a consumer that takes so long over each record. It returns the
// most records that were under way at once.
func (p *pipe) run(perRecord time.Duration, records int64) (most int64) {
	var elapsed time.Duration
	start, taken := p.millis, p.added.Load()-p.underWay()
	read := NewReader(func(_ erased.Slice, n int) int {
		taken += int64(n)
		elapsed += time.Duration(n) * perRecord
		p.millis = start + elapsed.Milliseconds()
		return n
	})
	for end := taken + records; taken < end; {
		for !p.Blocked() {
			p.add(1)
		}
		most = max(most, p.underWay())
		e, _ := p.inbox.Poll()
		read(e.Batch, nil)
	}
	return most
}

func (p *pipe) underWay() int64 {
	n := p.lanes[0].items.Len
	p.inbox.gather()
	for _, e := range p.inbox.ready[p.inbox.next:] {
		n += e.Batch.(*batch).items.Len
	}
	return int64(n)
}

func TestChannelHoldsLittleOfASlowConsumersTime(t *testing.T) {
	for _, perRecord := range []time.Duration{100 * time.Microsecond, 2 * time.Millisecond, 50 * time.Millisecond, 3 * time.Second} {
		most := newColdPipe().run(perRecord, 50_000)
		if most > minWindow+1 && time.Duration(most)*perRecord > time.Second {
			t.Errorf("at %v a record, %d were under way", perRecord, most)
		}
	}
}

func TestWindowFollowsTheConsumersPace(t *testing.T) {
	p := newColdPipe()
	for range 3 {
		p.run(100*time.Nanosecond, 30_000)
		if got := p.lanes[0].window.batch(); got != p.size {
			t.Fatalf("a fast consumer gets batches of %d, want %d", got, p.size)
		}
		p.run(2*time.Millisecond, 10_000) // what was queued when it slowed down
		if most := p.run(2*time.Millisecond, 10_000); most > 500 {
			t.Fatalf("%d records were under way to a consumer that had slowed down", most)
		}
	}
}

func TestOneRecordsOutputOverdrawsANarrowWindowInWholeBatches(t *testing.T) {
	p := newColdPipe()
	p.add((overdraft - minWindow) * p.size) // it would wait for good if the batches were small
	if !p.Blocked() {
		t.Error("the producer does not stop after that record")
	}
}

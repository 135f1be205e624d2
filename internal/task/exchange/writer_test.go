package exchange

import (
	"math"
	"math/rand/v2"
	"slices"
	"sync/atomic"
	"testing"
	"testing/synctest"

	"github.com/weir/weir/internal/base/erased"
	"github.com/weir/weir/internal/base/mailbox"
	"github.com/weir/weir/internal/task/message"
)

// A pipe is a producer with one channel. Items are numbered from zero.
type pipe struct {
	*Writer
	signal *mailbox.Signal
	failed atomic.Bool
	inbox  *Inbox
	added  atomic.Int64
	millis int64
}

func (p *pipe) Signal() *mailbox.Signal { return p.signal }
func (p *pipe) AwaitRoom()              { p.signal.Wait() }
func (p *pipe) Failed() bool            { return p.failed.Load() }

// newPipe returns one whose consumer has proved to be fast.
func newPipe() *pipe {
	p := newColdPipe()
	p.lanes[0].window.records = p.size * maxCapacity
	return p
}

func newColdPipe() *pipe {
	p := &pipe{signal: mailbox.NewSignal(), inbox: NewInbox(mailbox.NewSignal())}
	c := &Channel{Producer: p.signal}
	p.inbox.Attach(c)
	p.Writer = NewWriter(erased.TypeFor[int](), p, []*Channel{c}, Limits{Batch: 1024, Wait: 250, Now: func() int64 { return p.millis }})
	return p
}

func (p *pipe) add(n int) {
	for range n {
		*(*int)(p.Add(0)) = int(p.added.Load())
		p.added.Add(1)
	}
}

// An arrival is an item, or -1 for a barrier, and the watermark before it.
type arrival struct {
	item      int
	watermark int64
}

// drain reads all that has been sent, breaking off at random.
func (p *pipe) drain(random *rand.Rand, watermark *int64) (got []arrival) {
	read := NewReader(func(batch erased.Slice, n int) int {
		items := erased.As[int](batch)
		n = 1 + random.IntN(n)
		for _, item := range items[:n] {
			got = append(got, arrival{item, *watermark})
		}
		return n
	})
	for e, ok := p.inbox.Poll(); ok; e, ok = p.inbox.Poll() {
		switch e.Kind {
		case Records:
			for done := false; !done; {
				done = read(e.Batch, func(w int64) bool { *watermark = w; return random.IntN(2) == 0 })
			}
		case Watermark:
			*watermark = e.Watermark
		default:
			got = append(got, arrival{-1, *watermark})
		}
	}
	return got
}

func TestRecordsWatermarksAndBarriersKeepTheirOrder(t *testing.T) {
	for seed := range uint64(20) {
		random, p := rand.New(rand.NewPCG(seed, 0)), newPipe()
		sent, received := int64(math.MinInt64), int64(math.MinInt64)
		var got, want []arrival
		for i := range int64(200) {
			switch n := random.IntN(10); {
			case i == 199 || n == 0:
				p.Broadcast(Element{Kind: Barrier, Barrier: new(message.Barrier)})
				want = append(want, arrival{-1, sent})
			case n == 1:
				p.Flush()
			case n < 6:
				sent = i
				p.Advance(sent)
			default:
				for range random.IntN(p.size) {
					want = append(want, arrival{int(p.added.Load()), sent})
					p.add(1)
				}
			}
			if i == 199 || p.Blocked() {
				got = append(got, p.drain(random, &received)...)
			}
		}
		if !slices.Equal(got, want) {
			t.Fatalf("seed %d: the %d arrivals differ from the %d that were sent", seed, len(got), len(want))
		}
	}
}

func TestFullChannelStopsItsProducerUntilHalfIsRead(t *testing.T) {
	p := newPipe()
	for !p.signal.Interrupted() {
		p.add(1)
	}
	if n := int(p.added.Load()); n != maxCapacity*p.size+1 {
		t.Fatalf("interrupted after %d items, in batches of %d", n, p.size)
	}
	<-p.signal.Woken()
	p.Flush() // must not add to a full channel
	for range maxCapacity / 2 {
		if !p.Blocked() || len(p.signal.Woken()) > 0 {
			t.Fatal("the producer goes on too soon")
		}
		p.inbox.Poll()
	}
	if p.Blocked() || len(p.signal.Woken()) == 0 {
		t.Fatal("the producer is not woken")
	}
}

// A task flushes between finding itself blocked and going to sleep. That flush may widen the window.
func TestStoppedProducerIsWokenWhileItsWindowGrows(t *testing.T) {
	for seed := range uint64(200) {
		random := rand.New(rand.NewPCG(seed, 0))
		p := newColdPipe()
		for range 50 {
			for !p.Blocked() {
				p.add(1)
			}
			if random.IntN(2) == 0 {
				p.inbox.Poll()
			}
			select {
			case <-p.signal.Woken():
			default:
			}
			if !p.Blocked() {
				continue
			}
			p.Flush()
			for len(p.signal.Woken()) == 0 {
				if _, ok := p.inbox.Poll(); !ok {
					t.Fatalf("seed %d: the channel is empty, and its producer sleeps on", seed)
				}
			}
		}
	}
}

func TestElementsOfABlockedChannelStillFillIt(t *testing.T) {
	p := newPipe()
	p.inbox.Block(0)
	for range maxCapacity {
		p.add(1)
		p.Flush()
		p.inbox.Poll()
	}
	if !p.Blocked() {
		t.Error("alignment lets the producer buffer without bound")
	}
}

func TestOverdraftIsBounded(t *testing.T) {
	for _, end := range []string{"the consumer reads", "the task is cancelled"} {
		t.Run(end, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				p := newPipe()
				total := 3 * overdraft * p.size
				go p.add(total) // as one record's output
				synctest.Wait()
				if n := int(p.added.Load()); n != overdraft*p.size {
					t.Errorf("%d items are in flight, in batches of %d", n, p.size)
				}

				want := total - p.size // the last batch is still with the producer
				if end == "the task is cancelled" {
					p.failed.Store(true)
					p.signal.Interrupt()
					want = overdraft * p.size
				}
				var got []arrival
				for before := -1; before < len(got); synctest.Wait() {
					before = len(got)
					got = append(got, p.drain(rand.New(rand.NewPCG(0, 0)), new(int64))...)
				}
				if len(got) != want || int(p.added.Load()) != total {
					t.Errorf("%d of %d items were added, and %d arrived; want %d", p.added.Load(), total, len(got), want)
				}
			})
		})
	}
}

func TestFailedTaskSendsNothing(t *testing.T) {
	p := newPipe()
	p.add(1)
	p.failed.Store(true)
	p.Broadcast(Element{Kind: Barrier})
	if e, ok := p.inbox.Poll(); ok {
		t.Errorf("got %+v", e)
	}
}

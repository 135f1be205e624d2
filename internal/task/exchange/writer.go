package exchange

import (
	"math"
	"reflect"
	"sync"
	"unsafe"

	"github.com/weir/weir/internal/base/apart"
	"github.com/weir/weir/internal/base/mailbox"
	"github.com/weir/weir/internal/codec"
)

const (
	minBatch = 32
	// bufferBytes is what one writer should buffer at most, so that memory grows
	// slowly with parallelism and with the size of a record.
	bufferBytes = 256 << 10
)

// An Output is the sending end of one edge in one task, whatever it carries.
type Output interface {
	// Advance notes the watermark, which goes out with the next records or flush.
	Advance(watermark int64)
	// Flush sends what is buffered, except into channels that are full; the task
	// is woken when those have room.
	Flush()
	// Broadcast sends what is buffered and then e, to all consumers.
	Broadcast(e Element)
	// Blocked reports whether the task should wait for a consumer.
	Blocked() bool
	// Sent returns the number of records that have gone out.
	Sent() int64
}

// A Producer is the task that writes.
type Producer interface {
	Signal() *mailbox.Signal
	// AwaitRoom waits for the signal.
	AwaitRoom()
	// Failed reports whether the task has failed or is being cancelled. In both
	// cases it has been interrupted.
	Failed() bool
}

// A Writer is an [Output] of items of type E.
type Writer[E any] struct {
	producer  Producer
	now       func() int64
	lanes     []lane[E]
	watermark int64
	size      int // the most items in a batch
	sent      int64
	full      []*Channel
	pool      sync.Pool
}

type lane[E any] struct {
	items     []E // batch's, while it fills
	watermark int64
	batch     *batch[E]
	channel   *Channel
	window    *window
}

func (l *lane[E]) full() bool { return l.channel.queued.Load() >= l.window.capacity() }

// NewWriter returns a writer to the channels.
func NewWriter[E any](producer Producer, channels []*Channel, limits Limits) *Writer[E] {
	var item E
	w := apart.New[Writer[E]]()
	w.producer = producer
	w.lanes = apart.Slice[lane[E]](len(channels))
	w.watermark = math.MinInt64
	w.now = limits.Now
	w.size = min(max(bufferBytes/int(unsafe.Sizeof(item))/len(channels), minBatch), limits.Batch)
	for i, c := range channels {
		maxWait := limits.Wait
		if c.unbounded {
			maxWait = 0
		}
		w.lanes[i] = lane[E]{channel: c, watermark: math.MinInt64, window: newWindow(w.size, maxWait)}
	}
	return w
}

// Next is the usual case of Add, small enough to be inlined. Otherwise it returns nil.
func (w *Writer[E]) Next(channel int) *E {
	l := &w.lanes[channel]
	n := len(l.items)
	if n == cap(l.items) || l.watermark != w.watermark {
		return nil
	}
	l.items = l.items[:n+1]
	return &l.items[n]
}

// Add returns the place for the next item of a channel, which the caller fills.
func (w *Writer[E]) Add(channel int) *E {
	w.prepare(&w.lanes[channel])
	return w.Next(channel)
}

func (w *Writer[E]) prepare(l *lane[E]) {
	switch n := len(l.items); {
	case n < cap(l.items):
	case l.batch != nil && n < w.size && l.full():
		// The task would have stopped by now, were it not in the middle of a record. It cannot
		// take a barrier until that ends, so the overdraft is in whole batches.
		l.items = l.batch.items[:n:min(n+l.window.batch(), w.size)]
	default:
		if w.sendBatch(l) >= overdraft {
			w.wait(l.channel)
		}
		w.open(l)
	}
	if l.watermark != w.watermark {
		l.watermark = w.watermark
		l.batch.marks = append(l.batch.marks, mark{len(l.items), w.watermark})
	}
}

// open begins a batch.
func (w *Writer[E]) open(l *lane[E]) {
	b, _ := w.pool.Get().(*batch[E])
	if b == nil {
		b = &batch[E]{items: make([]E, 0, w.size), pool: &w.pool, pointers: codec.HasPointers(reflect.TypeFor[E]())}
	}
	size := l.window.batch()
	if !b.pointers {
		// The consumer's core has the batch in its cache. One sweep takes it back
		// faster than the stores of single records, each of which would wait for it.
		clear(b.items[:size])
	}
	l.batch, l.items = b, b.items[:0:size]
}

func (w *Writer[E]) wait(c *Channel) {
	for !c.hasRoom() && !w.producer.Failed() {
		w.producer.AwaitRoom()
	}
	w.producer.Signal().Wake() // one of those may have been for the task's main loop
}

func (w *Writer[E]) sendBatch(l *lane[E]) int32 {
	b := l.batch
	if b == nil {
		return 0
	}
	records := len(l.items)
	w.sent += int64(records)
	b.items, l.batch, l.items = b.items[:records], nil, nil
	return w.send(l, Element{Kind: Records, Batch: b}, records)
}

func (w *Writer[E]) send(l *lane[E], e Element, records int) int32 {
	// What a task computes after its state has failed it is not to be trusted.
	if w.producer.Failed() {
		return 0
	}
	c := l.channel
	n := c.send(e)
	l.window.adjust(w.now(), records, n)
	capacity := l.window.capacity()
	// The consumer wakes the producer only as the queue passes resumeAt, so it may miss one that moves.
	if resumeAt := capacity / 2; resumeAt != c.resumeAt.Load() {
		c.resumeAt.Store(resumeAt)
		w.producer.Signal().Wake()
	}
	if n >= capacity {
		w.full = append(w.full, c)
		w.producer.Signal().Interrupt()
	}
	return n
}

func (w *Writer[E]) flush(l *lane[E]) {
	switch {
	case l.watermark == w.watermark:
	case l.batch != nil:
		l.batch.marks = append(l.batch.marks, mark{len(l.items), w.watermark})
	default:
		w.send(l, Element{Kind: Watermark, Watermark: w.watermark}, 0)
	}
	l.watermark = w.watermark
	w.sendBatch(l)
}

// Sent implements [Output].
func (w *Writer[E]) Sent() int64 { return w.sent }

// Advance implements [Output].
func (w *Writer[E]) Advance(watermark int64) { w.watermark = watermark }

// Flush implements [Output].
func (w *Writer[E]) Flush() {
	for i := range w.lanes {
		if l := &w.lanes[i]; !l.full() {
			w.flush(l)
		}
	}
}

// Broadcast implements [Output].
func (w *Writer[E]) Broadcast(e Element) {
	for i := range w.lanes {
		w.flush(&w.lanes[i])
		w.send(&w.lanes[i], e, 0)
	}
}

// Blocked implements [Output].
func (w *Writer[E]) Blocked() bool {
	for n := len(w.full); n > 0; n-- {
		if !w.full[n-1].hasRoom() {
			return true
		}
		w.full = w.full[:n-1]
	}
	return false
}

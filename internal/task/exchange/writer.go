package exchange

import (
	"math"
	"unsafe"

	"github.com/weir/weir/internal/base/apart"
	"github.com/weir/weir/internal/base/erased"
	"github.com/weir/weir/internal/base/mailbox"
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

// A Writer is an [Output] that the task adds items to.
type Writer struct {
	producer  Producer
	now       func() int64
	lanes     []lane
	watermark int64
	size      int // the most items in a batch
	sent      int64
	full      []*Channel
	pool      *Pool
	itemSize  uintptr
}

type lane struct {
	items     erased.Slice // batch's, while it fills
	watermark int64
	batch     *batch
	channel   *Channel
	window    *window
}

func (l *lane) full() bool { return l.channel.queued.Load() >= l.window.capacity() }

// NewWriter returns a writer of items of a type to the channels.
func NewWriter(item *erased.Type, producer Producer, channels []*Channel, limits Limits) *Writer {
	w := apart.New[Writer]()
	w.producer = producer
	w.pool = NewPool(item)
	w.itemSize = item.Size
	w.lanes = apart.Slice[lane](len(channels))
	w.watermark = math.MinInt64
	w.now = limits.Now
	w.size = min(max(bufferBytes/int(item.Size)/len(channels), minBatch), limits.Batch)
	for i, c := range channels {
		maxWait := limits.Wait
		if c.unbounded {
			maxWait = 0
		}
		w.lanes[i] = lane{channel: c, watermark: math.MinInt64, window: newWindow(w.size, maxWait)}
	}
	return w
}

// Next is the usual case of [Writer.Add], and returns nil in any other. Item only types the result.
// It is generic so that it can be inlined in the user's package, where its callers are compiled.
func Next[Item any](w *Writer, channel int) *Item {
	l := &w.lanes[channel]
	n := l.items.Len
	if n == l.items.Cap || l.watermark != w.watermark {
		return nil
	}
	l.items.Len++
	return (*Item)(unsafe.Add(l.items.Base, uintptr(n)*w.itemSize))
}

// Add returns the place for the next item of a channel, which the caller fills.
func (w *Writer) Add(channel int) unsafe.Pointer {
	w.prepare(&w.lanes[channel])
	return unsafe.Pointer(Next[struct{}](w, channel))
}

func (w *Writer) prepare(l *lane) {
	switch n := l.items.Len; {
	case n < l.items.Cap:
	case l.batch != nil && n < w.size && l.full():
		// The task would have stopped by now, were it not in the middle of a record. It cannot
		// take a barrier until that ends, so the overdraft is in whole batches.
		l.items.Cap = min(n+l.window.batch(), w.size)
	default:
		if w.sendBatch(l) >= overdraft {
			w.wait(l.channel)
		}
		w.open(l)
	}
	if l.watermark != w.watermark {
		l.watermark = w.watermark
		l.batch.marks = append(l.batch.marks, mark{l.items.Len, w.watermark})
	}
}

// open begins a batch.
func (w *Writer) open(l *lane) {
	l.batch = w.pool.get(w.size)
	l.items = w.pool.item.Cut(l.batch.items, 0, l.window.batch())
	if !w.pool.pointers {
		// The consumer's core has the batch in its cache. One sweep takes it back
		// faster than the stores of single records, each of which would wait for it.
		w.pool.item.Clear(l.items)
	}
	l.items.Len = 0
}

func (w *Writer) wait(c *Channel) {
	for !c.hasRoom() && !w.producer.Failed() {
		w.producer.AwaitRoom()
	}
	w.producer.Signal().Wake() // one of those may have been for the task's main loop
}

func (w *Writer) sendBatch(l *lane) int32 {
	b := l.batch
	if b == nil {
		return 0
	}
	records := l.items.Len
	w.sent += int64(records)
	b.items.Len = records
	l.batch = nil
	l.items = erased.Slice{}
	return w.send(l, Element{Kind: Records, Batch: b}, records)
}

func (w *Writer) send(l *lane, e Element, records int) int32 {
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

func (w *Writer) flush(l *lane) {
	switch {
	case l.watermark == w.watermark:
	case l.batch != nil:
		l.batch.marks = append(l.batch.marks, mark{l.items.Len, w.watermark})
	default:
		w.send(l, Element{Kind: Watermark, Watermark: w.watermark}, 0)
	}
	l.watermark = w.watermark
	w.sendBatch(l)
}

// Sent implements [Output].
func (w *Writer) Sent() int64 { return w.sent }

// Advance implements [Output].
func (w *Writer) Advance(watermark int64) { w.watermark = watermark }

// Flush implements [Output].
func (w *Writer) Flush() {
	for i := range w.lanes {
		if l := &w.lanes[i]; !l.full() {
			w.flush(l)
		}
	}
}

// Broadcast implements [Output].
func (w *Writer) Broadcast(e Element) {
	for i := range w.lanes {
		w.flush(&w.lanes[i])
		w.send(&w.lanes[i], e, 0)
	}
}

// Blocked implements [Output].
func (w *Writer) Blocked() bool {
	for n := len(w.full); n > 0; n-- {
		if !w.full[n-1].hasRoom() {
			return true
		}
		w.full = w.full[:n-1]
	}
	return false
}

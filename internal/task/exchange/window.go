package exchange

const (
	// minWindow lets the consumer work on one record while the producer makes the next.
	minWindow = 2
	// history is the number of sends that a window remembers. It exceeds maxCapacity.
	history = 16
)

// Limits bound what a writer puts into its channels.
type Limits struct {
	// Batch is the most records in one.
	Batch int
	// Wait is how long, in milliseconds, the oldest element should have been in a channel when
	// the next is sent. Zero is no limit.
	Wait int64
	// Now gives the time in milliseconds.
	Now func() int64
}

// A window bounds the records in one channel by the time that its consumer takes over them, as
// Flink's buffer debloating does. Otherwise a barrier, and with it a stop, would wait for minutes
// behind a slow operator.
//
// Like TCP's, it starts small and at most doubles each time the consumer has taken what it
// allowed, so a consumer never gets much more than it has shown that it can handle. It shrinks in
// proportion once the oldest element has waited too long. The producer sees all that from the
// number of elements in the channel, so it works across a network too.
type window struct {
	records int // that may be queued
	most    int // records in a batch at full speed
	maxWait int64
	sends   uint
	sent    [history]send
}

// A send describes an element as it went into the channel.
type send struct {
	at      int64 // in milliseconds
	records int32 // in the element
	window  int32 // at the time
}

// newWindow returns one that is wide open for good if maxWait is zero.
func newWindow(batch int, maxWait int64) *window {
	w := &window{records: minWindow, most: batch, maxWait: maxWait}
	if maxWait == 0 {
		w.records = batch * maxCapacity
	}
	return w
}

// batch returns the number of records at which a batch is sent.
func (w *window) batch() int { return max(w.records/maxCapacity, 1) }

// capacity returns the number of elements at which the channel is full.
func (w *window) capacity() int32 { return int32(min(w.records, maxCapacity)) }

// adjust takes the news of a send, after which so many elements are queued.
func (w *window) adjust(now int64, records int, queued int32) {
	if w.maxWait == 0 {
		return
	}
	w.sent[w.sends%history] = send{at: now, records: int32(records), window: int32(w.records)}
	w.sends++
	back := func(n int32) send { return w.sent[(w.sends-uint(n))%history] }

	oldest := back(min(max(queued, 1), history))
	waited := max(now-oldest.at, 1)
	fitting := int(int64(oldest.window) * w.maxWait / waited)
	switch {
	case waited > w.maxWait:
		w.records = max(min(w.records, fitting), minWindow)
	case queued < history:
		// A batch that was sent before it was full proves no more than its own size.
		taken := back(queued + 1)
		proven := int(min(taken.window, taken.records*maxCapacity))
		w.records = max(w.records, min(2*proven, fitting, w.most*maxCapacity))
	}
}

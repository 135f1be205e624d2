package output

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"math"
	"slices"
	"time"

	"github.com/weir/weir/connector/file/internal/format"
)

// Limits bound what a [Spooler] holds, however many partitions are open.
type Limits struct {
	// BufferBytes and BufferSpans are the most that wait in memory.
	BufferBytes, BufferSpans int
	// PartBytes is the most of one part's records. A recovery has to convert them.
	PartBytes int64
	// SpoolBytes and Runs are the most that the spool and its index may reach. Then the oldest parts
	// are completed, whatever their size.
	SpoolBytes int64
	Runs       int
	// SegmentBytes is how much a busy writer lets come together before it starts on a segment.
	SegmentBytes int64
}

// DefaultLimits keep a subtask to some tens of megabytes of memory, and to some tens of descriptors.
var DefaultLimits = Limits{BufferBytes: 4 << 20, BufferSpans: 1 << 16, PartBytes: 1 << 30, SpoolBytes: 2 << 30, Runs: 1 << 19, SegmentBytes: 16 << 20}

// A Spooler writes the files of one subtask by way of a spool.
//
// Records are encoded into one buffer, and go from there to the spool, sorted by their parts. A part
// that is due is closed, and a goroutine converts its records into a staged file. Until that is done,
// checkpoints have the part as an open one, and a recovery would convert it from the segments.
type Spooler[T any] struct {
	spooling
	router router[T]
	encode func(T) error
}

// spooling is a [Spooler] without the type of its records.
type spooling struct {
	folder    Folder
	converter converter
	start     Start
	subtask   int
	rolling   Rolling
	limits    Limits
	extension string
	header    []byte
	// periodLength is that of the level of time, or zero.
	periodLength int64

	buf bytes.Buffer
	// buffered are the parts that have records in buf, in spans many stretches.
	buffered []*spooled
	spans    int
	frames   []byte

	created int
	// open is by partition. unfinished has those and the closed ones, oldest first, and closed
	// has the latter in the order in which they were closed.
	open               map[string]*spooled
	unfinished, closed []*spooled
	complete           []Part
	// ratio is the size of the last file by that of its records.
	ratio float64

	scratch  scratch
	runs     int
	segments segments

	// boundary is the end of the latest period that the watermark has passed, and reported the last
	// transaction's [Time.Passed].
	boundary, reported int64
	// stop ends the conversions.
	stop context.CancelFunc
}

// spooled is a part whose records are in the buffer and the spool.
type spooled struct {
	// Part is as an open one in a transaction.
	Part
	counter int
	opened  time.Time
	// from is the end of the spool when the part was created.
	from int64
	// dueAt is the boundary at which the part is closed: the end of its period or, for late
	// records, the next one.
	dueAt int64
	spans [][2]int
	runs  []run

	// converted is made when the part is closed, and is closed once staged and err are set.
	converted chan struct{}
	staged    Part
	err       error
}

// farthest bounds a watermark, so that no sum overflows.
const farthest = 1 << 62

// NewSpooler returns a writer, which touches nothing until it gets a record.
func NewSpooler[T any](f Folder, start Start, subtask int, rolling Rolling, limits Limits, encoding format.Encoding[T], levels []Level[T]) *Spooler[T] {
	w := &Spooler[T]{router: newRouter(levels)}
	w.spooling = spooling{
		folder: f, start: start, subtask: subtask, rolling: rolling, limits: limits,
		extension: encoding.Extension, header: encoding.Header, periodLength: w.router.length,
		open: map[string]*spooled{}, ratio: 1, scratch: scratch{dir: f.medium().scratchDir()},
		boundary: -farthest, reported: math.MinInt64,
	}
	if f.Bulk == nil {
		w.extension = rolling.extend(w.extension)
	}
	w.folder.ctx, w.stop = context.WithCancel(f.ctx)
	w.segments = segments{folder: w.folder, prefix: partPrefix(start, subtask), scratch: &w.scratch}
	w.converter = w.folder.newConverter()
	w.encode = encoding.NewEncoder(&w.buf)
	return w
}

// Write adds a record. After an error other than a [weir.BadRecord], the writer can only be closed.
func (w *Spooler[T]) Write(v T) error {
	from := w.buf.Len()
	err := w.router.route(v)
	if err == nil {
		err = w.encode(v)
	}
	if err != nil {
		w.buf.Truncate(from)
		return w.folder.badRecord(err)
	}
	p := w.open[string(w.router.folder)]
	if p == nil {
		p, err = w.create(string(w.router.folder), w.router.period())
		if err != nil {
			return err
		}
	}
	return w.add(p, from)
}

func (w *spooling) create(partition string, period Period) (*spooled, error) {
	if w.created == 0 {
		if err := w.folder.claim(w.start); err != nil {
			return nil, err
		}
	}
	p := &spooled{counter: w.created, opened: time.Now(), from: w.scratch.end, dueAt: math.MaxInt64}
	p.Part = Part{Name: partName(w.start, w.subtask, p.counter, w.extension), Open: true, Spooled: true, Partition: partition, Period: period}
	if w.periodLength > 0 {
		p.dueAt = max(period.End, w.boundary+w.periodLength)
	}
	w.created++
	w.open[partition] = p
	w.unfinished = append(w.unfinished, p)
	return p, nil
}

// add gives a part the end of the buffer, from an offset on.
func (w *spooling) add(p *spooled, from int) error {
	to := w.buf.Len()
	if n := len(p.spans); n > 0 && p.spans[n-1][1] == from {
		p.spans[n-1][1] = to
	} else {
		if n == 0 {
			w.buffered = append(w.buffered, p)
		}
		p.spans = append(p.spans, [2]int{from, to})
		w.spans++
	}
	p.Size += int64(to - from)

	isFull := float64(p.Size+int64(len(w.header)))*w.ratio >= float64(w.rolling.MaxBytes) || p.Size >= w.limits.PartBytes
	if !isFull && to < w.limits.BufferBytes && w.spans < w.limits.BufferSpans {
		return nil
	}
	if err := w.flush(); err != nil {
		return err
	}
	if isFull {
		w.close(p)
		// Two parts are converted at once. More that waited would only lengthen a recovery.
		if err := w.collect(len(w.closed) - 2); err != nil {
			return err
		}
	}
	if err := w.segments.writeAhead(w.needed(), w.limits.SegmentBytes); err != nil {
		return err
	}
	return w.keepToLimits()
}

// flush moves the buffer to the spool, with a frame for each part.
func (w *spooling) flush() error {
	if len(w.buffered) == 0 {
		return nil
	}
	w.frames = w.frames[:0]
	ends := make([]int, len(w.buffered))
	for i, p := range w.buffered {
		start := len(w.frames)
		w.frames = append(w.frames, make([]byte, frameHeaderSize)...)
		for _, span := range p.spans {
			w.frames = append(w.frames, w.buf.Bytes()[span[0]:span[1]]...)
		}
		sealFrame(w.frames[start:], p.counter)
		ends[i] = len(w.frames)
		p.spans = nil
	}
	all, err := w.scratch.append(w.frames)
	if err != nil {
		return err
	}
	start := 0
	for i, p := range w.buffered {
		p.runs = append(p.runs, all.records(start, ends[i]))
		start = ends[i]
	}
	w.runs += len(w.buffered)
	w.buffered = nil
	w.spans = 0
	w.buf.Reset()
	return nil
}

// keepToLimits completes the oldest parts while the spool is too large. The buffer must be empty.
func (w *spooling) keepToLimits() error {
	err := w.collect(0)
	for err == nil && (w.scratch.end-w.needed() > w.limits.SpoolBytes || w.runs > w.limits.Runs) {
		oldest := w.unfinished[0]
		w.close(oldest)
		err = w.collect(slices.Index(w.closed, oldest) + 1)
	}
	return err
}

// needed returns the offset before which the spool has nothing of an unfinished part.
func (w *spooling) needed() int64 {
	if len(w.unfinished) == 0 {
		return w.scratch.end
	}
	return w.unfinished[0].from
}

// close has a part converted. The buffer must be empty.
func (w *spooling) close(p *spooled) {
	if p.converted != nil {
		return
	}
	delete(w.open, p.Partition)
	p.converted = make(chan struct{})
	w.closed = append(w.closed, p)
	go func() {
		defer close(p.converted)
		m := w.folder.medium()
		p.staged = Part{Name: p.Name, Partition: p.Partition, Period: p.Period}
		p.staged.Dir, p.err = m.location()
		if p.err == nil {
			p.err = w.converter.convert(p.Part, w.header, p.runs, func(write func(io.Writer) error) error { return m.stage(&p.staged, write) })
		}
	}()
}

// collect takes in the parts that have been converted, and waits until there are at least so many.
func (w *spooling) collect(least int) error {
	n := 0
	for ; n < len(w.closed) && (n < least || isClosed(w.closed[n].converted)); n++ {
		p := w.closed[n]
		<-p.converted
		if p.err != nil {
			return p.err
		}
		w.complete = append(w.complete, p.staged)
		w.runs -= len(p.runs)
		p.runs = nil
		// The footer of a small file says little of a large one.
		if 4*p.staged.Size >= w.rolling.MaxBytes || p.Size >= w.rolling.MaxBytes {
			w.ratio = float64(p.staged.Size) / float64(p.Size+int64(len(w.header)))
		}
		p.Spooled = false
	}
	if n > 0 {
		w.closed = slices.Delete(w.closed, 0, n)
		w.unfinished = slices.DeleteFunc(w.unfinished, func(p *spooled) bool { return !p.Spooled })
		w.scratch.dropBefore(min(w.needed(), w.segments.reading()))
	}
	return nil
}

func isClosed(c chan struct{}) bool {
	select {
	case <-c:
		return true
	default:
		return false
	}
}

// Watermark notes how far event time has come.
func (w *spooling) Watermark(t time.Time) {
	if w.periodLength > 0 {
		w.boundary = floorTo(min(max(t.UnixMilli(), -farthest), farthest)+1, w.periodLength)
	}
}

// Prepare makes all records durable. ok is false if the transaction says nothing.
func (w *spooling) Prepare(closeAll bool) (txn Prepared, ok bool, _ error) {
	if err := w.flush(); err != nil {
		return txn, false, err
	}
	closeAll = closeAll || w.rolling.Age == 0
	for _, p := range w.unfinished {
		if closeAll || p.dueAt <= w.boundary || time.Since(p.opened) >= w.rolling.Age {
			w.close(p)
		}
	}
	if closeAll {
		if err := w.collect(len(w.closed)); err != nil {
			return txn, false, err
		}
	}
	if err := w.keepToLimits(); err != nil {
		return txn, false, err
	}
	// So far a restart would write the records again. Once the checkpoint is complete, none would.
	if err := w.folder.forEach(len(w.complete), func(i int) error { return w.folder.checkStaged(w.complete[i]) }); err != nil {
		return txn, false, err
	}
	spool, err := w.persist()
	if err != nil {
		return txn, false, err
	}
	txn = Prepared{Parts: w.complete, Spool: spool, Time: w.time()}
	w.complete = nil
	for _, p := range w.unfinished {
		txn.Parts = append(txn.Parts, p.Part)
	}
	return txn, len(txn.Parts) > 0 || w.periodLength > 0, nil
}

func (f Folder) checkStaged(p Part) error {
	staged := txnPart{Part: p}
	_, err := f.medium().find(&staged)
	if err == nil && !staged.presence.isUnpublished() {
		return fmt.Errorf("%s: the unfinished file %s has vanished", f.Dir, p.Name)
	}
	return err
}

// persist makes the frames durable that unfinished parts have gained.
func (w *spooling) persist() (spool Spool, err error) {
	spool.Spent, err = w.segments.persist(w.needed())
	if err == nil && len(w.unfinished) > 0 {
		spool.Dir, err = w.folder.medium().location()
		spool.Header = w.header
		spool.End = w.scratch.end
	}
	if err == nil {
		w.scratch.dropBefore(w.needed())
	}
	return spool, err
}

// time returns how far the subtask has come, which the parts that are being converted hold back.
func (w *spooling) time() Time {
	if w.periodLength == 0 {
		return Time{}
	}
	passed := w.boundary
	for _, p := range w.unfinished {
		passed = min(passed, p.dueAt-w.periodLength)
	}
	t := Time{Passed: passed, Advanced: passed != w.reported}
	w.reported = passed
	return t
}

// Close ends the conversions. The next recovery removes what they have staged.
func (w *spooling) Close() error {
	w.stop()
	for _, p := range w.closed {
		<-p.converted
	}
	_ = w.segments.await() // No checkpoint needs a segment that is still being written.
	w.scratch.dropBefore(w.scratch.end)
	return nil
}

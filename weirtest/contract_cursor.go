package weirtest

import (
	"context"
	"io"
	"time"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/mailbox"
	"github.com/weir/weir/internal/message"
	"github.com/weir/weir/internal/operator"
	"github.com/weir/weir/internal/snapshot"
)

// A cursor reads one split without a job. It asks for a pause after every record, and
// notes the position there.
type cursor[T, P any] struct {
	v      *verdict
	split  weir.Split[P]
	reader weir.Reader[T, P] // nil once closed
	cancel context.CancelFunc
	out    *weir.Collector[T]

	numbers  []int
	marks    []mark[P]
	ended    bool
	rejected error
}

// A mark is a position that a reader has reported after so many records.
type mark[P any] struct {
	position P
	read     int
}

func openCursor[T, P any](v *verdict, source weir.Source[T, P], split weir.Split[P], number func(T) int) *cursor[T, P] {
	ctx, cancel := context.WithCancel(v.t.Context())
	c := &cursor[T, P]{v: v, split: split, cancel: cancel}
	c.out = pausingCollector(func(record T) { c.numbers = append(c.numbers, number(record)) }, func(err error) { c.rejected = err })
	var err error
	c.reader, err = source.Open(ctx, split, func() {})
	v.ok("Open", err)
	v.t.Cleanup(func() {
		if c.reader != nil {
			c.reader.Close()
		}
	})
	c.mark()
	return c
}

func (c *cursor[T, P]) mark() {
	c.marks = append(c.marks, mark[P]{stored(c.v, c.reader.Position()), len(c.numbers)})
}

// read calls Read once, and returns how long that took.
func (c *cursor[T, P]) read() (took time.Duration) {
	reader, before, result := c.reader, len(c.numbers), make(chan error, 1)
	go func() {
		began := time.Now()
		err := reader.Read(c.out)
		took = time.Since(began)
		result <- err
	}()
	select {
	case err := <-result:
		if c.ended = err == io.EOF; !c.ended { //nolint:errorlint // the job does not unwrap it either
			c.v.ok("Read", err)
		}
	case <-time.After(patience):
		c.reader = nil // it is still in use
		c.v.failf("Read waits for data: a call for split %q has not returned in %v", c.split.ID, patience)
	}
	c.v.ok("Read rejects a record", c.rejected)
	if c.ended || len(c.numbers) > before {
		c.mark()
	}
	return took
}

// drain reads what is at hand, but stops once it has more than limit records.
func (c *cursor[T, P]) drain(limit int) {
	for had := -1; !c.ended && had < len(c.numbers) && len(c.numbers) <= limit; {
		had = len(c.numbers)
		c.read()
	}
}

func (c *cursor[T, P]) close() {
	reader := c.reader
	c.reader = nil
	c.v.ok("Close", reader.Close())
	c.cancel()
}

// pausingCollector returns a collector whose turn is always over. Only a source operator
// can make one, so it is taken from the first turn of a reader that does nothing else.
func pausingCollector[T any](emit func(T), reject func(error)) *weir.Collector[T] {
	task := &operator.Task{Interrupts: mailbox.NewSignal(), Send: func(message.EventBody) {}}
	taker := new(collectorTaker[T])
	source := operator.NewSource(&operator.Env{Task: task}, operator.SourceSpec[T]{
		Open:   func(snapshot.Split, func()) (operator.SplitReader[T], error) { return taker, nil },
		Emit:   func(record T, _ int64) { emit(record) },
		Reject: func(_ string, err error) { reject(err) },
	})
	source.Start(taker)
	_ = source.Assign(message.Splits{Assigned: make([]snapshot.Split, 1)}) // Open cannot fail
	source.Step(0)
	return (*weir.Collector[T])(taker.taken)
}

type collectorTaker[T any] struct{ taken *operator.Collector[T] }

func (t *collectorTaker[T]) Read(c *operator.Collector[T]) error {
	t.taken = c
	return nil
}

func (*collectorTaker[T]) Position() ([]byte, error) { return nil, nil }
func (*collectorTaker[T]) Unread() (int64, bool)     { return 0, false }
func (*collectorTaker[T]) Close() error              { return nil }
func (*collectorTaker[T]) Watermark(int64)           {}
func (*collectorTaker[T]) Idle(bool)                 {}

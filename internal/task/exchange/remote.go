package exchange

import (
	"encoding/binary"
	"errors"

	"github.com/weir/weir/internal/base/erased"
)

// A channel between two processes has a half in each. An element counts as queued in the
// producer's half until the consumer has taken it. So each channel has its own credit, and
// what carries many of them can accept all that arrives.

// Outgoing returns the producer's half. Its task calls send with each element, which must
// neither wait nor keep a batch.
func Outgoing(send func(Element)) *Channel { return &Channel{export: send} }

// Credit tells an outgoing half that the consumer has taken an element.
func (c *Channel) Credit() { c.dequeue() }

// Incoming returns the consumer's half. Its task calls taken for each element.
func Incoming(taken func()) *Channel { return &Channel{taken: taken} }

// Receive hands an element to an incoming half. It never waits.
func (c *Channel) Receive(e Element) { c.send(e) }

// Packed is a batch as bytes, which no [Reader] takes: the numbers of its items and its
// marks, each mark as its difference from the last, and the items.
type Packed []byte

func (Packed) release() {}

// ErrMalformed is the error of bytes that [Pack] has not written.
var ErrMalformed = errors.New("the batch is malformed")

// Pack appends a batch that no [Reader] has begun. Each item must take a byte or more.
func Pack(dst []byte, opaque Batch, appendItems func([]byte, erased.Slice) ([]byte, error)) ([]byte, error) {
	b := opaque.(*batch)
	dst = binary.AppendUvarint(binary.AppendUvarint(dst, uint64(b.items.Len)), uint64(len(b.marks)))
	var last mark
	for _, m := range b.marks {
		dst = binary.AppendUvarint(binary.AppendUvarint(dst, uint64(m.index-last.index)), uint64(m.watermark-last.watermark))
		last = m
	}
	return appendItems(dst, b.items)
}

// Unpack is the inverse of [Pack]. The batch comes from pool, and goes back when it is read.
func Unpack(src Packed, pool *Pool, fillItems func([]byte, erased.Slice) error) (Batch, error) {
	sound := true
	next := func() uint64 {
		v, n := binary.Uvarint(src)
		sound, src = sound && n > 0, src[max(n, 0):]
		return v
	}
	items, marks := next(), next()
	if !sound || items > uint64(len(src)) || marks > uint64(len(src)) {
		return nil, ErrMalformed
	}
	b := pool.get(int(items))
	var last mark
	for range marks {
		gap, rise := next(), next()
		if !sound || gap > items-uint64(last.index) {
			return nil, ErrMalformed
		}
		last = mark{last.index + int(gap), last.watermark + int64(rise)}
		b.marks = append(b.marks, last)
	}
	b.items.Len = int(items)
	return b, fillItems(src, b.items)
}

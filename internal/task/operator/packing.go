package operator

import (
	"encoding/binary"
	"fmt"
	"math"
	"slices"

	"github.com/weir/weir/internal/base/erased"
	"github.com/weir/weir/internal/codec"
	"github.com/weir/weir/internal/task/exchange"
)

// In a packed batch, each record is stored as the difference of its time from that of the record
// before, the length of its value, and the value.

// Pack appends a whole batch, with its watermarks, for Unpack in another process.
func (c *RecordCodec) Pack(dst []byte, b exchange.Batch) ([]byte, error) {
	return exchange.Pack(dst, b, func(dst []byte, items erased.Slice) (_ []byte, err error) {
		var last int64
		trusted := len(dst) + codec.TrialBytes
		for i := range items.Len {
			if len(dst) > trusted {
				if err := c.checkBatch(items); err != nil {
					return nil, err
				}
				trusted = math.MaxInt
			}
			item := c.edge.item.At(items, i)
			time := c.timeOf(item)
			// Most lengths fit in a byte, so the value is encoded in its place.
			dst = append(binary.AppendVarint(dst, *time-last), 0)
			last = *time
			start := len(dst)
			dst, err = c.Plan.Append(dst, item)
			if err != nil {
				return nil, err
			}
			if size := len(dst) - start; size < 0x80 {
				dst[start-1] = byte(size)
			} else {
				var length [binary.MaxVarintLen64]byte
				dst = slices.Replace(dst, start-1, start, binary.AppendUvarint(length[:0], uint64(size))...)
			}
		}
		return dst, nil
	})
}

// checkBatch returns an error if the encoded batch would be too large.
func (c *RecordCodec) checkBatch(items erased.Slice) error {
	err := checkSize(c.Plan, codec.MaxBytes, c.edge.item, items)
	if err != nil {
		return fmt.Errorf("a batch of %d records: %w", items.Len, err)
	}
	return nil
}

// Unpack is the inverse of Pack.
func (c *RecordCodec) Unpack(packed exchange.Packed) (exchange.Batch, error) {
	return exchange.Unpack(packed, c.pool, func(src []byte, items erased.Slice) error {
		var last int64
		for i := range items.Len {
			step, n := binary.Varint(src)
			size, m := binary.Uvarint(src[max(n, 0):])
			if n <= 0 || m <= 0 || size > uint64(len(src)-n-m) {
				return exchange.ErrMalformed
			}
			item := c.edge.item.At(items, i)
			time := c.timeOf(item)
			if err := c.Plan.Decode(src[n+m:][:size], item); err != nil {
				return err
			}
			last += step
			*time = last
			src = src[n+m+int(size):]
		}
		c.rekey(items)
		return nil
	})
}

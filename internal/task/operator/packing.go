package operator

import (
	"encoding/binary"
	"fmt"
	"math"
	"slices"

	"github.com/weir/weir/internal/codec"
	"github.com/weir/weir/internal/task/exchange"
)

// In a packed batch, each record is stored as the difference of its time from that of the record
// before, the length of its value, and the value.

func (c edgeCodec[T, E]) Pack(dst []byte, b exchange.Batch) ([]byte, error) {
	return exchange.Pack(dst, b, func(dst []byte, items []E) (_ []byte, err error) {
		var last int64
		trusted := len(dst) + codec.TrialBytes
		for i := range items {
			if len(dst) > trusted {
				if err := c.checkBatch(items); err != nil {
					return nil, err
				}
				trusted = math.MaxInt
			}
			value, time := c.parts(&items[i])
			// Most lengths fit in a byte, so the value is encoded in its place.
			dst = append(binary.AppendVarint(dst, *time-last), 0)
			last = *time
			start := len(dst)
			dst, err = c.Append(dst, value)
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
func (c edgeCodec[T, E]) checkBatch(items []E) error {
	err := checkSize(c.Codec, codec.MaxBytes, len(items), func(i int) *T {
		value, _ := c.parts(&items[i])
		return value
	})
	if err != nil {
		return fmt.Errorf("a batch of %d records: %w", len(items), err)
	}
	return nil
}

func (c edgeCodec[T, E]) Unpack(packed exchange.Packed) (exchange.Batch, error) {
	return exchange.Unpack(packed, c.unpacked, func(src []byte, items []E) error {
		var last int64
		for i := range items {
			step, n := binary.Varint(src)
			size, m := binary.Uvarint(src[max(n, 0):])
			if n <= 0 || m <= 0 || size > uint64(len(src)-n-m) {
				return exchange.ErrMalformed
			}
			value, time := c.parts(&items[i])
			if err := c.Codec.Decode(src[n+m:][:size], value); err != nil {
				return err
			}
			last += step
			*time = last
			src = src[n+m+int(size):]
		}
		c.complete(items)
		return nil
	})
}

package remote

import (
	"encoding/binary"
	"errors"

	"github.com/weir/weir/internal/task/exchange"
	"github.com/weir/weir/internal/task/message"
)

// A message on a link starts with the element's kind and its channel. The element's payload follows.

// A channelKey names a channel within its link.
type channelKey struct{ dataSet, producer, consumer int }

// creditKind marks a credit. The consumer sends one back for each element that it has taken,
// which allows the producer to send another.
const creditKind exchange.Kind = 0xFF

const headSize = 1 + 3*4

var (
	errMalformed = errors.New("a message is malformed")
	order        = binary.LittleEndian
)

func appendHead(dst []byte, key channelKey, kind exchange.Kind) []byte {
	dst = append(dst, byte(kind))
	for _, n := range [...]int{key.dataSet, key.producer, key.consumer} {
		dst = order.AppendUint32(dst, uint32(n))
	}
	return dst
}

func appendElement(dst []byte, key channelKey, e exchange.Element, pack func([]byte, exchange.Batch) ([]byte, error)) ([]byte, error) {
	dst = appendHead(dst, key, e.Kind)
	switch e.Kind {
	case exchange.Records:
		return pack(dst, e.Batch)
	case exchange.Watermark:
		return binary.Append(dst, order, e.Watermark)
	case exchange.Barrier:
		return binary.Append(dst, order, e.Barrier)
	default:
		return dst, nil
	}
}

// parseElement is the inverse of appendElement. The element may point into m.
func parseElement(m []byte) (key channelKey, e exchange.Element, err error) {
	if len(m) < headSize {
		return key, e, errMalformed
	}
	key = channelKey{int(order.Uint32(m[1:])), int(order.Uint32(m[5:])), int(order.Uint32(m[9:]))}
	e.Kind = exchange.Kind(m[0])
	m = m[headSize:]
	switch e.Kind {
	case exchange.Records:
		e.Batch = exchange.Packed(m)
	case exchange.Watermark:
		var watermark int64
		_, err = binary.Decode(m, order, &watermark)
		e.Watermark = watermark
	case exchange.Barrier:
		e.Barrier = new(message.Barrier)
		_, err = binary.Decode(m, order, e.Barrier)
	}
	return key, e, err
}

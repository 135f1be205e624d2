package table

import (
	"cmp"
	"encoding/binary"
	"math"
	"reflect"
)

// A direction is an order of values. State iterates only upwards, so each value is given a text that
// sorts in the direction's order. Those texts are stored, and must never change.
//
// A direction also names its state, so that no restore takes one order for the other.
type direction string

const (
	ascending  direction = "ascending"
	descending direction = "descending"
)

// sortKey returns the text of a value. Equal values have the same one, and NaN is the lowest, as in
// [cmp.Compare].
func sortKey[N cmp.Ordered](d direction, n N) string {
	const signBit = 1 << 63
	var room [8]byte
	key := room[:0]
	switch v := reflect.ValueOf(&n).Elem(); {
	case v.CanInt():
		key = binary.BigEndian.AppendUint64(key, uint64(v.Int())^signBit)
	case v.CanUint():
		key = binary.BigEndian.AppendUint64(key, v.Uint())
	case v.CanFloat():
		key = binary.BigEndian.AppendUint64(key, orderedBits(v.Float()))
	default:
		key = appendTerminated(key, v.String())
	}
	if d == descending {
		for i := range key {
			key[i] = ^key[i]
		}
	}
	return string(key)
}

// orderedBits returns a number that sorts as f does.
func orderedBits(f float64) uint64 {
	switch {
	case math.IsNaN(f):
		return 0
	case f < 0:
		return ^math.Float64bits(f)
	}
	return math.Float64bits(f) | 1<<63 // This also makes the two zeros one.
}

// appendTerminated appends text in a form that is no prefix of another's, so that inverting the
// bytes reverses the order.
func appendTerminated(key []byte, text string) []byte {
	for i := range len(text) {
		key = append(key, text[i])
		if text[i] == 0 {
			key = append(key, 1)
		}
	}
	return append(key, 0, 0)
}

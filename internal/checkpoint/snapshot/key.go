package snapshot

import (
	"encoding/binary"
	"math"

	"github.com/weir/weir/internal/base/threshold"
	"github.com/weir/weir/internal/codec"
)

// A Key is the stored key of an entry of keyed state. Its bytes are, in order:
//
//	key group   2 bytes
//	State       2 bytes: the index in the operator's signature
//	Time        8 bytes, for timers only, so that they sort by it
//	Key         canonical msgpack
//	Suffix      a namespace or a map's key; the rest
type Key struct {
	State             int
	Time, Key, Suffix []byte
}

const (
	// PrefixSize is the bytes that the key group and the state take.
	PrefixSize = 4
	// MaxStates leaves room for state+1 to bound a scan.
	MaxStates = math.MaxUint16
	// ChunkSize is the number of items in a full chunk of a list.
	ChunkSize = 1 << threshold.ChunkBits
	// TimeSize is the bytes that a timer's time takes.
	TimeSize = 8
)

// ErrBadKey is the error for bytes that are no [Key].
var ErrBadKey = damaged("a stored key is malformed")

// AppendPrefix appends what all keys of one key group and state start with.
func AppendPrefix(dst []byte, group int, state uint16) []byte {
	return binary.BigEndian.AppendUint32(dst, uint32(group)<<16|uint32(state))
}

// Append appends the bytes of k.
func (k Key) Append(dst []byte, group int) []byte {
	return append(append(append(AppendPrefix(dst, group, uint16(k.State)), k.Time...), k.Key...), k.Suffix...)
}

// ParseKey takes b apart. The result points into b.
func ParseKey(b []byte, states []State) (Key, error) {
	if len(b) < PrefixSize {
		return Key{}, ErrBadKey
	}
	var k Key
	_, k.State = ParsePrefix(b)
	if k.State >= len(states) {
		return k, ErrBadKey
	}
	b = b[PrefixSize:]
	if states[k.State].Kind.IsTimer() {
		if len(b) < TimeSize {
			return k, ErrBadKey
		}
		k.Time, b = b[:TimeSize], b[TimeSize:]
	}
	rest, err := codec.Skip(b)
	if err != nil {
		return k, ErrBadKey
	}
	k.Key, k.Suffix = b[:len(b)-len(rest)], rest
	return k, nil
}

// ParsePrefix is the inverse of [AppendPrefix].
func ParsePrefix(b []byte) (group, state int) {
	prefix := binary.BigEndian.Uint32(b)
	return int(prefix >> 16), int(prefix & MaxStates)
}

// IsTimer reports whether the state's keys have a time.
func (k StateKind) IsTimer() bool {
	return k == ScheduleState || k == TimerState || k == ClockTimerState || k == ExpiryState
}

// Hashed returns [statebackend.Options.Hashed] for the states. Only timers and maps are read in order.
func Hashed(states []State) (hashed []bool) {
	for _, s := range states {
		hashed = append(hashed, !s.Kind.IsTimer() && s.Kind != MapState)
	}
	return hashed
}

// AppendInt appends a time, or a number in a suffix, as 8 bytes that sort as
// signed numbers do.
func AppendInt(dst []byte, v int64) []byte {
	return binary.BigEndian.AppendUint64(dst, uint64(v)^1<<63)
}

// ParseInt is the inverse of [AppendInt].
func ParseInt(b []byte) int64 { return int64(binary.BigEndian.Uint64(b) ^ 1<<63) }

// A ListHead is the stored value of a list: the items with indexes from First up to Next.
// Those after the last full chunk are in Tail. The tail and each chunk lack the items before
// First, so each tells by itself which indexes it holds.
type ListHead[V any] struct {
	First, Next int64
	Tail        []V
}

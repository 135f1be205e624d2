package state

import (
	"encoding/binary"
	"errors"
	"math"

	"github.com/cespare/xxhash/v2"

	"github.com/weir/weir/codec"
	"github.com/weir/weir/internal/snapshot"
)

// A stored key is, in order:
//
//	key group   2 bytes
//	state       2 bytes: its index in the operator's signature
//	time        8 bytes, for timers only, so that they sort by it
//	key         canonical msgpack
//	suffix      a namespace or a map's key; the rest
const (
	prefixSize = 4
	timeSize   = 8
	maxStates  = math.MaxUint16 // so that state+1 can bound a scan
)

var errBadKey = errors.New("stored key is malformed")

type storedKey struct {
	state             int
	time, key, suffix []byte
}

func appendPrefix(dst []byte, group int, state uint16) []byte {
	return binary.BigEndian.AppendUint32(dst, uint32(group)<<16|uint32(state))
}

func parseKey(b []byte, states []snapshot.State) (storedKey, error) {
	if len(b) < prefixSize {
		return storedKey{}, errBadKey
	}
	k := storedKey{state: int(binary.BigEndian.Uint16(b[2:]))}
	if b = b[prefixSize:]; k.state >= len(states) {
		return k, errBadKey
	}
	if kind := states[k.state].Kind; kind == snapshot.TimerState || kind == snapshot.ClockTimerState || kind == snapshot.ExpiryState {
		if len(b) < timeSize {
			return k, errBadKey
		}
		k.time, b = b[:timeSize], b[timeSize:]
	}
	rest, err := codec.Skip(b)
	k.key, k.suffix = b[:len(b)-len(rest)], rest
	return k, err
}

// appendInt keeps the order of signed numbers.
func appendInt(dst []byte, v int64) []byte {
	return binary.BigEndian.AppendUint64(dst, uint64(v)^1<<63)
}

func parseInt(b []byte) int64 { return int64(binary.BigEndian.Uint64(b) ^ 1<<63) }

// A namespace tells apart the entries that one key has in one table.
type namespace[N comparable] struct {
	hash   func(N) uint64         // nil if there is only one N
	time   func([]byte, N) []byte // nil unless the table holds timers
	suffix func([]byte, N) []byte
	parse  func(storedKey) (N, bool)
}

type none = struct{}

var noNamespace = namespace[none]{
	suffix: func(dst []byte, _ none) []byte { return dst },
	parse:  func(k storedKey) (none, bool) { return none{}, len(k.suffix) == 0 },
}

func hashInt(n int64) uint64 { return uint64(n) * 0x9E3779B97F4A7C15 }

var intNamespace = namespace[int64]{
	hash:   hashInt,
	suffix: appendInt,
	parse: func(k storedKey) (int64, bool) {
		if len(k.suffix) != 8 {
			return 0, false
		}
		return parseInt(k.suffix), true
	},
}

var pairNamespace = namespace[[2]int64]{
	hash:   func(n [2]int64) uint64 { return hashInt(n[0] ^ int64(hashInt(n[1]))) },
	suffix: func(dst []byte, n [2]int64) []byte { return appendInt(appendInt(dst, n[0]), n[1]) },
	parse: func(k storedKey) ([2]int64, bool) {
		if len(k.suffix) != 16 {
			return [2]int64{}, false
		}
		return [2]int64{parseInt(k.suffix), parseInt(k.suffix[8:])}, true
	},
}

var stringNamespace = namespace[string]{
	hash:   xxhash.Sum64String,
	suffix: func(dst []byte, n string) []byte { return append(dst, n...) },
	parse:  func(k storedKey) (string, bool) { return string(k.suffix), true },
}

//go:build !race

// The race detector makes sync.Pool drop items, which would count here.

package codec_test

import (
	"net/netip"
	"testing"
	"time"

	"github.com/google/uuid"
)

// allocations counts for values that are local to the caller, so that a value
// that escapes to the heap is counted too.
func allocations[T any](t *testing.T, v T) (toEncode, toDecode float64) {
	c, buf := mustFor[T](t), encode(t, v)
	var err error
	toEncode = testing.AllocsPerRun(20, func() {
		local := v
		buf, err = c.Append(buf[:0], &local)
	})
	checkEqual(t, err, nil)
	toDecode = testing.AllocsPerRun(20, func() {
		var local T
		err = c.Decode(buf, &local)
	})
	checkEqual(t, err, nil)
	return toEncode, toDecode
}

func TestCodecAllocations(t *testing.T) {
	type fixed struct {
		N     int64
		Bins  [13]uint64
		ID    uuid.UUID
		Times [2]time.Time
	}
	v := fixed{N: 1 << 40, Times: [2]time.Time{1: time.Unix(1e9, 0).In(loadZone(t, "Europe/Paris"))}}
	toEncode, toDecode := allocations(t, v)
	checkEqual(t, toEncode, 0)
	checkEqual(t, toDecode, 0)

	toEncode, toDecode = allocations(t, netip.MustParseAddr("10.0.0.1"))
	checkEqual(t, toEncode, 0)
	checkEqual(t, toDecode, 0)

	toEncode, _ = allocations(t, spread(spread("text")))
	checkEqual(t, toEncode, 0)
}

func TestKeyAllocations(t *testing.T) {
	ints, names, compounds := mustKey[int64](t), mustKey[string](t), mustKey[compound](t)
	name := []byte("name")
	checkEqual(t, testing.AllocsPerRun(20, func() {
		var buf [128]byte
		b := ints.Append(buf[:0], 1<<40)
		b = names.Append(b, string(name))
		b = compounds.Append(b, compound{Name: string(name)})
		compounds.AppendOrdered(b, compound{Name: string(name)})
	}), 0)
}

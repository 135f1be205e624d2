package codec_test

import (
	"bytes"
	"math/big"
	"net/netip"
	"testing"
	"time"

	"github.com/shopspring/decimal"
	"github.com/vmihailenco/msgpack/v5"

	"github.com/weir/weir/internal/codec"
)

type fuzzed struct {
	Key     compound
	Tree    *tree
	Times   []time.Time
	Numbers map[float32]complex128
	Big     *big.Int
	Amount  decimal.Decimal
	Addr    netip.Addr
	Label   **label
}

func fuzzSeed(f *testing.F) []byte {
	return encode(f, fuzzed{
		Key:     compound{Name: "k", Count: 1 << 40, Delta: -300},
		Tree:    &tree{Children: []tree{{}}, ByName: map[string]*tree{"a": {}}},
		Times:   []time.Time{{}, time.Unix(1, 1).In(time.FixedZone("z", 60))},
		Numbers: map[float32]complex128{1: 2i},
		Big:     big.NewInt(-5),
		Amount:  decimal.New(15, -1),
		Addr:    netip.MustParseAddr("10.0.0.1"),
		Label:   new(&label{[]byte("l")}),
	}, labelCodec(2))
}

// Whatever decodes is one msgpack value, and encodes to bytes that are stable.
func FuzzDecode(f *testing.F) {
	f.Add(fuzzSeed(f))
	c := mustFor[fuzzed](f, labelCodec(2))
	f.Fuzz(func(t *testing.T, src []byte) {
		var v fuzzed
		if c.Decode(src, &v) != nil {
			return
		}
		rest, err := codec.Skip(src)
		checkEqual(t, err, nil)
		checkEqual(t, len(rest), 0)

		first, err := c.Append(nil, &v)
		checkEqual(t, err, nil)
		checkEqual(t, c.Decode(first, &v), nil)
		second, err := c.Append(nil, &v)
		checkEqual(t, err, nil)
		checkEqual(t, second, first)
	})
}

// Skip stops where the reference library does.
func FuzzSkip(f *testing.F) {
	f.Add(fuzzSeed(f))
	f.Add(unhex(f, "ddffffffff"))
	f.Fuzz(func(t *testing.T, src []byte) {
		rest, err := codec.Skip(src)
		if err != nil {
			return
		}
		r := bytes.NewReader(src)
		checkEqual(t, msgpack.NewDecoder(r).Skip(), nil)
		checkEqual(t, len(rest), r.Len())
	})
}

// A key has one ordered form only.
func FuzzDecodeOrdered(f *testing.F) {
	k := mustKey[compound](f)
	f.Add(k.AppendOrdered(nil, compound{Name: "a\x00", Count: 1 << 40, Delta: -300}))
	f.Fuzz(func(t *testing.T, src []byte) {
		if key, rest, err := k.DecodeOrdered(src); err == nil {
			checkEqual(t, append(k.AppendOrdered(nil, key), rest...), src)
		}
	})
}

package codec_test

import (
	"bytes"
	"flag"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/vmihailenco/msgpack/v5"
	"pgregory.net/rapid"

	"github.com/weir/weir/internal/codec"
)

// TestMain fixes the seed of the property tests; -rapid.seed overrides it.
func TestMain(m *testing.M) {
	if err := flag.Set("rapid.seed", "1"); err != nil {
		panic(err)
	}
	os.Exit(m.Run())
}

// common has the types that the reference library stores exactly. It sorts only
// some maps, and not by encoded key, so TestMapsAreSorted covers the order.
type common struct {
	B    bool
	I    int
	I8   int8
	I16  int16
	I32  int32
	I64  int64
	U8   uint8
	U16  uint16
	U32  uint32
	U64  uint64
	F32  float32
	F64  float64
	S    string
	Raw  []byte
	ID   [16]byte
	Bins [13]uint64
	Ints []int64
	Vals []float64
	Rows []struct {
		Name *string
		Tags []string
	}
}

func checkAgainstLibrary[T any](t fataler, v T) {
	t.Helper()
	var want bytes.Buffer
	enc := msgpack.NewEncoder(&want)
	enc.UseArrayEncodedStructs(true)
	enc.UseCompactInts(true)
	checkEqual(t, enc.Encode(&v), nil)
	checkEqual(t, encode(t, v), want.Bytes())
	checkEqual(t, decode[T](t, want.Bytes()), v)

	rest, err := codec.Skip(append(want.Bytes(), "rest"...))
	checkEqual(t, err, nil)
	checkEqual(t, string(rest), "rest")
}

func TestBytesEqualTheLibrarys(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		checkAgainstLibrary(t, rapid.Make[common]().Draw(t, "value"))
		checkAgainstLibrary(t, rapid.MapOfN(rapid.Int(), rapid.String(), 0, 1).Draw(t, "map"))
		sec, nsec := rapid.Int64().Draw(t, "sec"), rapid.Int64Range(0, 999_999_999).Draw(t, "nsec")
		checkAgainstLibrary(t, time.Unix(sec, nsec).UTC())
	})
	for shift := range 63 {
		edge := int64(1) << shift
		checkAgainstLibrary(t, []int64{edge - 1, edge, -edge, -edge - 1})
	}
	for _, n := range []int{15, 16, 31, 32, 255, 256, 65535, 65536} {
		checkAgainstLibrary(t, strings.Repeat("s", n))
		checkAgainstLibrary(t, make([]byte, n))
		checkAgainstLibrary(t, make([]bool, n))
	}
}

func TestMapsAreSorted(t *testing.T) {
	checkEqual(t, encode(t, map[int]bool{-1: true, 200: true, 1: false}), unhex(t, "83 01c2 ccc8c3 ffc3"))
	rapid.Check(t, func(t *rapid.T) {
		m := rapid.MapOfN(rapid.String(), rapid.MapOf(rapid.Int16(), rapid.Bool()), 0, 40).Draw(t, "map")
		b := encode(t, m)
		checkEqual(t, encode(t, decode[map[string]map[int16]bool](t, b)), b)

		dec := msgpack.NewDecoder(bytes.NewReader(b))
		n, err := dec.DecodeMapLen()
		checkEqual(t, err, nil)
		checkEqual(t, n, len(m))
		var previous []byte
		for range n {
			key, err := dec.DecodeRaw()
			checkEqual(t, err, nil)
			checkEqual(t, bytes.Compare(previous, key), -1)
			checkEqual(t, dec.Skip(), nil)
			previous = key
		}
	})
}

func TestSkip(t *testing.T) {
	for _, value := range []string{
		"c0", "d401ff", "d801" + strings.Repeat("00", 16), "c70201ffff", "c8000101ff", "c90000000101ff",
		"de0001 a161 92 c2 ca00000000", strings.Repeat("91", 1000) + "00",
	} {
		src := unhex(t, value)
		rest, err := codec.Skip(append(src, 7))
		checkEqual(t, err, nil)
		checkEqual(t, rest, []byte{7})
		for n := range src {
			_, err := codec.Skip(src[:n])
			checkError(t, err, "unexpected EOF")
		}
	}
	_, err := codec.Skip([]byte{0xc1})
	checkError(t, err, "0xc1")
}

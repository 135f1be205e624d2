package codec_test

import (
	"bytes"
	"cmp"
	"math"
	"net/netip"
	"strings"
	"testing"
	"time"

	"github.com/google/uuid"
	"pgregory.net/rapid"

	"github.com/weir/weir/internal/codec"
)

func mustKey[K comparable](t fataler) *codec.Key[K] {
	t.Helper()
	k, err := codec.ForKey[K]()
	if err != nil {
		t.Fatalf("%v", err)
	}
	return k
}

func keyRefusal[K comparable]() error {
	_, err := codec.ForKey[K]()
	return err
}

// checkKey round-trips key in both forms, with bytes after it and bytes missing.
func checkKey[K comparable](t fataler, key K) (canonical, ordered []byte) {
	t.Helper()
	k := mustKey[K](t)
	check := func(b []byte, decode func([]byte) (K, []byte, error)) {
		t.Helper()
		src := append(bytes.Clone(b), "rest"...)
		got, rest, err := decode(src)
		checkEqual(t, err, nil)
		checkEqual(t, string(rest), "rest")
		clear(src)
		checkEqual(t, got, key)
		for n := range b {
			_, _, err := decode(b[:n])
			checkError(t, err, "unexpected EOF")
		}
	}
	canonical, ordered = k.Append(nil, key), k.AppendOrdered(nil, key)
	check(canonical, k.Decode)
	check(ordered, k.DecodeOrdered)
	return canonical, ordered
}

func checkPinned[K comparable](t *testing.T, key K, wantCanonical, wantOrdered string) {
	t.Helper()
	canonical, ordered := checkKey(t, key)
	checkEqual(t, canonical, unhex(t, wantCanonical))
	checkEqual(t, string(ordered), string(unhex(t, wantOrdered)))
}

// These bytes decide key groups and lie in stored state. They must never change.
func TestPinnedKeyBytes(t *testing.T) {
	checkPinned(t, false, "c2", "00")
	checkPinned(t, true, "c3", "01")
	checkPinned(t, 0, "00", "08")
	checkPinned(t, uint8(239), "ccef", "f7")
	checkPinned(t, int16(240), "ccf0", "f8f0")
	checkPinned(t, uint64(240), "ccf0", "f8f0")
	checkPinned(t, int32(65536), "ce00010000", "fa010000")
	checkPinned(t, uint64(math.MaxUint64), "cfffffffffffffffff", "ffffffffffffffffff")
	checkPinned(t, int8(-1), "ff", "07ff")
	checkPinned(t, int64(-1), "ff", "07ff")
	checkPinned(t, -256, "d1ff00", "0700")
	checkPinned(t, -257, "d1feff", "06feff")
	checkPinned(t, int64(math.MinInt64), "d38000000000000000", "008000000000000000")
	checkPinned(t, "", "a0", "0001")
	checkPinned(t, "a\x00b", "a3610062", "6100ff620001")
	checkPinned(t, strings.Repeat("a", 32), "d920"+strings.Repeat("61", 32), strings.Repeat("61", 32)+"0001")
	checkPinned(t, colour(1), "01", "09")
	checkPinned(t, uuid.UUID{15: 1}, "c410 00000000000000000000000000000001", "00000000000000000000000000000001")
	checkPinned(t, [2]int{1, -1}, "92 01 ff", "09 07ff")
	checkPinned(t, struct{}{}, "90", "")
	checkPinned(t, struct {
		user string
		_    float64
		inner
	}{user: "a", inner: inner{2}}, "92 a161 9102", "610001 0a")
}

type compound struct {
	Flag  bool
	Name  string
	Pair  [2]int16
	ID    [2]byte
	Count uint64
	Delta int64
}

func (a compound) compare(b compound) int {
	bit := map[bool]int{true: 1}
	return cmp.Or(
		cmp.Compare(bit[a.Flag], bit[b.Flag]),
		cmp.Compare(a.Name, b.Name),
		cmp.Compare(a.Pair[0], b.Pair[0]),
		cmp.Compare(a.Pair[1], b.Pair[1]),
		bytes.Compare(a.ID[:], b.ID[:]),
		cmp.Compare(a.Count, b.Count),
		cmp.Compare(a.Delta, b.Delta),
	)
}

func TestKeyBytesFollowEqualityAndOrder(t *testing.T) {
	names := rapid.StringOfN(rapid.RuneFrom([]rune{0, 1, 'a', 0xff}), 0, 4, -1)
	rapid.Check(t, func(t *rapid.T) {
		a, other := rapid.Make[compound]().Draw(t, "a"), rapid.Make[compound]().Draw(t, "other")
		a.Name, other.Name = names.Draw(t, "a.Name"), names.Draw(t, "other.Name")
		aCanonical, aOrdered := checkKey(t, a)
		checkEqual(t, aCanonical, encode(t, a))

		// Going from the last field to the first lets each decide the order.
		b := a
		for _, change := range []func(){
			func() {},
			func() { b.Delta = other.Delta },
			func() { b.Count = other.Count },
			func() { b.ID = other.ID },
			func() { b.Pair = other.Pair },
			func() { b.Name = other.Name },
			func() { b.Flag = other.Flag },
		} {
			change()
			bCanonical, bOrdered := checkKey(t, b)
			checkEqual(t, bytes.Equal(aCanonical, bCanonical), a == b)
			checkEqual(t, bytes.Compare(aOrdered, bOrdered), a.compare(b))
			checkEqual(t, bytes.HasPrefix(aOrdered, bOrdered), a == b)
		}
	})
}

func TestOrderAtEveryIntegerBoundary(t *testing.T) {
	for shift := range 63 {
		for _, v := range []int64{1 << shift, -1 << shift, 240} {
			_, below := checkKey(t, v-1)
			_, at := checkKey(t, v)
			checkEqual(t, bytes.Compare(below, at), -1)
		}
	}
}

func TestMalformedOrderedKeys(t *testing.T) {
	for src, want := range map[string]string{
		"f805":               "not in the ordered form",
		"06ffff":             "not in the ordered form",
		"007fffffffffffffff": "not in the ordered form",
		"f9012c":             "300 overflows int8",
	} {
		_, _, err := mustKey[int8](t).DecodeOrdered(unhex(t, src))
		checkError(t, err, want)
	}
	_, _, err := mustKey[bool](t).DecodeOrdered([]byte{2})
	checkError(t, err, "not in the ordered form")
	_, _, err = mustKey[string](t).DecodeOrdered([]byte{0, 2})
	checkError(t, err, "not in the ordered form")
}

func TestKeyRefusals(t *testing.T) {
	checkError(t, keyRefusal[*int](), "by address", "the value itself")
	checkError(t, keyRefusal[chan int](), "by address")
	checkError(t, keyRefusal[any](), "interface", "concrete type")
	checkError(t, keyRefusal[struct{ At [1]float64 }](), "at At[]", "NaN", "Float64bits")
	checkError(t, keyRefusal[complex64](), "NaN")
	checkError(t, keyRefusal[struct{ time.Time }](), "at Time", "UnixNano")
	checkError(t, keyRefusal[netip.Addr](), "As16")
	checkError(t, keyRefusal[struct {
		A int `codec:"-"`
	}](), "at A", "same bytes")
}

func TestKeySchema(t *testing.T) {
	checkEqual(t, mustKey[compound](t).Plan().Schema(), schemaOf[compound](t))
}

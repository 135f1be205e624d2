package codec_test

import (
	"bytes"
	"encoding/hex"
	"errors"
	"io"
	"math"
	"math/big"
	"net"
	"net/netip"
	"net/url"
	"reflect"
	"runtime"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/google/uuid"
	"github.com/shopspring/decimal"

	"github.com/weir/weir/internal/codec"
)

// fataler is what testing.TB and rapid.T have in common.
type fataler interface {
	Helper()
	Fatalf(format string, args ...any)
}

func mustFor[T any](t fataler, custom ...codec.Custom) *codec.Codec[T] {
	t.Helper()
	c, err := codec.For[T](custom...)
	if err != nil {
		t.Fatalf("%v", err)
	}
	return c
}

func encode[T any](t fataler, v T, custom ...codec.Custom) []byte {
	t.Helper()
	b, err := mustFor[T](t, custom...).Append(nil, &v)
	if err != nil {
		t.Fatalf("%v", err)
	}
	return b
}

// decode wipes a copy of src afterwards, so that aliasing shows in every test.
func decode[T any](t fataler, src []byte, custom ...codec.Custom) T {
	t.Helper()
	src = bytes.Clone(src)
	defer clear(src)
	var v T
	if err := mustFor[T](t, custom...).Decode(src, &v); err != nil {
		t.Fatalf("%v", err)
	}
	return v
}

func roundTrip[T any](t fataler, v T, custom ...codec.Custom) T {
	t.Helper()
	return decode[T](t, encode(t, v, custom...), custom...)
}

func checkRoundTrip[T any](t fataler, v T, custom ...codec.Custom) {
	t.Helper()
	checkEqual(t, roundTrip(t, v, custom...), v)
}

func checkEqual[T any](t fataler, got, want T) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Fatalf("got %#v, want %#v", got, want)
	}
}

func checkError(t fataler, err error, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if err == nil || !strings.Contains(err.Error(), part) {
			t.Fatalf("got error %v, want one that says %q", err, part)
		}
	}
}

func refusal[T any](custom ...codec.Custom) error {
	_, err := codec.For[T](custom...)
	return err
}

func decodeError[T any](t fataler, src []byte, custom ...codec.Custom) error {
	t.Helper()
	return mustFor[T](t, custom...).Decode(src, new(T))
}

func unhex(t fataler, s string) []byte {
	t.Helper()
	b, err := hex.DecodeString(strings.ReplaceAll(s, " ", ""))
	if err != nil {
		t.Fatalf("%v", err)
	}
	return b
}

// everywhere holds a T in each place where a type can occur.
type everywhere[T any] struct {
	Field   T
	Pointer *T
	Nil     *T
	Slice   []T
	Array   [2]T
	Map     map[string]T
}

func spread[T any](v T) everywhere[T] {
	return everywhere[T]{Field: v, Pointer: &v, Slice: []T{v, v}, Array: [2]T{v, v}, Map: map[string]T{"a": v, "b": v}}
}

func checkEverywhere[T any](t fataler, v T, custom ...codec.Custom) {
	t.Helper()
	checkRoundTrip(t, v, custom...)
	checkRoundTrip(t, spread(v), custom...)
}

type list struct {
	Value int
	Next  *list
}

type tree struct {
	Children []tree
	ByName   map[string]*tree
}

type (
	nest  []nest
	stamp time.Time
	inner struct{ N int }
)

func TestRoundTrip(t *testing.T) {
	checkEverywhere(t, struct{}{})
	checkEverywhere(t, -90*time.Minute)
	checkEverywhere(t, complex(float32(1), -2))
	checkEverywhere(t, complex(1e300, -2))
	checkEverywhere(t, [13]uint64{0: 1, 12: math.MaxUint64})
	checkEverywhere(t, [3]byte{1, 2, 3})
	checkEverywhere(t, [0]int{})
	checkEverywhere(t, time.Unix(1e9, 1).UTC())
	checkEverywhere(t, stamp(time.Unix(1e9, 1).UTC()))
	checkEverywhere(t, uuid.MustParse("0f8fad5b-d9cb-469f-a165-70867728950e"))
	checkEverywhere(t, net.IP{10, 0, 0, 1})
	checkEverywhere(t, list{1, &list{2, &list{Value: 3}}})
	checkEverywhere(t, tree{Children: []tree{{}}, ByName: map[string]*tree{"x": {}, "nil": nil}})
	checkEverywhere(t, nest{nil, {}, {{}}})
	checkEverywhere(t, struct{ inner }{inner{1}})
	checkEverywhere(t, struct{ *inner }{&inner{1}})
	checkEverywhere(t, map[netip.Addr]struct{}{netip.MustParseAddr("::1"): {}})
	checkEverywhere(t, strings.Repeat("x", 1<<16))
	checkRoundTrip(t, make([]struct{}, 1<<16))
}

func TestNilIsNotEmpty(t *testing.T) {
	checkEverywhere(t, []int(nil))
	checkEverywhere(t, []int{})
	checkEverywhere(t, []byte(nil))
	checkEverywhere(t, []byte{})
	checkEverywhere(t, map[int]int(nil))
	checkEverywhere(t, map[int]int{})
	checkEverywhere(t, new(*int))
}

func TestFloatsKeepTheirBits(t *testing.T) {
	for _, bits := range []uint64{1 << 63, 0x7ff8000000000123, 0x7ff0000000000001, 0xfff0000000000000} {
		checkEqual(t, math.Float64bits(roundTrip(t, math.Float64frombits(bits))), bits)
	}
	for _, bits := range []uint32{1 << 31, 0x7fc00123, 0x7f800001} {
		checkEqual(t, math.Float32bits(roundTrip(t, math.Float32frombits(bits))), bits)
	}
	nans := map[float64]int{math.NaN(): 2}
	nans[math.NaN()] = 1
	checkEqual(t, encode(t, roundTrip(t, nans)), unhex(t, "82 cb7ff8000000000001 01 cb7ff8000000000001 02"))
}

// colour is stored by name, so renumbering it would not change stored values.
type colour int

func (c colour) MarshalText() ([]byte, error) { return []byte([]string{"red", "green"}[c]), nil }

func (c *colour) UnmarshalText(b []byte) error {
	*c = map[string]colour{"green": 1}[string(b)]
	return nil
}

// sloppy keeps the bytes that it is given, and points into itself.
type sloppy struct {
	kept  []byte
	first [1]byte
	self  []byte
}

func (s *sloppy) MarshalBinary() ([]byte, error) { return s.kept, nil }

func (s *sloppy) UnmarshalBinary(b []byte) error {
	s.kept, s.first[0], s.self = b, b[0], s.first[:]
	return nil
}

func TestMarshalers(t *testing.T) {
	huge := new(big.Int).Lsh(big.NewInt(-3), 2000)
	checkEverywhere(t, huge)
	checkEverywhere(t, *huge)
	checkEverywhere(t, big.NewRat(-1, 3))
	checkEverywhere(t, decimal.RequireFromString("1.500"))
	checkEverywhere(t, netip.MustParseAddr("fe80::1%eth0"))
	checkEverywhere(t, netip.Addr{})
	checkEverywhere(t, url.URL{Scheme: "https", Host: "example.com"})
	checkEverywhere(t, colour(1))
	checkEqual(t, encode(t, colour(1)), []byte("\xa5green"))
	checkEqual(t, roundTrip(t, decimal.Decimal{}).IsZero(), true)
	checkEqual(t, roundTrip(t, new(big.Float).SetPrec(200).SetInt64(1)).Prec(), 200)

	of := func(b byte) sloppy { return sloppy{[]byte{b}, [1]byte{b}, []byte{b}} }
	checkEverywhere(t, of(1))
	checkRoundTrip(t, map[int]sloppy{1: of(1), 2: of(2)})

	_, err := mustFor[colour](t).Append(nil, new(colour(7)))
	checkError(t, err, "colour panicked")
	checkError(t, decodeError[sloppy](t, unhex(t, "c400")), "sloppy panicked")
}

func TestInheritedMarshalerDropsNoField(t *testing.T) {
	type event struct {
		time.Time
		Note string
	}
	type money struct {
		*decimal.Decimal
		Currency string
	}
	type secretive struct {
		decimal.Decimal
		currency string
	}
	checkEverywhere(t, event{time.Unix(5, 0).UTC(), "kept"})
	checkEverywhere(t, struct{ event }{event{Note: "kept"}})
	checkEverywhere(t, money{new(decimal.New(5, -2)), "EUR"})
	checkEverywhere(t, money{nil, "EUR"})
	checkError(t, refusal[secretive](), "at currency", "unexported")
	_ = secretive{}.currency
}

func TestRefusals(t *testing.T) {
	type hidden struct{ count int }
	_ = hidden{}.count
	checkError(t, refusal[struct{ Rows []map[string]*hidden }](), "at Rows[][].count", "unexported", `codec:"-"`)
	checkError(t, refusal[struct{ Err error }](), "at Err", "interface", "codec.Versioned")
	checkError(t, refusal[struct{ C chan int }](), "at C", `codec:"-"`)
	checkError(t, refusal[struct{ F func() }](), "at F", `codec:"-"`)
	checkError(t, refusal[uintptr](), "outside this process")
	checkError(t, refusal[struct{ sync.Mutex }](), "at Mutex.")
	checkError(t, refusal[map[*int]int](), "map key")
	checkError(t, refusal[map[time.Time]int](), "map key", "UnixNano")
	checkError(t, refusal[map[decimal.Decimal]int](), "map key")
}

func TestSkippedFields(t *testing.T) {
	type cached struct {
		N     int
		_     [0]func()
		Cache chan int `codec:"-"`
	}
	checkEqual(t, encode(t, cached{N: 1}), unhex(t, "91 01"))
	checkEqual(t, roundTrip(t, cached{N: 1, Cache: make(chan int)}), cached{N: 1})
}

func TestDecodeReplacesTheValue(t *testing.T) {
	c := mustFor[everywhere[int]](t)
	v := spread(1)
	old := v
	want := spread(2)
	want.Map = map[string]int{"c": 2}
	checkEqual(t, c.Decode(encode(t, want), &v), nil)
	checkEqual(t, v, want)
	checkEqual(t, old, spread(1))

	checkError(t, c.Decode(encode(t, want)[:9], &v), "unexpected EOF")
	checkEqual(t, v, everywhere[int]{})
}

func TestOnlyDecodeSharedPointsIntoItsInput(t *testing.T) {
	type pair struct{ A, B []byte }
	c := mustFor[pair](t)
	src := encode(t, pair{[]byte("aa"), []byte("bb")})
	var copied, shared pair
	checkEqual(t, c.Decode(src, &copied), nil)
	checkEqual(t, codec.DecodeShared(c, src, &shared), nil)

	src[bytes.Index(src, []byte("aa"))] = 'x'
	_ = append(shared.A, "zzz"...) // must not run into B
	checkEqual(t, copied, pair{[]byte("aa"), []byte("bb")})
	checkEqual(t, shared, pair{[]byte("xa"), []byte("bb")})
}

func TestDecodeErrors(t *testing.T) {
	checkError(t, decodeError[struct{ N []int8 }](t, unhex(t, "91 92 01 cd012c")), "at N[1]: 300 overflows int8")
	checkError(t, decodeError[int8](t, encode(t, -129)), "-129 overflows int8")
	checkError(t, decodeError[uint64](t, encode(t, -1)), "-1 overflows uint64")
	checkError(t, decodeError[[]uint64](t, encode(t, []int{-1})), "-1 overflows uint64")
	checkError(t, decodeError[[]int64](t, encode(t, []uint64{1 << 63})), "overflows int64")
	checkError(t, decodeError[float32](t, encode(t, 0.1)), "want a 32-bit float")
	checkError(t, decodeError[int](t, unhex(t, "c0")), "want an integer")
	checkError(t, decodeError[int](t, unhex(t, "01 02")), "1 bytes follow")
	checkError(t, decodeError[[4]byte](t, encode(t, []byte{1})), "want 4 bytes, found 1")
	checkError(t, decodeError[inner](t, unhex(t, "92 01 02")), "want an array of 1 values, found 2")
	checkError(t, decodeError[map[int]int](t, unhex(t, "82 01 01 01 02")), "key twice")
}

func TestLengthsCannotOutgrowTheInput(t *testing.T) {
	// Each header claims 32,768 elements, and that many bytes do follow it.
	nested := append(bytes.Repeat(unhex(t, "dc8000"), 5000), make([]byte, 1<<15)...)
	manyLarge := append(unhex(t, "dc1000"), bytes.Repeat([]byte{0xc4}, 1<<12)...)

	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	for i, err := range []error{
		decodeError[[]int](t, unhex(t, "ddffffffff")),
		decodeError[map[int]int](t, unhex(t, "dfffffffff")),
		decodeError[[]byte](t, unhex(t, "c6ffffffff")),
		decodeError[string](t, unhex(t, "dbffffffff")),
		decodeError[*[1 << 28]byte](t, unhex(t, "c400")),
		decodeError[[][1 << 16]byte](t, manyLarge),
		decodeError[nest](t, nested),
	} {
		if !errors.Is(err, io.ErrUnexpectedEOF) {
			t.Errorf("case %d: got %v, want an unexpected EOF", i, err)
		}
	}
	runtime.ReadMemStats(&after)
	if n := after.TotalAlloc - before.TotalAlloc; n > 4<<20 {
		t.Errorf("allocated %d bytes", n)
	}
}

func TestDepth(t *testing.T) {
	var head *list
	for i := range 10_000 {
		head = &list{i, head}
	}
	deepest := encode(t, head)
	checkEqual(t, encode(t, decode[*list](t, deepest)), deepest)
	checkError(t, decodeError[*list](t, append(unhex(t, "92 00"), deepest...)), "nested more than")

	loop := &list{}
	loop.Next = loop
	dst, err := mustFor[list](t).Append([]byte("kept"), loop)
	checkError(t, err, "Next.Next...", "cycle")
	checkEqual(t, string(dst), "kept")

	byName := tree{ByName: map[string]*tree{}}
	byName.ByName["self"] = &byName
	_, err = codec.Clone(mustFor[tree](t), byName)
	checkError(t, err, "cycle")
}

func TestClone(t *testing.T) {
	v := spread([]int{1})
	clone, err := codec.Clone(mustFor[everywhere[[]int]](t), v)
	checkEqual(t, err, nil)
	v.Field[0] = 2
	clear(v.Map)
	checkEqual(t, clone, spread([]int{1}))

	now := time.Now()
	same, err := codec.Clone(mustFor[time.Time](t), now)
	checkEqual(t, err, nil)
	checkEqual(t, same, now)
}

func TestImmutable(t *testing.T) {
	checkEqual(t, mustFor[struct {
		S  string
		T  [2]time.Time
		ID uuid.UUID
		A  netip.Addr
		C  colour
	}](t).Plan().Immutable(), true)
	checkEqual(t, mustFor[struct{ B [1][]byte }](t).Plan().Immutable(), false)
	checkEqual(t, mustFor[*int](t).Plan().Immutable(), false)
	checkEqual(t, mustFor[map[int]int](t).Plan().Immutable(), false)
	checkEqual(t, mustFor[big.Int](t).Plan().Immutable(), false)
}

func TestConcurrentUse(t *testing.T) {
	type value struct {
		At   time.Time
		Sums map[string]decimal.Decimal
		Last decimal.Decimal
	}
	c := mustFor[value](t)
	var wg sync.WaitGroup
	for g := range 4 {
		wg.Go(func() {
			for i := range 200 {
				d := decimal.New(int64(1+g), int32(i))
				v := value{time.Unix(1, 0).In(time.FixedZone("z", i)), map[string]decimal.Decimal{"a": d, "b": d}, d}
				if clone, err := codec.Clone(c, v); err != nil || !reflect.DeepEqual(clone, v) {
					t.Errorf("got %v, %v, want %v", clone, err, v)
				}
			}
		})
	}
	wg.Wait()
}

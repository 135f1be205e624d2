package jsonform_test

import (
	"bytes"
	"encoding/json"
	"flag"
	"math"
	"os"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/weir/weir/internal/codec"
	"github.com/weir/weir/internal/codec/jsonform"
	"github.com/weir/weir/internal/testing/testutil"
)

func TestMain(m *testing.M) {
	if err := flag.Set("rapid.seed", "1"); err != nil {
		panic(err)
	}
	os.Exit(m.Run())
}

type key struct {
	On   bool
	N    int64
	U    uint64
	Text string
	Pair [2]int16
	ID   [3]byte
}

type shapes struct {
	Key    key
	Bytes  []byte
	Twice  **int8
	Slice  *[]uint16
	Named  map[string]*key
	Paired map[int]map[bool][]string
}

type sample struct {
	Shapes  shapes
	Raw     map[string]string
	Wide    float64
	Narrow  float32
	Complex complex128
	Times   []time.Time
	Next    *sample
}

var samples = testutil.Must(codec.For[sample]())

func drawSample(t *rapid.T) sample {
	raw := func() string { return string(rapid.SliceOfN(rapid.Byte(), 0, 4).Draw(t, "raw")) }
	// The mask makes NaNs and infinities common.
	mask := rapid.SampledFrom([]uint64{0, 0x7ff0_0000_7f80_0000, 1 << 63}).Draw(t, "mask")
	bits := rapid.Uint64().Draw(t, "bits") | mask
	at := time.Unix(rapid.Int64Range(-1<<40, 1<<40).Draw(t, "seconds"), rapid.Int64Range(0, 1e9-1).Draw(t, "nanos"))
	s := sample{
		Shapes: rapid.Make[shapes]().Draw(t, "shapes"), Raw: map[string]string{raw(): raw(), raw(): raw()},
		Wide: math.Float64frombits(bits), Narrow: math.Float32frombits(uint32(bits)), Complex: complex(math.Float64frombits(bits), 1),
		Times: []time.Time{{}, at.UTC(), at.In(time.FixedZone(raw(), rapid.IntRange(-50_000, 50_000).Draw(t, "offset")))},
	}
	s.Next = new(s)
	return s
}

func TestValuesComeBackExactly(t *testing.T) {
	form := jsonform.New(samples.Plan().Schema())
	rapid.Check(t, func(t *rapid.T) {
		stored := testutil.Must(samples.Append(nil, new(drawSample(t))))
		text := testutil.Must(form.JSON(nil, stored))
		if back, err := form.Stored(nil, text); !json.Valid(text) || !bytes.Equal(back, stored) {
			t.Fatalf("%x became %s, and then %x, %v", stored, text, back, err)
		}
	})
}

func TestOrderedKeysComeBackExactly(t *testing.T) {
	keys := testutil.Must(codec.ForKey[key]())
	form := jsonform.New(keys.Plan().Schema())
	rapid.Check(t, func(t *rapid.T) {
		k := rapid.Make[key]().Draw(t, "key")
		ordered := keys.AppendOrdered(nil, k)
		text := testutil.Must(form.OrderedJSON(nil, ordered))
		if !bytes.Equal(testutil.Must(form.Ordered(nil, text)), ordered) || !bytes.Equal(testutil.Must(form.Stored(nil, text)), keys.Append(nil, k)) {
			t.Fatalf("%+v does not come back from %s", k, text)
		}
	})
}

func wantRefused[T any](t *testing.T, texts ...string) {
	t.Helper()
	schema := testutil.Must(codec.For[T]()).Plan().Schema()
	for _, text := range texts {
		if stored, err := jsonform.New(schema).Stored(nil, []byte(text)); err == nil {
			t.Errorf("%s passes for a %v: %x", text, schema, stored)
		}
	}
}

func TestWhatTheTypeCannotHoldIsRefused(t *testing.T) {
	wantRefused[int8](t, "128", "1.5", `"1"`, "null", "")
	wantRefused[uint64](t, "-1", "18446744073709551616")
	wantRefused[float32](t, "1e39", "true")
	wantRefused[string](t, "1", "null", "\"\xff\"")
	wantRefused[[2]byte](t, `"AA=="`)
	wantRefused[[2]int](t, "[1]", "[1,2,3]")
	wantRefused[struct{ A int }](t, "{}", `{"a":1}`, `{"A":1,"B":2}`, `{"A":1,"A":2}`)
	wantRefused[map[int]int](t, "[[1,1],[1,2]]", "[[1]]")
	wantRefused[time.Time](t, `"yesterday"`, "{}")
}

// Whatever is accepted can be printed, and then stands for the same bytes.
func FuzzStored(f *testing.F) {
	form := jsonform.New(samples.Plan().Schema())
	for seed := range 3 {
		f.Add(testutil.Must(form.JSON(nil, testutil.Must(samples.Append(nil, new(rapid.Custom(drawSample).Example(seed)))))))
	}
	f.Fuzz(func(t *testing.T, text []byte) {
		if stored, err := form.Stored(nil, text); err == nil {
			if back := testutil.Must(form.Stored(nil, testutil.Must(form.JSON(nil, stored)))); !bytes.Equal(back, stored) {
				t.Fatalf("%x became %x", stored, back)
			}
		}
	})
}

// A schema is read from a file, and so may be as wrong as a value.
func FuzzJSON(f *testing.F) {
	f.Add(testutil.Must(json.Marshal(samples.Plan().Schema())), testutil.Must(samples.Append(nil, new(sample))))
	f.Add([]byte(`{"kind":"pointer","id":1,"elem":{"kind":"ref","id":1}}`), []byte{1})
	f.Fuzz(func(t *testing.T, described, stored []byte) {
		var schema codec.Schema
		if json.Unmarshal(described, &schema) != nil {
			return
		}
		form := jsonform.New(schema)
		for _, convert := range []func(dst, src []byte) ([]byte, error){form.JSON, form.OrderedJSON} {
			if text, err := convert(nil, stored); err == nil && !json.Valid(text) {
				t.Fatalf("%x is printed as %s", stored, text)
			}
		}
	})
}

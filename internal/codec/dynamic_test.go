package codec_test

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"math"
	"strings"
	"testing"
	"time"

	"github.com/vmihailenco/msgpack/v5"

	"github.com/weir/weir/internal/codec"
	"github.com/weir/weir/restart"
)

type object = map[string]any

func encodeError[T any](t *testing.T, v T) error {
	t.Helper()
	_, err := mustFor[T](t).Append(nil, &v)
	return err
}

func TestJSONValuesComeBackExactly(t *testing.T) {
	values := []any{
		nil, true, false, 1.0, math.Inf(-1), "", "12", "\xff", strings.Repeat("long", 1<<19),
		json.Number("12"), json.Number(""), json.Number("18446744073709551616"),
		[]any(nil), []any{}, []any{nil}, object(nil), object{}, object{"": nil},
	}
	for _, v := range values {
		checkEverywhere(t, v)
		checkEverywhere(t, []any{v, object{"v": v}})
		checkEverywhere(t, object{"v": v, "list": []any{v}})
	}
	for _, bits := range []uint64{0, 1 << 63, 0x7ff8_0000_0000_0123} {
		got := roundTrip[any](t, []any{math.Float64frombits(bits)})
		checkEqual(t, math.Float64bits(got.([]any)[0].(float64)), bits)
	}
}

func TestBytesOfJSONValues(t *testing.T) {
	v := object{"bb": []any{true, nil, 1.0}, "c": json.Number("7"), "a": []any(nil), "ab": object(nil)}
	want := unhex(t, "84 a161 c70002 a163 d40137 a26162 c70003 a26262 93c3c0cb3ff0000000000000")
	checkEqual(t, encode(t, v), want)
	checkEqual(t, encode[any](t, v), want)

	var plain any
	checkEqual(t, msgpack.Unmarshal(encode[any](t, object{"a": []any{"b", 1.5}}), &plain), nil)
	checkEqual[any](t, plain, object{"a": []any{"b", 1.5}})
}

func TestOtherDynamicTypesFailForGood(t *testing.T) {
	type event struct{ Fields object }
	type name string
	for _, v := range []any{1, float32(1), name("n"), []byte{1}, []string{"s"}, map[string]string{}, time.Time{}, new(1.0), (*int)(nil)} {
		err := encodeError(t, event{object{"ok": 1.0, "user": object{"tags": []any{"a", v}}}})
		checkError(t, err, `at Fields["user"]["tags"][1]: a value of type`, "may hold only")
		checkEqual(t, restart.IsPermanent(err), true)
	}
	checkError(t, encodeError[any](t, 1), "a value of type int ")
	checkError(t, refusal[map[any]int](), "would not equal its decoded copy")
	checkError(t, keyRefusal[struct{ V any }](), "at V", "interface")
}

func TestDynamicCyclesAndDepth(t *testing.T) {
	cyclic := object{}
	cyclic["self"] = []any{cyclic, cyclic}
	err := encodeError(t, cyclic)
	checkError(t, err, `at ["self"][0]["self"]`, "cycle")
	checkEqual(t, restart.IsPermanent(err), true)

	var deep any
	for range 10_000 {
		deep = []any{deep}
	}
	checkRoundTrip(t, deep)
	checkError(t, encodeError[any](t, []any{deep}), "10,000 deep")
	checkError(t, decodeError[any](t, append([]byte{0x91}, encode(t, deep)...)), "10,000 deep")
	checkError(t, decodeError[any](t, append(bytes.Repeat([]byte{0x91}, 1<<22), 0xc0)), "10,000 deep")
}

func TestDynamicValueThatSharesItsMemoryIsTooLarge(t *testing.T) {
	var v any = strings.Repeat("x", 1<<20)
	for range 40 {
		v = []any{v, v}
	}
	checkEqual(t, errors.Is(encodeError(t, object{"v": v}), codec.ErrTooLarge), true)
}

func TestDamagedDynamicValues(t *testing.T) {
	// Each of these announces gigabytes.
	for _, src := range []string{"ddffffffff", "dfffffffff", "dbffffffff", "c9ffffffff01", "91ddffffffff", "81dbffffffff"} {
		checkEqual(t, errors.Is(decodeError[any](t, unhex(t, src)), io.ErrUnexpectedEOF), true)
	}
	for src, want := range map[string]string{
		"01": "JSON's types", "ca00000000": "JSON's types", "c400": "JSON's types", "d6ff00000000": "extension -1", "d40200": "extension 2",
		"81c0c0": "not a string", "82a0c0a0c0": "twice",
	} {
		checkError(t, decodeError[any](t, unhex(t, src)), want)
	}
}

func TestCloneOfJSONValueSharesNothing(t *testing.T) {
	type event struct{ Body any }
	c := mustFor[event](t)
	checkEqual(t, c.Plan().Immutable(), false)
	list := []any{"before"}
	clone, err := codec.Clone(c, event{object{"list": list}})
	checkEqual(t, err, nil)
	list[0] = "after"
	checkEqual(t, clone, event{object{"list": []any{"before"}}})
}

func TestUpgradesWithJSONValues(t *testing.T) {
	type before struct{ Body, Dropped any }
	type after struct {
		ID   int
		Body any
	}
	body := object{"n": json.Number("1"), "none": []any(nil)}
	checkUpgrade(t, before{Body: body, Dropped: body}, after{Body: body})
	checkUpgrade(t, struct{ ID int }{1}, after{ID: 1})

	checkEqual(t, schemaOf[object](t).String(), "map[string]any")
	checkError(t, upgradeError[object](t, map[string]int{"n": 1}), "stored as int64", "any")
	toAny := codec.Migrate(func(n int) (any, error) { return float64(n), nil })
	checkUpgrade(t, map[string]int{"n": 1}, object{"n": 1.0}, toAny)
}

func FuzzDecodeDynamic(f *testing.F) {
	f.Add(encode[any](f, object{"a": []any{1.0, "b", nil, true, json.Number("1"), []any(nil), object(nil)}}))
	c := mustFor[any](f)
	f.Fuzz(func(t *testing.T, src []byte) {
		var v any
		if c.Decode(src, &v) == nil {
			first := encode(t, v)
			checkEqual(t, encode(t, decode[any](t, first)), first)
		}
	})
}

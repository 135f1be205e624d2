package jsonform_test

import (
	"bytes"
	"encoding/json"
	"math"
	"testing"

	"pgregory.net/rapid"

	"github.com/weir/weir/internal/codec"
	"github.com/weir/weir/internal/codec/jsonform"
	"github.com/weir/weir/internal/testing/testutil"
)

type object = map[string]any

var anys = testutil.Must(codec.For[any]())

func TestFormsOfAnAny(t *testing.T) {
	form := jsonform.New(anys.Plan().Schema())
	for want, v := range map[string]any{
		`{"a":[1,-0,"x",true,null],"b":{}}`: object{"a": []any{1.0, math.Copysign(0, -1), "x", true, nil}, "b": object{}},
		`9007199254740992`:                  float64(1 << 53),
		`9007199254740993`:                  json.Number("9007199254740993"),
		`1e+17`:                             1e17,
		`{"$number":"12"}`:                  json.Number("12"),
		`{"$float":"-Inf"}`:                 math.Inf(-1),
		`{"$string":{"base64":"/w=="}}`:     "\xff",
		`{"$array":null}`:                   []any(nil),
		`{"$object":null}`:                  object(nil),
		`{"$object":[["$number","12"]]}`:    object{"$number": "12"},
		`{"$ref":"12"}`:                     object{"$ref": "12"},
	} {
		stored := testutil.Must(anys.Append(nil, &v))
		if got := testutil.Must(form.JSON(nil, stored)); string(got) != want {
			t.Errorf("%#v is shown as %s, want %s", v, got, want)
		}
		var spaced bytes.Buffer
		if err := json.Indent(&spaced, []byte(want), " ", " "); err != nil {
			t.Fatal(err)
		}
		if got := testutil.Must(form.Stored(nil, spaced.Bytes())); !bytes.Equal(got, stored) {
			t.Errorf("%s is stored as %x, want %x", want, got, stored)
		}
	}
	wantRefused[any](t, "", "nul", "NaN", "1e999", "[1,]", `{"a":1,"a":2}`, `{"$number":1}`, `{"$array":[]}`,
		`{"$object":[[1,1]]}`, `{"$object":[["a"]]}`, `{"$object":[["a",1],["a",2]]}`)
}

func drawAny(t *rapid.T, depth int) any {
	text := rapid.SampledFrom([]string{"", "a", "\xff", "$number", "$object", "base64", "1", "-0", "099999999999999999", "99999999999999999999"})
	switch kind := rapid.IntRange(0, 6).Draw(t, "kind"); {
	case kind == 0:
		return rapid.SampledFrom([]any{nil, true, false, []any(nil), object(nil), math.NaN(), math.Inf(1)}).Draw(t, "constant")
	case kind == 1:
		return text.Draw(t, "string")
	case kind == 2:
		return json.Number(text.Draw(t, "number"))
	case kind == 3 || depth > 3:
		return rapid.Float64().Draw(t, "float")
	case kind == 4:
		return []any{drawAny(t, depth+1), drawAny(t, depth+1)}
	default:
		members := object{}
		for range rapid.IntRange(0, 2).Draw(t, "members") {
			members[text.Draw(t, "name")] = drawAny(t, depth+1)
		}
		return members
	}
}

func TestAnyComesBackExactly(t *testing.T) {
	type holder struct {
		Pointer *any
		Object  object
	}
	holders := testutil.Must(codec.For[holder]())
	form := jsonform.New(holders.Plan().Schema())
	rapid.Check(t, func(t *rapid.T) {
		stored := testutil.Must(holders.Append(nil, &holder{new(drawAny(t, 0)), object{"$number": drawAny(t, 0)}}))
		text := testutil.Must(form.JSON(nil, stored))
		if back, err := form.Stored(nil, text); !json.Valid(text) || !bytes.Equal(back, stored) {
			t.Fatalf("%x became %s, and then %x, %v", stored, text, back, err)
		}
	})
}

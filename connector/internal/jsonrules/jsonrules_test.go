package jsonrules

import (
	stdjson "encoding/json"
	"math"
	"testing"

	"github.com/go-json-experiment/json"
	"github.com/google/go-cmp/cmp"
)

func TestIntegersStayExact(t *testing.T) {
	type event struct {
		Any    any
		Number stdjson.Number
		Nested map[string]any
	}
	const text = `{"Any":9007199254740993,"Number":1.50,"Nested":{"a":[9007199254740992,-9007199254740993,123456789012345678901234567890,0.5,"x",null]}}`
	want := event{
		Any:    stdjson.Number("9007199254740993"),
		Number: "1.50",
		Nested: map[string]any{"a": []any{
			float64(1 << 53), stdjson.Number("-9007199254740993"), stdjson.Number("123456789012345678901234567890"), 0.5, "x", nil,
		}},
	}
	var got event
	if err := json.Unmarshal([]byte(text), &got, For[event]()); err != nil {
		t.Fatal(err)
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
	if back, err := json.Marshal(got, For[event]()); err != nil || string(back) != text {
		t.Errorf("written as %s, %v", back, err)
	}
	if err := json.Unmarshal([]byte("1e999999999"), &got.Any, For[any]()); err == nil {
		t.Errorf("a number out of range is read as %v", got.Any)
	}
}

func TestErrorsNameTheField(t *testing.T) {
	type order struct {
		Note   string    `json:"note"`
		Prices []float64 `json:"prices"`
		Extra  any       `json:"extra"`
	}
	for want, v := range map[string]order{
		`field "prices/1": unsupported value: NaN`:              {Prices: []float64{1, math.NaN()}},
		`field "note": invalid UTF-8`:                           {Note: "caf\xe9"},
		`field "extra/a": unsupported value: +Inf`:              {Extra: map[string]any{"a": math.Inf(1)}},
		`field "extra": JSON has no form for the type chan int`: {Extra: make(chan int)},
	} {
		_, err := json.Marshal(v, For[order]())
		err = NameField(err)
		if err == nil || err.Error() != want {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}

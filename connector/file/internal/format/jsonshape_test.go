package format

import (
	"fmt"
	"strings"
	"testing"

	"pgregory.net/rapid"
)

// A reader that has learnt from earlier lines must make of each what a new one does.
func TestShapeChangesNoResult(t *testing.T) {
	values := rapid.SampledFrom([]string{
		`1`, `-0`, `0.50`, `-12.5`, `"x"`, `""`, `"é"`, "\"\xff\"", `null`, `true`, `false`, `1e3`, `"a\"b"`, `[1]`, `{"a":2}`,
		`01`, `-`, `1.`, `.5`, `+1`, `"x`, "\"\t\"", `nul`, `truex`, `1 `, `1,"a":2`, ``,
	})
	layouts := rapid.SampledFrom([]string{
		`{"a":%s,"b":%s}`, `{"a":%s,"b":%s}`, `{"a":%s,"b":%s}`, `{ "B" : %s, "a": %s } `,
		`{"a":%s,"c":%s}`, `{"a":%s,"A":%s}`, `{"a":%s,"b":%s}x`, `{"a":%s,"b":%s`,
	})
	newReader := func() *objectReader { return &objectReader{row: newRow([]string{"a", "b"}, style{})} }
	outcome := func(r *objectReader, line string) string {
		if err := r.read([]byte(line)); err != nil {
			return err.Error()
		}
		return fmt.Sprint(r.row.fields)
	}
	rapid.Check(t, func(t *rapid.T) {
		seasoned := newReader()
		for range 200 {
			line := fmt.Sprintf(layouts.Draw(t, "layout"), values.Draw(t, "first"), values.Draw(t, "second"))
			if got, want := outcome(seasoned, line), outcome(newReader(), line); got != want {
				t.Fatalf("%s: got %s, want %s", line, got, want)
			}
		}
	})

	r := newReader()
	outcome(r, `{"a":1, "c":null, "b":"x"}`)
	if !r.shape.fill(r.row.fields, []byte(`{"a":"y", "c":true, "b":-2.5}`)) {
		t.Error("a line of the same shape was left to the decoder")
	}
}

func TestInternerKeepsValuesApart(t *testing.T) {
	var n interner
	for i := range 4 * maxInternSlots {
		want := strings.Repeat("x", i%50) + fmt.Sprint(i%9000)
		if got, valid := n.string([]byte(want)); got != want || !valid {
			t.Fatalf("got %q, want %q", got, want)
		}
		if _, valid := n.string([]byte(want + "\xff")); valid {
			t.Fatalf("%q is taken for UTF-8", want+"\xff")
		}
	}
}

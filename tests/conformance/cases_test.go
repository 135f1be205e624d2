package conformance

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"testing"

	gocmp "github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/weir/weir/internal/testing/testutil"
)

func TestMain(m *testing.M) {
	defer testutil.SuitShortJobs()()
	m.Run()
}

// runCases calls check in a subtest for each case of a file such as
// "plans.jsonl". In and Want must declare every field that the file uses, and
// hold times as int64.
func runCases[In, Want any](t *testing.T, file string, check func(t *testing.T, in In, want Want)) {
	t.Helper()
	path := filepath.Join(cmp.Or(os.Getenv("WEIR_CONFORMANCE_DIR"), "testdata"), file)
	data, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	cases, err := parseCases[In, Want](data)
	if err != nil {
		t.Fatalf("%s: %v", path, err)
	}
	for _, c := range cases {
		t.Run(c.ID, func(t *testing.T) { check(t, *c.Input, *c.Expected) })
	}
}

// expectEqual fails the test with a diff. Empty and nil slices are equal.
func expectEqual[T any](t *testing.T, want, got T, opts ...gocmp.Option) {
	t.Helper()
	if diff := gocmp.Diff(want, got, cmpopts.EquateEmpty(), gocmp.Options(opts)); diff != "" {
		t.Errorf("(-recorded +got):\n%s", diff)
	}
}

// anyOrder compares slices of T as multisets. T must hold no pointers.
func anyOrder[T any]() gocmp.Option {
	return cmpopts.SortSlices(func(a, b T) bool { return fmt.Sprintf("%#v", a) < fmt.Sprintf("%#v", b) })
}

type recordedCase[In, Want any] struct {
	ID       string
	Input    *In
	Expected *Want
}

func parseCases[In, Want any](data []byte) ([]recordedCase[In, Want], error) {
	decoder := json.NewDecoder(bytes.NewReader(data))
	decoder.DisallowUnknownFields() // or a test could ignore part of a case
	decoder.UseNumber()             // a float64 cannot hold every time

	var cases []recordedCase[In, Want]
	seen := make(map[string]bool)
	for {
		var c recordedCase[In, Want]
		switch err := decoder.Decode(&c); {
		case errors.Is(err, io.EOF) && len(cases) == 0:
			return nil, errors.New("no cases")
		case errors.Is(err, io.EOF):
			return cases, nil
		case err != nil:
			return nil, fmt.Errorf("case %d: %w", len(cases)+1, err)
		case c.ID == "" || c.Input == nil || c.Expected == nil:
			return nil, fmt.Errorf("case %d: needs an id, an input and an expected value", len(cases)+1)
		case seen[c.ID]:
			return nil, fmt.Errorf("case %d: id %q is taken", len(cases)+1, c.ID)
		}
		seen[c.ID] = true
		cases = append(cases, c)
	}
}

func TestLoaderRefusesUnsoundFiles(t *testing.T) {
	type value struct{ TS int64 }
	const sound = `{"id":"a","input":{"ts":9223372036854775807},"expected":{}}` + "\n"
	if _, err := parseCases[value, value]([]byte(sound)); err != nil {
		t.Fatal(err)
	}
	for name, file := range map[string]string{
		"empty":          "\n",
		"cut short":      sound + `{"id":"b","input":`,
		"repeated id":    sound + sound,
		"unknown field":  `{"id":"a","input":{"key":1},"expected":{}}`,
		"no expectation": `{"id":"a","input":{}}`,
	} {
		if _, err := parseCases[value, value]([]byte(file)); err == nil {
			t.Errorf("%s: accepted", name)
		}
	}
}

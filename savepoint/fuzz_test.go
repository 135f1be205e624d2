package savepoint_test

import (
	"bytes"
	"context"
	"encoding/json"
	"io"
	"path/filepath"
	"strings"
	"testing"

	"github.com/weir/weir/internal/checkpoint/archive"
	"github.com/weir/weir/internal/checkpoint/snapshot"
	"github.com/weir/weir/internal/testing/testutil"
	"github.com/weir/weir/savepoint"
)

// seed returns a savepoint with a value, a list and a map.
func seed(tb testing.TB) string {
	ctx, e, path := tb.Context(), savepoint.New("job"), filepath.Join(tb.TempDir(), "seed")
	check(testutil.Must(savepoint.State[string, float64]{Operator: "op", Name: "value"}.Values(ctx, e))("a", 1.5))
	check(testutil.Must(savepoint.State[string, int]{Operator: "op", Name: "list"}.Lists(ctx, e))("a", make([]int, 33)))
	check(testutil.Must(savepoint.MapState[string, int, []string]{Operator: "op", Name: "map"}.Entries(ctx, e))("b", -1, []string{"c"}))
	check(e.Save(ctx, path))
	check(e.Close())
	return path
}

// load returns the savepoint with the lines put into it.
func load(t *testing.T, s *savepoint.Savepoint, lines io.Reader) (*savepoint.Savepoint, error) {
	e, path := savepoint.Edit(s), filepath.Join(t.TempDir(), "edited")
	defer func() { check(e.Close()) }()
	if _, err := e.Load(t.Context(), lines); err != nil {
		return nil, err
	}
	if err := e.Save(t.Context(), path); err != nil {
		return nil, err
	}
	return testutil.Must(savepoint.Open(t.Context(), path)), nil
}

func TestLoadSaysWhatIsWrong(t *testing.T) {
	s := testutil.Must(savepoint.Open(t.Context(), seed(t)))
	for line, want := range map[string]string{
		`{"operator":"po"}`:                                                 `line 2: there is no operator "po"`,
		`{"operator":"op","state":"value","value":1}`:                       `"key" is missing`,
		`{"operator":"op","state":"value","key":"a","value":true}`:          "true is no float64",
		`{"operator":"op","state":"value","key":"a","value":1,"index":0}`:   "have no index",
		`{"operator":"op","state":"value","key":"a","value":1,"colour":0}`:  "colour",
		`{"operator":"op","state":"list","key":"a","index":40,"value":1}`:   "items 32 and 40, but none between",
		`{"operator":"op","state":"list/chunks","key":"a","value":[1,2,3]}`: `under "list"`,
	} {
		if _, err := load(t, s, strings.NewReader("\n"+line)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %s", line, err, want)
		}
	}
}

// Whatever is accepted makes a sound savepoint.
func FuzzLoad(f *testing.F) {
	s := testutil.Must(savepoint.Open(f.Context(), seed(f)))
	f.Add(`{"operator":"op","state":"value","key":{"base64":"/w=="},"value":"NaN:7ff8000000000001"}`)
	f.Add(`{"operator":"op","state":"list","key":"c","index":9223372036854775807,"value":1}`)
	f.Add(`{"operator":"op","state":"list","key":"a","index":33,"value":1}` + "\n" + `{"operator":"op","state":"map","key":"b","entry":2,"value":null}`)
	f.Fuzz(func(t *testing.T, lines string) {
		if edited, err := load(t, s, strings.NewReader(lines)); err == nil {
			if _, err := edited.Verify(t.Context()); err != nil {
				t.Fatal(err)
			}
		}
	})
}

// The checksums are made to fit, or nothing would get past them.
func FuzzSavepoint(f *testing.F) {
	snap := testutil.Must(archive.Open(f.Context(), seed(f)))
	metadata := testutil.Must(json.Marshal(snap.Metadata))
	check(archive.Tools{}.Scan(f.Context(), snap.Storage, snap.Operators[0].Keyed[0], func(key, value []byte) error {
		f.Add(metadata, bytes.Clone(key), bytes.Clone(value))
		return nil
	}))
	f.Fuzz(func(t *testing.T, metadata, key, value []byte) {
		ctx, m, path := t.Context(), new(snapshot.Metadata), filepath.Join(t.TempDir(), "forged")
		if json.Unmarshal(metadata, m) != nil {
			return
		}
		s, err := forge(ctx, path, m, key, value)
		if err != nil {
			return
		}
		var dump bytes.Buffer
		_, _ = s.Inspect(ctx) // it may refuse, but not panic
		if s.Dump(ctx, &dump, savepoint.Filter{}) != nil {
			return
		}
		for line := range bytes.Lines(dump.Bytes()) {
			if !json.Valid(line) {
				t.Fatalf("the dump has %s", line)
			}
		}
		_, _ = load(t, s, &dump)
	})
}

// forge writes a savepoint in which each keyed part has the one entry.
func forge(ctx context.Context, path string, m *snapshot.Metadata, key, value []byte) (*savepoint.Savepoint, error) {
	err := archive.Tools{}.WriteSavepoint(ctx, path, m.ID, func(w *archive.Writer) (*snapshot.Metadata, error) {
		entries, err := w.Entries(ctx, func(put func(key, value []byte) error) error { return put(key, value) })
		for _, op := range m.Operators {
			for i := range op.Keyed {
				op.Keyed[i].Entries = entries
			}
		}
		return m, err
	})
	if err != nil {
		return nil, err
	}
	return savepoint.Open(ctx, path)
}

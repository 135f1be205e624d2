package file_test

import (
	"compress/gzip"
	"errors"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/klauspost/compress/zstd"

	"github.com/weir/weir"
	"github.com/weir/weir/checkpoint"
	"github.com/weir/weir/connector/file"
	"github.com/weir/weir/restart"
)

type alert struct {
	Card  string    `json:"card" csv:"card"`
	Total *float64  `json:"total,omitempty"`
	At    time.Time `json:"at"`
}

// published returns the extension and content of the file that sink makes of records.
func published[T, X any](t *testing.T, dir string, sink weir.Sink[T, X], records ...T) string {
	t.Helper()
	start := weir.Start{Job: "job", Sink: "sink", Lineage: "x", Epoch: 1}
	recoverErr := sink.Recover(t.Context(), start, nil)
	w, err := sink.Open(t.Context(), start, 0)
	if err := errors.Join(recoverErr, err); err != nil {
		t.Fatal(err)
	}
	for _, v := range records {
		err = errors.Join(err, w.Write(v))
	}
	id := weir.TxnID{Lineage: "x", Checkpoint: checkpoint.ID{Epoch: 1, Seq: 1}}
	txn, ok, prepareErr := w.Prepare(id, true)
	err = errors.Join(err, prepareErr, w.Close(), sink.Commit(t.Context(), []weir.Txn[X]{{ID: id, Value: txn}}))
	paths, _ := filepath.Glob(filepath.Join(dir, "part-*"))
	if err != nil || !ok || len(paths) != 1 {
		t.Fatalf("got files %q, error %v", paths, err)
	}
	data, err := os.ReadFile(paths[0])
	if err != nil {
		t.Fatal(err)
	}
	return filepath.Ext(paths[0]) + " " + string(data)
}

func TestSinkFormats(t *testing.T) {
	at := time.Date(2024, 1, 2, 3, 4, 5, 0, time.UTC)
	alerts := []alert{{`<a> & "b"`, new(1.5), at}, {"c", nil, at}}
	a, b, c := t.TempDir(), t.TempDir(), t.TempDir()
	for got, want := range map[string]string{
		published(t, a, file.JSONLinesSink[alert](a), alerts...): `.jsonl {"card":"<a> & \"b\"","total":1.5,"at":"2024-01-02T03:04:05Z"}
{"card":"c","at":"2024-01-02T03:04:05Z"}
`,
		published(t, b, file.CSVSink[alert](b), alerts...): `.csv card,Total,At
"<a> & ""b""",1.5,2024-01-02T03:04:05Z
c,,2024-01-02T03:04:05Z
`,
		published(t, c, file.LinesSink(c), "a", ""): ".txt a\n\n",
	} {
		if got != want {
			t.Errorf("got %s\nwant %s", got, want)
		}
	}
}

func TestCompressedFilesAreThePlainOnesPacked(t *testing.T) {
	record := alert{Card: "=1"}
	dir := t.TempDir()
	want := strings.TrimPrefix(published(t, dir, file.CSVSink[alert](dir).ForSpreadsheet(), record), ".csv ")
	for extension, c := range map[string]struct {
		compress func(*file.Sink[alert]) *file.Sink[alert]
		unpack   func(io.Reader) (io.Reader, error)
	}{
		".gz":  {(*file.Sink[alert]).Gzip, func(r io.Reader) (io.Reader, error) { return gzip.NewReader(r) }},
		".zst": {(*file.Sink[alert]).Zstd, func(r io.Reader) (io.Reader, error) { return zstd.NewReader(r, zstd.WithDecoderConcurrency(1)) }},
	} {
		dir := t.TempDir()
		packed, named := strings.CutPrefix(published(t, dir, c.compress(file.CSVSink[alert](dir)).ForSpreadsheet(), record), extension+" ")
		r, err := c.unpack(strings.NewReader(packed))
		if err != nil || !named {
			t.Fatalf("%s: got %q, error %v", extension, packed, err)
		}
		if got, err := io.ReadAll(r); err != nil || string(got) != want {
			t.Errorf("%s: got %q, error %v; want %q", extension, got, err, want)
		}
	}
}

func firstListing[T, P any](t *testing.T, source weir.Source[T, P]) error {
	_, err := source.Splits(t.Context(), nil)
	return err
}

func TestMistakesInADefinitionArePermanent(t *testing.T) {
	type nested struct{ Tags []string }
	for want, err := range map[string]error{
		"must be a struct":             firstListing(t, file.CSV[int]("in")),
		"field Tags":                   firstListing(t, file.CSV[nested]("in")),
		"cannot be a delimiter":        firstListing(t, file.CSV[alert]("in").Delimiter('"')),
		"is not understood":            firstListing(t, file.CSV[alert]("in").TimeFormat("european")),
		"do not apply to JSON Lines":   firstListing(t, file.JSONLines[alert]("in").DecimalComma()),
		"do not apply to lines":        firstListing(t, file.Lines("in").TimeFormat("unix")),
		"SplitSize must be positive":   firstListing(t, file.Lines("in").SplitSize(0)),
		"RollSize must be positive":    file.LinesSink("out").RollSize(0).Recover(t.Context(), weir.Start{}, nil),
		"exclude each other":           file.LinesSink("out").Gzip().Zstd().Recover(t.Context(), weir.Start{}, nil),
		"applies only to a CSVSink":    file.LinesSink("out").ForSpreadsheet().Recover(t.Context(), weir.Start{}, nil),
		"which does not fit in a cell": file.CSVSink[nested]("out").Recover(t.Context(), weir.Start{}, nil),
	} {
		if !restart.IsPermanent(err) || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want a permanent error with %q", err, want)
		}
	}
}

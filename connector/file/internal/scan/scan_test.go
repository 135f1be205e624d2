package scan

import (
	"bytes"
	"encoding/csv"
	"errors"
	"io"
	"slices"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/weir/weir/restart"
)

// FuzzScanner holds that whatever encoding/csv accepts is read alike, and that
// skipping lands on a record boundary even in malformed text.
func FuzzScanner(f *testing.F) {
	for _, seed := range []string{"a,b\n1,2", "\"a\r\n\"\"b\",c\r\n\n,\n", "5\" pipe, \"x\ny\" ,\"z\"z\n\"open\n", "\"\"\n\r", ",-,¬,,a long cell,,,,,,,,,+,\n"} {
		f.Add(seed, uint8(5))
	}
	f.Fuzz(func(t *testing.T, text string, skip uint8) {
		config := Config{Comma: ',', MaxRecordBytes: 1 << 30}
		scanner, splitter := New(iotest.OneByteReader(strings.NewReader(text)), Cursor{}, config), Splitter{Comma: ','}
		var rows [][]string
		boundaries := []Cursor{{}}
		for {
			record, _, err := scanner.Next()
			if err != nil {
				break
			}
			at := scanner.Cursor()
			if want := strings.Count(text[:at.Offset], "\n"); at.Lines != int64(want) {
				t.Fatalf("%+v is after %d lines", at, want)
			}
			boundaries = append(boundaries, at)
			if cells, _, _ := splitter.Split(record, len(text)+1); len(record) > 0 {
				var row []string
				for _, cell := range cells {
					row = append(row, string(cell))
				}
				rows = append(rows, row)
			}
		}

		reference := csv.NewReader(strings.NewReader(strings.TrimPrefix(text, byteOrderMark)))
		reference.FieldsPerRecord = -1
		if want, err := reference.ReadAll(); err == nil && !slices.EqualFunc(rows, want, slices.Equal) {
			t.Fatalf("got %q, want %q", rows, want)
		}

		scanner = New(strings.NewReader(text), Cursor{}, config)
		if err := scanner.SkipTo(int64(skip)); err == nil {
			i := slices.IndexFunc(boundaries, func(c Cursor) bool { return c.Offset >= int64(skip) })
			if i < 0 || scanner.Cursor() != boundaries[i] {
				t.Fatalf("skipped to %+v; the boundaries are %+v", scanner.Cursor(), boundaries)
			}
		}
	})
}

type endless struct{ read int }

func (e *endless) Read(p []byte) (int, error) {
	e.read += copy(p, bytes.Repeat([]byte("x\n"), len(p)))
	return len(p), nil
}

func TestOpenQuoteIsRefusedInBoundedMemory(t *testing.T) {
	const limit = 1 << 20
	var rest endless
	scanner := New(io.MultiReader(strings.NewReader("a,\""), &rest), Cursor{Lines: 6}, Config{Comma: ',', MaxRecordBytes: limit})
	_, _, err := scanner.Next()
	const want = "line 7: the record is longer than the limit of 1 MiB; is a quote left open?"
	if !restart.IsPermanent(err) || err.Error() != want || rest.read > 2*limit {
		t.Errorf("got %v after %d bytes", err, rest.read)
	}
}

func TestRecordLimitIsExact(t *testing.T) {
	scanner := New(strings.NewReader("12345\r\n123456\n"), Cursor{}, Config{MaxRecordBytes: 5})
	if record, _, err := scanner.Next(); string(record) != "12345" || err != nil {
		t.Errorf("got %q, %v", record, err)
	}
	if _, _, err := scanner.Next(); err == nil || errors.Is(err, io.EOF) {
		t.Errorf("got %v for a record over the limit", err)
	}
}

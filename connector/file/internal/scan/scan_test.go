package scan

import (
	"bytes"
	"encoding/csv"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"testing"
	"testing/iotest"

	"pgregory.net/rapid"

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
			if at.Syntax != lfLines {
				t.Skip("encoding/csv knows no lines that end in CR")
			}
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
	if !restart.IsPermanent(err) || err.Error() != want || rest.read > limit+len("\r\n") {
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

// scanInPieces reads a text that grows by the given steps, with a new scanner
// after each record. It returns the records that are not empty, with their lines.
func scanInPieces(t *rapid.T, text string, comma byte, at Cursor) (records []string) {
	for size := int(at.Offset); ; {
		growing := size < len(text)
		scanner := New(strings.NewReader(text[at.Offset:size]), at, Config{Comma: comma, MaxRecordBytes: 100, Growing: growing})
		record, line, err := scanner.Next()
		switch {
		case errors.Is(err, io.EOF) && !growing:
			return records
		case errors.Is(err, io.EOF):
			size = rapid.IntRange(size+1, min(size+8, len(text))).Draw(t, "size")
		case err != nil:
			t.Fatalf("%q: %v", text, err)
		case len(record) > 0:
			records = append(records, fmt.Sprint(line, ":", string(record)))
		default:
			scanner.SkipEmptyLines()
		}
		at = scanner.Cursor()
	}
}

func TestLinesEndInCRIfTheFirstDoes(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		text, line := "first\r", 2
		want := []string{"1:first"}
		for range rapid.IntRange(1, 8).Draw(t, "records") {
			record := rapid.SampledFrom([]string{"a", "b,c", "\"\r\",d", "e,\"\n\"", "\"\r\n\""}).Draw(t, "record")
			end := rapid.SampledFrom([]string{"\r", "\n", "\r\n", "\r\r", "\r\r\n", "\n\r\r\r\n"}).Draw(t, "end")
			want = append(want, fmt.Sprint(line, ":", record))
			text += record + end
			line += strings.Count(strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(record+end), "\n")
		}
		if got := scanInPieces(t, text, ',', Cursor{}); !slices.Equal(got, want) {
			t.Fatalf("%q: got %q, want %q", text, got, want)
		}
	})
	rapid.Check(t, func(t *rapid.T) {
		want := []string{"1:a", "2:10%\r20%"}
		if got := scanInPieces(t, "a\r\n10%\r20%\n", 0, Cursor{}); !slices.Equal(got, want) {
			t.Fatalf("got %q, want %q", got, want)
		}
	})
}

func TestElementsOfAnArrayAreRecords(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		text := "["
		var want []string
		for i := range rapid.IntRange(0, 8).Draw(t, "elements") {
			if i > 0 {
				text += rapid.SampledFrom([]string{",", ",\r\n  ", "]\n["}).Draw(t, "separator")
			}
			element := rapid.SampledFrom([]string{`{}`, `{"a":[1,{"b":2}],"c":3}`, `{"],\"}":"\\"}`, "{\n}"}).Draw(t, "element")
			want = append(want, fmt.Sprint(strings.Count(text, "\n")+1, ":", element))
			text += element
		}
		text += "]\n"
		if got := scanInPieces(t, text, 0, Cursor{Offset: 1, Syntax: inArray}); !slices.Equal(got, want) {
			t.Fatalf("%q: got %q, want %q", text, got, want)
		}
	})
}

package input

import (
	"context"
	"errors"
	"math/big"
	"net/netip"
	"strings"
	"testing"
	"time"

	"golang.org/x/text/encoding/unicode"

	"github.com/weir/weir/connector/file/internal/compression"
	"github.com/weir/weir/connector/file/internal/format"
	"github.com/weir/weir/connector/file/internal/scan"
	"github.com/weir/weir/restart"
)

func utf16Text(t tester, text string) string {
	encoded, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(text)
	must(t, err)
	return encoded
}

func TestFilesAsPeopleSaveThem(t *testing.T) {
	for name, text := range map[string]string{
		"clean.csv":          "the_key,n\né,1\n,2\n",
		"bom.csv":            "\ufeff\"the_key\",n\r\né,1\r\n,2",
		"cr.csv":             "the_key,\"x\ny\",n\ré,\"\r\",1\r\r,,2\r",
		"cr.jsonl":           `{"the_key":"é","n":1}` + "\r" + `{"the_key":"","n":2}` + "\r",
		"semicolon.csv":      "n;note;the_key\n1;a,b,c;é\n2;\"x\ny\";\n",
		"tab.csv":            "the_key\tn\né\t1\n\t2\n",
		"utf16.tsv":          utf16Text(t, "the_key\tn\r\né\t1\r\n\t2\r\n"),
		"sep.csv":            "sep=:\nthe_key:n\né:1\n:2\n",
		"blank.csv":          "\n,\nthe_key,n\n\né,1\n , \n\"\"\n,2\n,,,\n",
		"names.csv":          " The Key ,N \né,1\n,2\n",
		"padded.csv":         "n, the_key\n1, é\n2, \"\"\n",
		"title.csv":          "\"Q1\" report, final; 2024\nn\n\nthe_key;n\né;1\n;2\n",
		"unnamed.csv":        "the_key,n,,\né,1,,\n,2\n",
		"unused.csv":         "the_key,x,x,n\né,\xff,5\" pipe,1\n,,,2\n",
		"clean.jsonl":        `{"the_key":"é","n":1}` + "\n" + `{"the_key":"","n":2}` + "\n",
		"array.json":         "\ufeff[\r\n  {\r\n    \"the_key\": \"é\",\r\n    \"n\": 1\r\n  },\r\n  {\"the_key\": \"\", \"n\": 2}\r\n]\r\n",
		"array.json.gz":      zipped(`[{"the_key":"é","n":1,"x":["]"]},{"the_key":"","n":2}]`),
		"frames.CSV.ZST":     zstdOf("the_key,n\né,") + zstdOf("1\n,2\n"),
		"pzstd.csv.zst":      skippableFrame + zstdOf("the_key,n\né,1\n,2\n"),
		"lines.json":         `{"the_key":"é","n":1}` + "\n" + `{"the_key":"","n":2}`,
		"loose.jsonl":        "\ufeff" + `{ "N": "1", "x": {"n": [3]}, "the_key": "\u00e9" }` + "\r\n\r\n" + `{"n":2,"the_key":null}`,
		"unused-bytes.jsonl": `{"the_key":"é","n":1,"x":"` + "\xff" + `"}` + "\n" + `{"the_key":"","n":2}`,
	} {
		t.Run(name, func(t *testing.T) {
			j := textJob(write(t, t.TempDir(), name, text), "the_key", "n")
			must(t, j.run(1))
			j.expect(t, j.run(-1), "é|1", "|2")
		})
	}
}

func TestUnreadableFilesSayWhy(t *testing.T) {
	long := "a,b\n1," + strings.Repeat("x", 2<<20)
	for _, c := range []struct{ text, want string }{
		{"Report\nx;b;y\n1;2;3\n", `line 2: no column "a"; the columns are "x", "b", "y"`},
		{"x,y\n1,2\n", `line 1: no column "a"; the columns are "x", "y"`},
		{"a,b,A\n1,2,3\n", `column "a" appears 2 times; the columns are "a", "b", "A"`},
		{"a\x00,\x00b\x00\n\x00", "not UTF-8 text"},
		{long, "line 2: the record is longer than the limit of 1 MiB"},
		{zipped(long), "line 2: the record is longer than the limit of 1 MiB"},
		{zipped("a,b\n1,2\n")[:30], "the gzip data is damaged or cut short"},
		{zstdOf(long), "line 2: the record is longer than the limit of 1 MiB"},
		{zstdOf("a,b\n1,2\n")[:12], "the zstd data is damaged or cut short"},
		{strings.Replace(zstdOf("a,b\n1,2\n"), "1,2", "1,3", 1), "the zstd data is damaged or cut short"},
		// This frame asks for a window of 256 MiB.
		{"\x28\xb5\x2f\xfd\x00\x90\x01\x00\x00", "window size exceeded"},
	} {
		expectRefusal(t, textJob(write(t, t.TempDir(), "in.csv", c.text), "a", "b").run(-1), c.want)
	}
}

// expectReject checks that only the record on the given line was bad.
func expectReject[T any](t *testing.T, j *job[T], good int, want string) {
	t.Helper()
	must(t, j.run(-1))
	if len(j.records) != good || len(j.rejects) != 1 || !strings.Contains(j.rejects[0], want) {
		t.Errorf("got %d records and rejects %q; want %d and %q", len(j.records), j.rejects, good, want)
	}
}

func TestBadRowsSayWhy(t *testing.T) {
	type sale struct {
		Key   string
		Total string
		At    time.Time
	}
	f, err := format.Rows([]string{"key", "total", "at"}, func(r *format.Row) (sale, error) {
		return sale{r.Text(0), r.Decimal(1), r.Time(2)}, nil
	}, format.Options{})
	for row, want := range map[string]string{
		"k,NaN,2024-01-02":                             `column "total": value "NaN": not a number`,
		`k,"1,234",2024-01-02`:                         `column "total": value "1,234": thousands separators`,
		"k,1,234,2024-01-02":                           "the row has 4 cells and the header 3",
		"k,1,01/02/2024":                               `column "at": value "01/02/2024": a date that does not start with its year`,
		`"k"k,1,2024-01-02`:                            `column "key": text follows the closing quote`,
		"k," + strings.Repeat("é", 99) + ",2024-01-02": `column "total": value "` + strings.Repeat("é", 30) + `"... (198 bytes)`,
	} {
		path := write(t, t.TempDir(), "in.csv", "key,total,at\n"+row+"\nk,1,2024-01-02\n")
		expectReject(t, newJob(path, f, err), 1, "in.csv: line 2: "+want)
	}
	for row, want := range map[string]string{
		`{"key":1,"sum":2,"at":"2024-01-02"}`:          `no key "total"; the object has "key", "sum", "at"`,
		`{"key":[1],"total":2,"at":"2024-01-02"}`:      `column "key": value "[1]": not a single value`,
		`{"key":"\ud800","total":2,"at":"2024-01-02"}`: `column "key": value "\\ud800": not valid UTF-8`,
		`{"key":1,"total":2,"at":1700000000}`:          `column "at": value "1700000000": a bare number`,
		`{"key":1,"key":2}`:                            `key "key" appears twice`,
		`{"key":1,"total":`:                            "not one JSON value on one line",
		`{"key":1,}`:                                   "not one JSON value on one line",
		`{"key":1},`:                                   "text follows the JSON object",
		`[1]`:                                          "not a JSON object",
	} {
		path := write(t, t.TempDir(), "in.jsonl", row+"\n"+`{"key":1,"total":2,"at":"2024-01-02"}`)
		expectReject(t, newJob(path, f, err), 1, "in.jsonl: line 1: "+want)
	}
	path := write(t, t.TempDir(), "in.csv", "key,total,at\nk,1,2024-01-02\nk,\"1\nk,2\n")
	expectReject(t, newJob(path, f, err), 1, `line 3: column "total": a quote is opened and never closed`)
}

func TestJSONNumbersKeepTheirDigitsAndTheirPoint(t *testing.T) {
	f, err := format.Rows([]string{"k", "v"}, func(r *format.Row) (string, error) {
		return r.Text(0) + "|" + r.Decimal(1), nil
	}, format.Options{DecimalComma: true})
	j := newJob(write(t, t.TempDir(), "in.jsonl", `{"k":12345678901234567891,"v":1.50}`+"\n"+`{"k":true,"v":"2,50"}`), f, err)
	j.expect(t, j.run(-1), "12345678901234567891|1.5", "true|2.5")
}

type audit struct{ SeenAt time.Time }

type reading struct {
	audit
	Name    string `csv:"sensor"`
	Level   int8
	Count   uint
	Mean    *float64
	On      bool
	Took    time.Duration
	Address *netip.Addr
	Big     big.Int
	Skipped chan int `csv:"-"`
}

func TestTypedCSV(t *testing.T) {
	const header = "seen_at;sensor;level;count;mean;on;took;address;big\n"
	f, err := format.CSV[reading](format.Options{TimeFormat: "DD.MM.YYYY", DecimalComma: true})
	j := newJob(write(t, t.TempDir(), "in.txt", header+
		"01.02.2024;a;-128;3,0;1,5;TRUE;1m;192.0.2.1;11111111111111111111111\n"+
		"02.02.2024;b;0;0;;no;0s;;22222222222222222222222\n"+
		"02.02.2024;b;128;0;;no;0s;;2\n"), f, err)
	expectReject(t, j, 2, `line 4: column "Level": value "128": the number is out of range`)
	a, b := j.records[0], j.records[1]
	if a.SeenAt.Format(time.DateOnly) != "2024-02-01" || a.Name != "a" || a.Level != -128 || a.Count != 3 || *a.Mean != 1.5 ||
		!a.On || a.Took != time.Minute || a.Address.String() != "192.0.2.1" || a.Big.String() != "11111111111111111111111" {
		t.Errorf("first row: %+v", a)
	}
	if b.Mean != nil || b.Address != nil || b.On {
		t.Errorf("second row: %+v", b)
	}
}

func TestTypedJSON(t *testing.T) {
	type event struct {
		ID   int64 `json:"id"`
		Tags []string
		At   *time.Time
	}
	f, err := format.JSONLines[event](format.Options{})
	j := newJob(write(t, t.TempDir(), "in", `{"id":9007199254740993,"tags":["a"],"at":"2024/01/02"}`+"\n\n"+`{"tags":["b"],"at":null}`), f, err)
	day := time.Date(2024, 1, 2, 0, 0, 0, 0, time.UTC)
	j.expect(t, j.run(-1), event{9007199254740993, []string{"a"}, &day}, event{Tags: []string{"b"}})

	for row, want := range map[string]string{
		`{"id": "x"}`:                 `column "id": value "x": not a number`,
		`{"id": 1.5}`:                 `column "id": value "1.5": not a whole number`,
		`{"id": true}`:                `column "id": value "true": does not fit the type int64`,
		`{"id": NaN}`:                 `at byte 8, in "id": invalid character 'N'`,
		`{"at":"1/2/2024"}`:           `column "at": value "1/2/2024": a date that`,
		`{"tags":["` + "\xff" + `"]}`: "invalid UTF-8",
		`{"id":1} {"id":2}`:           "not one JSON value",
		"null":                        "the line is null",
	} {
		expectReject(t, newJob(write(t, t.TempDir(), "in", row), f, err), 0, want)
	}
}

func TestLines(t *testing.T) {
	f, err := format.Lines(format.Options{})
	j := newJob(write(t, t.TempDir(), "in", "\ufeff\"a\r\n\n b"), f, err)
	j.expect(t, j.run(-1), `"a`, "", " b")
	expectReject(t, newJob(write(t, t.TempDir(), "in", "caf\xe9\nb\n"), f, err), 1, `line 1: value "caf\xe9": not valid UTF-8`)
}

// An impatient collector wants a pause at every chance.
type impatient struct{ records int }

func (c *impatient) Emit(string) bool {
	c.records++
	return false
}

func (*impatient) Reject(string, error) bool { return false }
func (*impatient) Busy() bool                { return false }

func TestReaderPausesInBlankTextAndWhileItCatchesUp(t *testing.T) {
	t.Parallel()
	const blankBytes = 16 << 20
	blank := strings.Repeat("\n", blankBytes)
	for name, text := range map[string]string{"in.csv.gz": "a\n" + blank + "1\n", "in.json.gz": "[" + blank + `{"a":1}]`} {
		j := textJob(write(t, t.TempDir(), name, zipped(text)), "a")
		must(t, j.list())
		// read returns the number of calls that it takes to get a record or to reach the end.
		at := j.known[0].Position
		read := func() (calls, records int) {
			r := j.source.Open(at, j.pool)
			var out impatient
			for err := error(nil); err == nil && out.records == 0; calls++ {
				err = r.Read(&out)
			}
			at = r.Position()
			must(t, r.Close())
			return calls, out.records
		}
		// One call for each line would be far too slow.
		if calls, records := read(); records != 1 || calls < blankBytes>>20 || calls > 1000 {
			t.Errorf("%s: %d records after %d calls", name, records, calls)
		}
		if calls, records := read(); records != 0 || calls < 4 {
			t.Errorf("%s, resumed: %d records after %d calls", name, records, calls)
		}
	}
}

type readerFunc func(p []byte, offset int64) (int, error)

func (f readerFunc) ReadAt(p []byte, offset int64) (int, error) { return f(p, offset) }

func TestUnpackingEndsWithItsContext(t *testing.T) {
	t.Parallel()
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	file := strings.NewReader(strings.Repeat(zipped(strings.Repeat("\n", 1<<20)), 1000))
	reads := 0
	packed := text{size: file.Size(), packing: compressed, method: compression.Gzip, config: scan.Config{MaxRecordBytes: 1 << 20}}
	packed.file = readerFunc(func(p []byte, offset int64) (int, error) {
		reads++
		cancel()
		return file.ReadAt(p, offset)
	})
	if _, err := packed.until(ctx).end(scan.Cursor{}, 0); !errors.Is(err, context.Canceled) || restart.IsPermanent(err) || reads != 1 {
		t.Errorf("got %v after %d reads", err, reads)
	}
}

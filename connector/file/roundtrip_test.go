package file_test

import (
	"encoding/csv"
	"encoding/json"
	"log/slog"
	"math"
	"math/big"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/weir/weir"
	"github.com/weir/weir/connector/file"
	"github.com/weir/weir/internal/testing/testutil"
	"github.com/weir/weir/weirtest"
)

func quietConfig() weir.Config {
	return weir.Config{Parallelism: 1, Logger: slog.New(slog.DiscardHandler)}
}

// tryReadAll returns the records of a source, or the error that ends a job which reads it.
func tryReadAll[T any](t *testing.T, source *file.Source[T]) ([]T, error) {
	job := weir.NewJob("read", quietConfig())
	out := weirtest.NewOutput[T]("out")
	weir.To(weir.From(job, "in", source), "out", out.Sink())
	err := job.Run(t.Context())
	return out.Committed(), err
}

func readAll[T any](t *testing.T, source *file.Source[T]) []T {
	t.Helper()
	records, err := tryReadAll(t, source)
	if err != nil {
		t.Fatal(err)
	}
	return records
}

// expectRoundTrip writes records as CSV, checks that they read back, and returns the text.
func expectRoundTrip[T any](t *testing.T, records ...T) string {
	t.Helper()
	dir := t.TempDir()
	text := strings.TrimPrefix(published(t, dir, file.CSVSink[T](dir), records...), ".csv ")
	if diff := cmp.Diff(records, readAll(t, file.CSV[T](dir))); diff != "" {
		t.Errorf("%q reads back with (-want +got):\n%s", text, diff)
	}
	return text
}

var awkwardTexts = []string{
	"", " ", "\t", "\u00a0", "a", " a ", ",", ";", `"`, `""`, ` "a"`, `\.`, "\n", "\r", "a\r\nb", "a\r", "\n\n", "\ufeff", "=1+1", "sep=;", "A", "B",
}

// pythonRows returns what Python's csv module makes of a text.
func pythonRows(t *testing.T, text string) (rows [][]string) {
	const script = `import csv, json; print(json.dumps(list(csv.reader(open(0, newline="", encoding="utf-8"), strict=True))))`
	if _, err := exec.LookPath("python3"); err != nil {
		t.Skip(err)
	}
	cmd := exec.CommandContext(t.Context(), "python3", "-c", script)
	cmd.Stdin = strings.NewReader(text)
	out, err := cmd.Output()
	if err == nil {
		err = json.Unmarshal(out, &rows)
	}
	if err != nil {
		t.Fatal(err)
	}
	return rows
}

func expectOthersRead(t *testing.T, text string, want [][]string) {
	t.Run("Python", func(t *testing.T) {
		if diff := cmp.Diff(want, pythonRows(t, text)); diff != "" {
			t.Errorf("(-want +got):\n%s", diff)
		}
	})
	t.Run("Go", func(t *testing.T) {
		// Package encoding/csv turns every CRLF into LF, however it is written.
		for _, row := range want {
			for i := range row {
				row[i] = strings.ReplaceAll(row[i], "\r\n", "\n")
			}
		}
		got, err := csv.NewReader(strings.NewReader(text)).ReadAll()
		if diff := cmp.Diff(want, got); diff != "" || err != nil {
			t.Errorf("error %v, rows (-want +got):\n%s", err, diff)
		}
	})
}

func TestCSVOfTwoColumnsReadsBack(t *testing.T) {
	t.Parallel()
	type pair struct {
		A string
		B *string
	}
	var records []pair
	rows := [][]string{{"A", "B"}}
	for _, a := range awkwardTexts {
		records, rows = append(records, pair{a, nil}), append(rows, []string{a, ""})
		for _, b := range awkwardTexts {
			records, rows = append(records, pair{a, &b}), append(rows, []string{a, b})
		}
	}
	expectOthersRead(t, expectRoundTrip(t, records...), rows)
}

func TestCSVOfOneColumnReadsBack(t *testing.T) {
	t.Parallel()
	type lone struct{ A string }
	var records []lone
	rows := [][]string{{"A"}}
	for _, a := range awkwardTexts {
		records, rows = append(records, lone{a}), append(rows, []string{a})
	}
	expectOthersRead(t, expectRoundTrip(t, records...), rows)
}

func TestCSVOfNilsAndExtremesReadsBack(t *testing.T) {
	t.Parallel()
	type lone struct{ N *int }
	if got, want := expectRoundTrip(t, lone{}, lone{new(0)}), "N\n\"\"\n0\n"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
	type optional struct {
		A *string
		N *int
	}
	if got, want := expectRoundTrip(t, optional{}, optional{A: new("")}), "A,N\n,\n\"\",\n"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
	type extremes struct {
		I int64
		U uint64
		F float64
		D time.Duration
		T time.Time
	}
	expectRoundTrip(t,
		extremes{I: math.MinInt64, F: math.SmallestNonzeroFloat64, D: math.MinInt64},
		extremes{math.MaxInt64, math.MaxUint64, -math.MaxFloat64, 1, time.Date(1900, 1, 1, 0, 0, 0, 1, time.FixedZone("AMT", 1172))})
}

func TestLineBreaksInCellsAreConvertedWithTheFile(t *testing.T) {
	t.Parallel()
	type note struct{ Text string }
	for _, lineBreak := range []string{"\n", "\r\n", "\r"} {
		path := fileWith(t, "in.csv", strings.ReplaceAll("text\n\"a\nb\"\n", "\n", lineBreak))
		expectRecords(t, file.CSV[note](path), note{"a\nb"})
	}
}

func TestCRInLinesOfTextEndsThemOnlyWithoutLF(t *testing.T) {
	t.Parallel()
	expectRecords(t, file.Lines(fileWith(t, "mac.txt", "a\r\rb\r")).SplitSize(1), "a", "", "b")
	expectRecords(t, file.Lines(fileWith(t, "progress.log", "1%\r2%\n3%\r4%\r\n")).SplitSize(1), "1%\r2%", "3%\r4%")
}

func TestCSVForASpreadsheetHasNoFormulas(t *testing.T) {
	t.Parallel()
	type entry struct {
		Text string `csv:"@text"`
		N    int
		Big  *big.Int
	}
	dir := t.TempDir()
	got := published(t, dir, file.CSVSink[entry](dir).ForSpreadsheet(),
		entry{`=HYPERLINK("x")`, -1, big.NewInt(-2)}, entry{Text: "+4930"}, entry{Text: " -1"}, entry{Text: "\tx"}, entry{Text: "a;=b"})
	want := ".csv \ufeff" + `"'@text","N","Big"
"'=HYPERLINK(""x"")",-1,-2
"'+4930",0,
"' -1",0,
"'	x",0,
"a;=b",0,
`
	if got != want {
		t.Errorf("got %s\nwant %s", got, want)
	}
}

func TestRepeatedHeaderIsNoRecordOfStrings(t *testing.T) {
	t.Parallel()
	type person struct{ Name, City string }
	path := fileWith(t, "in.csv", "name,city\nann,Oslo\nname,city\nname,Rome\n\ufeffname,city\n")
	expectRecords(t, file.CSV[person](path), person{"ann", "Oslo"}, person{"name", "Rome"})

	type word struct{ Word string }
	expectRecords(t, file.CSV[word](fileWith(t, "words.csv", "word\nwool\nword\n")), word{"wool"}, word{"word"})

	likeHeader := person{"Name", "City"}
	expectRoundTrip(t, likeHeader)
	dir := t.TempDir()
	published(t, dir, file.CSVSink[person](dir).ForSpreadsheet(), likeHeader)
	expectRecords(t, file.CSV[person](dir), likeHeader)
}

func TestRecordThatNoQuotesTellFromTheHeaderIsABadRecord(t *testing.T) {
	t.Parallel()
	type quoted struct {
		A string `csv:"a\""`
		B string `csv:"b\""`
	}
	job := weir.NewJob("write", quietConfig())
	file.ToCSV(weir.From(job, "in", weirtest.Records([]quoted{{`a"`, `b"`}})), "out", t.TempDir())
	testutil.ErrorContains(t, job.Run(t.Context()), "read back as a header")
}

func TestLoneNilStringIsABadRecord(t *testing.T) {
	t.Parallel()
	type lone struct{ Name *string }
	expectRoundTrip(t, lone{new("")}, lone{new("a")})
	job := weir.NewJob("write", quietConfig())
	file.ToCSV(weir.From(job, "in", weirtest.Records([]lone{{}})), "out", t.TempDir())
	testutil.ErrorContains(t, job.Run(t.Context()), `column "Name"`, "add a second column")
}

func TestToCSVTakesOptions(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	sales := []sale{{Shop: "a"}}
	job := weir.NewJob("write", quietConfig())
	file.ToCSV(weir.From(job, "in", weirtest.Records(sales)), "out", dir).Gzip()
	check(t, job.Run(t.Context()))
	expectRecords(t, file.CSV[sale](filepath.Join(dir, "part-*.csv.gz")), sales...)
}

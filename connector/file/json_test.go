package file_test

import (
	"encoding/json"
	"fmt"
	"math/big"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/weir/weir"
	"github.com/weir/weir/connector/file"
	"github.com/weir/weir/restart"
	"github.com/weir/weir/weirtest"
)

// fileWith returns the path of a new file.
func fileWith(t *testing.T, name, text string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), name)
	if err := os.WriteFile(path, []byte(text), 0o666); err != nil {
		t.Fatal(err)
	}
	return path
}

func expectRecords[T any](t *testing.T, source *file.Source[T], want ...T) {
	t.Helper()
	if diff := cmp.Diff(want, readAll(t, source), cmp.Comparer(func(a, b *big.Int) bool { return a.Cmp(b) == 0 })); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}

func TestArrayIsSplitAndResumedLikeLines(t *testing.T) {
	t.Parallel()
	weirtest.SourceContract[numbered, file.Position]{
		Over: func(t *testing.T, numbers []int) func() weir.Source[numbered, file.Position] {
			elements := make([]string, len(numbers))
			for i, n := range numbers {
				elements[i] = fmt.Sprintf("{\n  \"n\": %d, \"x\": [\"],\"]\n}", n)
			}
			path := fileWith(t, "in.json", "[\n"+strings.Join(elements, ",\n")+"\n]\n")
			return func() weir.Source[numbered, file.Position] { return file.JSONLines[numbered](path).SplitSize(100) }
		},
		Number: func(v numbered) int { return v.N },
	}.Run(t)
}

func TestArrayThatIsCutShortAnywhereIsRefused(t *testing.T) {
	t.Parallel()
	const whole = `[{"n":1}, {"n":2},{"n":3}]`
	for size := 1; size < len(whole); size++ {
		_, err := tryReadAll(t, file.JSONLines[numbered](fileWith(t, "in.json", whole[:size])).SplitSize(5))
		if !restart.IsPermanent(err) || !strings.Contains(err.Error(), "the JSON array is never closed") {
			t.Errorf("%s: got %v", whole[:size], err)
		}
	}
	if _, err := tryReadAll(t, file.JSONLines[numbered](fileWith(t, "in.json", whole+"\n{}"))); err == nil || !strings.Contains(err.Error(), "line 2: text follows") {
		t.Errorf("with text after the array: got %v", err)
	}
}

func TestArrayIsOneRecordIfItsTypeSaysSo(t *testing.T) {
	t.Parallel()
	const text = `[{"n":1}]` + "\n" + `[{"n":2}]`
	one, two := map[string]any{"n": 1.0}, map[string]any{"n": 2.0}
	expectRecords(t, file.JSONLines[numbered](fileWith(t, "in", text)), numbered{1}, numbered{2})
	expectRecords(t, file.JSONLines[[]numbered](fileWith(t, "in.json", text)), []numbered{{1}}, []numbered{{2}})
	expectRecords[any](t, file.JSONLines[any](fileWith(t, "in.json", text)), one, two)
	expectRecords[any](t, file.JSONLines[any](fileWith(t, "in.jsonl", text)), []any{one}, []any{two})
	expectRecords(t, file.JSONLines[numbered](fileWith(t, "in.json", " [ ]\n")))
}

func TestJSONNumbersAsProgramsWriteThem(t *testing.T) {
	t.Parallel()
	type record struct {
		ID     uint64
		Price  *float64
		Counts map[int]int8
		Bytes  []byte
		Big    *big.Int
		Any    any
	}
	path := fileWith(t, "in.jsonl", `{"id":9007199254740993.0,"price":"1.5","counts":{"7":"-2"},"bytes":"MQ==","big":5,"any":9007199254740993}`)
	expectRecords(t, file.JSONLines[record](path),
		record{9007199254740993, new(1.5), map[int]int8{7: -2}, []byte("1"), big.NewInt(5), json.Number("9007199254740993")})
}

func TestFilesThatWereJoinedHaveAHeaderEach(t *testing.T) {
	t.Parallel()
	path := fileWith(t, "in.csv", "\ufeffn\n1\nn\n2\n\ufeffn\n3\n")
	expectRecords(t, file.CSV[numbered](path), numbered{1}, numbered{2}, numbered{3})
}

package file_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/weir/weir"
	"github.com/weir/weir/connector/file"
	"github.com/weir/weir/weirtest"
)

type numbered struct{ N int }

func TestSourceContract(t *testing.T) {
	for name, c := range map[string]struct {
		header, line string
		source       func(dir string) *file.Source[numbered]
	}{
		"CSV":       {"n\n", "%d\n", file.CSV[numbered]},
		"pieces":    {"n\n", "%d\n", func(dir string) *file.Source[numbered] { return file.CSV[numbered](dir).SplitSize(16) }},
		"following": {"", `{"N":%d}` + "\n", func(dir string) *file.Source[numbered] { return file.JSONLines[numbered](dir).Follow() }},
	} {
		t.Run(name, weirtest.SourceContract[numbered, file.Position]{
			Over: func(t *testing.T, numbers []int) func() weir.Source[numbered, file.Position] {
				dir, texts := t.TempDir(), []string{c.header, c.header, c.header}
				for i, n := range numbers {
					texts[i%len(texts)] += fmt.Sprintf(c.line, n)
				}
				for i, text := range texts {
					if err := os.WriteFile(filepath.Join(dir, strconv.Itoa(i)), []byte(text), 0o666); err != nil {
						t.Fatal(err)
					}
				}
				return func() weir.Source[numbered, file.Position] { return c.source(dir) }
			},
			Number: func(r numbered) int { return r.N },
		}.Run)
	}
}

func TestSinkContract(t *testing.T) {
	record := func(n int) numbered { return numbered{n} }
	t.Run("CSV", sinkContract(file.CSVSink[numbered], record, "%d").Run)
	t.Run("JSON Lines", sinkContract(file.JSONLinesSink[numbered], record, `{"N":%d}`).Run)
	rolling := func(dir string) *file.Sink[string] { return file.LinesSink(dir).RollSize(64) }
	t.Run("rolling lines", sinkContract(rolling, func(n int) string { return fmt.Sprintf("%40d", n) }, "%d").Run)
}

func sinkContract[T any](sink func(dir string) *file.Sink[T], record func(int) T, format string) weirtest.SinkContract[T, file.Txn] {
	into := func(t *testing.T) (func() weir.Sink[T, file.Txn], func() []int) {
		dir := t.TempDir()
		return func() weir.Sink[T, file.Txn] { return sink(dir) }, func() (numbers []int) {
			paths, _ := filepath.Glob(filepath.Join(dir, "part-*"))
			for _, path := range paths {
				text, err := os.ReadFile(path)
				if err != nil {
					t.Fatal(err)
				}
				for line := range strings.Lines(strings.TrimPrefix(string(text), "N\n")) {
					var n int
					if _, err := fmt.Sscanf(line, format, &n); err != nil {
						t.Fatalf("%s: %q: %v", path, line, err)
					}
					numbers = append(numbers, n)
				}
			}
			return numbers
		}
	}
	return weirtest.SinkContract[T, file.Txn]{Into: into, Record: record}
}

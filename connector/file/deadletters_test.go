package file_test

import (
	"fmt"
	"math"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/weir/weir"
	"github.com/weir/weir/connector/file"
	"github.com/weir/weir/restart"
	"github.com/weir/weir/weirtest"
)

type reading struct {
	Sensor string   `json:"sensor" csv:"sensor"`
	Value  *float64 `json:"value" csv:"value"`
}

func TestRecordThatCannotBeEncodedIsSetAside(t *testing.T) {
	t.Parallel()
	good := []reading{{"a", new(1.0)}, {"b", nil}}
	// With a roll after each record, a bad one comes first in a file, and last in the input.
	input := []reading{{"nan", new(math.NaN())}, good[0], good[1], {"caf\xe9", nil}}
	for name, c := range map[string]struct {
		sink   func(string) *file.Sink[reading]
		source func(string) *file.Source[reading]
	}{
		"field":  {file.JSONLinesSink[reading], file.JSONLines[reading]},
		"column": {file.CSVSink[reading], file.CSV[reading]},
	} {
		dir, letterDir, cfg := t.TempDir(), t.TempDir(), quietConfig()
		cfg.CheckpointDir = t.TempDir()
		run := func(setAside bool) error {
			job := weir.NewJob("job", cfg)
			out := weir.To(weir.From(job, "in", weirtest.Records(input)), "out", c.sink(dir).RollSize(1))
			if setAside {
				weir.To(out.DeadLetters(), "letters", file.CSVSink[weir.DeadLetter[string]](letterDir))
			}
			return job.Run(t.Context())
		}
		err := run(false)
		if !restart.IsPermanent(err) || !strings.Contains(err.Error(), name+` "value"`) || !strings.Contains(err.Error(), "DeadLetters") {
			t.Fatalf("without dead letters: got %v", err)
		}
		if err := run(true); err != nil {
			t.Fatal(err)
		}

		parts, _ := filepath.Glob(filepath.Join(dir, "part-*"))
		if got := readAll(t, c.source(dir)); len(parts) != 2 || len(got) != 2 || *got[0].Value != 1 || got[1] != good[1] {
			t.Errorf("%d files hold %v", len(parts), got)
		}
		letters := readAll(t, file.CSV[weir.DeadLetter[string]](letterDir))
		if len(letters) != 2 ||
			!strings.HasPrefix(letters[0].Record, `{"Sensor":"nan","Value":"NaN`) || !strings.Contains(letters[0].Error, name+` "value"`) ||
			letters[1].Record != `{"Sensor":{"base64":"Y2Fm6Q=="},"Value":null}` || !strings.Contains(letters[1].Error, name+` "sensor"`) {
			t.Errorf("the dead letters are %+v", letters)
		}
	}
}

func TestBadRowInAnotherEncodingCanBeWrittenAsADeadLetter(t *testing.T) {
	t.Parallel()
	in, out := fileWith(t, "in.csv", "sensor,value\ncaf\xe9,1\n"), t.TempDir()
	job := weir.NewJob("job", quietConfig())
	letters := weir.DeadLetters[string](weir.From(job, "in", file.CSV[reading](in)))
	weir.To(letters, "letters", file.JSONLinesSink[weir.DeadLetter[string]](out))
	if err := job.Run(t.Context()); err != nil {
		t.Fatal(err)
	}
	if got := readAll(t, file.JSONLines[weir.DeadLetter[string]](out)); len(got) != 1 || got[0].Record != `caf\xe9,1` {
		t.Errorf("got %+v", got)
	}
}

func TestEachRecordIsWrittenOrSetAsideOnceDespiteFaults(t *testing.T) {
	t.Parallel()
	splits := make([][]string, 3)
	for i := range 300 {
		line := fmt.Sprint(i)
		if i%7 == 0 {
			line += "\n"
		}
		splits[i%3] = append(splits[i%3], line)
	}
	weirtest.Chaos(t, weir.Config{}, 8, func(t *testing.T) weirtest.Trial[string] {
		dir, letters := t.TempDir(), weirtest.NewOutput[weir.DeadLetter[string]]("letters")
		return weirtest.Trial[string]{
			Build: func(job *weir.Job) {
				out := weir.To(weir.From(job, "in", weirtest.Records(splits...)).RateLimit(100), "out", file.LinesSink(dir))
				letters.Collect(out.DeadLetters())
			},
			Committed: func() []string {
				got := readAll(t, file.Lines(dir))
				for _, letter := range letters.Committed() {
					got = append(got, letter.Record)
				}
				if len(got) != 300 || !slices.Contains(got, `"7\n"`) {
					t.Errorf("got %d records: %q", len(got), got)
				}
				return got
			},
		}
	})
}

package main

import (
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/weir/weir"
	"github.com/weir/weir/weirtest"
)

func at(minute int) time.Time { return time.Date(2026, 3, 1, 9, minute, 0, 0, time.UTC) }

func TestAlertsIgnoreOrderOfArrivalAndCrashes(t *testing.T) {
	weirtest.Run(t, weir.Config{}, func(t *testing.T, h *weirtest.Harness) {
		payments, rules := weirtest.NewInput[payment](h, "payments"), weirtest.NewInput[rule](h, "rules")
		alerts := weirtest.NewOutput[alert]("alerts")
		h.Start(func(job *weir.Job) { detect(job, payments.Source(), rules.Source(), alerts.Sink()) })

		payments.Send(payment{"a", at(5), 70}, payment{"a", at(4), 40}, payment{"b", at(5), 70})
		rules.Send(rule{at(0), 100, 10})
		h.Checkpoint()
		h.Crash()
		h.Config.Parallelism = 3
		h.Restore()

		payments.Send(payment{"a", at(16), 70}, payment{"c", at(30), 1})
		if got := alerts.Take(); len(got) != 0 {
			t.Fatalf("got %v while a rule could still come", got)
		}
		h.Advance(time.Minute) // the rules go idle
		if diff := cmp.Diff([]alert{{"a", at(5), 110}}, alerts.Take()); diff != "" {
			t.Fatal(diff)
		}

		payments.Send(payment{"c", at(30).Add(memory), 1})
		if spent := weirtest.Map[int64, int64](h, "detector", "spent", "a"); len(spent) != 0 {
			t.Fatalf("a day later the card still has %v", spent)
		}
	})
}

func TestSample(t *testing.T) {
	out := t.TempDir()
	var log strings.Builder
	if app().Execute(t.Context(), []string{"run", "--payments", "payments.jsonl", "--rules", "rules.jsonl", "--output", out}, io.Discard, &log) != 0 {
		t.Fatal(log.String())
	}
	var got string
	parts, _ := filepath.Glob(filepath.Join(out, "part-*"))
	for _, part := range parts {
		text, _ := os.ReadFile(part)
		got += string(text)
	}
	want := `{"card":"4111","time":"2026-03-01T09:04:00Z","cents":110000}
{"card":"5500","time":"2026-03-01T12:10:00Z","cents":30000}
`
	if got != want {
		t.Fatalf("got\n%s", got)
	}
}

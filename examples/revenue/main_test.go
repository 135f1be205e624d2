package main

import (
	"encoding/json"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/weir/weir"
	"github.com/weir/weir/weirtest"
)

// These are the rows in README.md. Package tests/endtoend runs the job against servers.
func TestSample(t *testing.T) {
	sample, err := os.ReadFile("orders.jsonl")
	if err != nil {
		t.Fatal(err)
	}
	weirtest.Run(t, weir.Config{}, func(t *testing.T, h *weirtest.Harness) {
		orders, rows := weirtest.Operator(h, byMinute)
		for line := range strings.Lines(string(sample)) {
			var o order
			if err := json.Unmarshal([]byte(line), &o); err != nil {
				t.Fatal(err)
			}
			orders.Send(o)
		}
		got := rows.Take()
		slices.SortStableFunc(got, func(a, b row) int { return strings.Compare(a.Shop, b.Shop) })
		at := func(minute int) time.Time { return time.Date(2026, 3, 1, 9, minute, 0, 0, time.UTC) }
		want := []row{{"lima", at(0), 1, 450}, {"lima", at(1), 1, 2500}, {"oslo", at(0), 2, 1500}, {"oslo", at(1), 1, 800}}
		if diff := cmp.Diff(want, got); diff != "" {
			t.Fatal(diff)
		}
	})
}

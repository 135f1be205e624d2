package main

import (
	"io"
	"strings"
	"testing"
)

func playing(reports ...report) side {
	return func() (r report, _ error) {
		r, reports = reports[0], reports[1:]
		return r, nil
	}
}

func TestTable(t *testing.T) {
	at := func(speed int64, checkpoints int) report {
		return report{EventsPerSecond: speed, Checkpoints: checkpoints}
	}
	chosen, err := choose([]string{"chain=2000", "slide-panes", "startup"})
	if err != nil {
		t.Fatal(err)
	}
	var outcomes []outcome
	for i, sides := range [][2]side{
		{playing(at(1e6, 3), at(3e6, 3)), playing(at(1e6, 3), at(1e6, 3))},
		{playing(at(8e3, 2), at(8e3, 2)), playing(at(1e3, 9), at(1e3, 9))},
		{playing(report{Startup: 12.5}, report{Startup: 12.5}), playing(report{Startup: 4000}, report{Startup: 3500})},
	} {
		chosen[i].events = min(chosen[i].events, 5000)
		o, err := chosen[i].hold(2, sides[0], sides[1], io.Discard)
		if err != nil {
			t.Fatal(err)
		}
		outcomes = append(outcomes, o)
	}
	want := strings.ReplaceAll(`| Workload | Events | Pairs | Flink | weir | Ratio | Range |
| --- | ---: | ---: | ---: | ---: | ---: | --- |
| 'chain' | 2 k | 2 | 1 M/s | 2 M/s | 2.0 | 1.0 to 3.0 |
| 'slide' | 5 k | 2 | 1 k/s | 8 k/s | 8.0 | 8.0 to 8.0 |
| 'startup' | 1 | 2 | 3750 ms | 12.5 ms | 300.0 | 280.0 to 320.0 |

Geometric mean of the throughput ratios (2): 4.0

In 'slide', weir had fewer than three checkpoints.
`, "'", "`")
	if got := table(outcomes); got != want {
		t.Errorf("got\n%s\nwant\n%s", got, want)
	}
}

func TestNexmarkNotesChangesThatWereKeptTooLong(t *testing.T) {
	for gap, want := range map[float64]int{2000: 0, 2001: 1} {
		if notes := contests[0].caveats("weir", report{Checkpoints: 3, BarrierGap: gap}); len(notes) != want {
			t.Errorf("with %v ms between barriers, the notes are %q", gap, notes)
		}
	}
}

func TestUnequalResultsAreRefused(t *testing.T) {
	for _, other := range []report{{EventsPerSecond: 1, Rows: 1}, {EventsPerSecond: 1, Checksum: "1"}} {
		_, err := contests[0].hold(1, playing(report{EventsPerSecond: 1}), playing(other), io.Discard)
		if err == nil || !strings.Contains(err.Error(), "differ") {
			t.Errorf("%+v: got %v", other, err)
		}
	}
}

package main

import (
	"io"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/weir/weir"
	"github.com/weir/weir/weirtest"
)

func at(minute int) time.Time { return time.Date(2026, 3, 1, 9, minute, 0, 0, time.UTC) }

func TestDelayedClickBridgesTwoVisits(t *testing.T) {
	weirtest.Run(t, weir.Config{}, func(t *testing.T, h *weirtest.Harness) {
		clicks := weirtest.NewInput[click](h, "clicks")
		done, late := weirtest.NewOutput[visit]("visits"), weirtest.NewOutput[click]("late")
		h.Start(func(job *weir.Job) {
			d, l := visits(clicks.Stream(job))
			done.Collect(d)
			late.Collect(l)
		})

		clicks.Send(click{"v1", at(50), "/cart"}, click{"v1", at(0), "/"})
		h.Stop()
		h.Restore()
		clicks.Send(click{"v1", at(25), "/shoes"}, click{"v2", at(200), "/docs"})
		if diff := cmp.Diff([]visit{{"v1", at(0), at(50), 3, "/"}}, done.Take()); diff != "" {
			t.Fatal(diff)
		}

		clicks.Send(click{"v1", at(55), "/pay"})
		if diff := cmp.Diff([]click{{"v1", at(55), "/pay"}}, late.Take()); diff != "" {
			t.Fatal(diff)
		}
	})
}

func TestSample(t *testing.T) {
	var log strings.Builder
	code := app().Execute(t.Context(), []string{"run", "--input", "clicks.csv", "--output", t.TempDir()}, io.Discard, &log)
	if code != 0 || !regexp.MustCompile(`read +5\s+written +3\s+late +0`).MatchString(log.String()) {
		t.Fatalf("exit code %d:\n%s", code, log.String())
	}
}

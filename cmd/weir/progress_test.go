package main

import (
	"strings"
	"testing"
	"time"
)

func TestProgressIsDrawnSparinglyAndErased(t *testing.T) {
	var out strings.Builder
	now := time.Unix(0, 0)
	p := &progress{out: &out, now: func() time.Time { return now }, drawn: now}
	report := p.counting("reading")
	for n := range int64(5) {
		report(1000 * n)
		now = now.Add(redrawInterval / 2)
	}
	p.clear()
	p.clear()
	if got, want := strings.ReplaceAll(out.String(), eraseLine, "<"), "<reading: 2,000 entries<reading: 4,000 entries<"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

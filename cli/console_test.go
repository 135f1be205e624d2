package cli

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/weir/weir/execution"
)

func TestProgressMakesWayForOtherLines(t *testing.T) {
	var out strings.Builder
	c := &console{out: &out, width: func() int { return 8 }}
	c.show("one")
	c.show("two and more")
	fmt.Fprintln(c, "first")
	fmt.Fprintln(c, "second")
	c.show("three")
	c.show("")
	if got, want := strings.ReplaceAll(out.String(), eraseLine, "<"), "<one<two and<first\nsecond\n<three<"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestNoProgressOffATerminal(t *testing.T) {
	var out strings.Builder
	newConsole(&out).show("progress")
	if out.Len() > 0 {
		t.Errorf("got %q", &out)
	}
}

func TestSpeedLeavesOutWhatWasRestored(t *testing.T) {
	var m meter
	for second, c := range []struct {
		state execution.State
		read  int64
		want  string
	}{
		{execution.Starting, 1_000_000, "starting: 1,000,000 read, 0 written, 0 checkpoints"},
		{execution.Running, 1_002_500, "running: 1,002,500 read (2,500/s), 0 written, 0 checkpoints"},
		{execution.Running, 1_000_000, "running: 1,000,000 read, 0 written, 0 checkpoints"},
	} {
		s := execution.Status{State: c.state, Operators: []execution.OperatorStatus{{Read: c.read}}}
		if got := m.progress(s, time.Unix(int64(second), 0)); got != c.want {
			t.Errorf("got %q, want %q", got, c.want)
		}
	}
}

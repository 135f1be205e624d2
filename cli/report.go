package cli

import (
	"fmt"
	"strings"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/weir/weir/execution"
)

// summary describes a job that has finished or stopped.
func summary(s execution.Status, elapsed time.Duration, resumable bool) string {
	var b strings.Builder
	fmt.Fprintf(&b, "%s %s after %v, with %s and %s\n", s.Job, s.State, elapsed.Round(time.Millisecond),
		count(int64(s.Checkpoints.Completed), "checkpoint"), count(int64(s.Restarts), "restart"))
	line := func(label, text string) { fmt.Fprintf(&b, "  %-13s %s\n", label, text) }

	switch {
	case s.Resumed.IsZero():
	case s.State == execution.Finished && s.Checkpoints.Completed == 0:
		line("resumed", fmt.Sprintf("checkpoint %v, at which the job had already finished", s.Resumed))
	default:
		line("resumed", fmt.Sprintf("checkpoint %v; the counts include what came before", s.Resumed))
	}
	line("read", breakdown(s, read))
	line("written", breakdown(s, written))
	line("late", breakdown(s, late))
	line("dead letters", breakdown(s, deadLetters))
	if total(s, future) > 0 {
		line("in the future", breakdown(s, future))
	}
	if s.Checkpoints.Failed > 0 {
		line("failed", count(int64(s.Checkpoints.Failed), "checkpoint"))
	}
	switch {
	case s.State != execution.Stopped:
	case resumable:
		b.WriteString("run the same command to resume\n")
	default:
		b.WriteString("the job had no --checkpoint-dir, so it cannot be resumed\n")
	}
	return b.String()
}

// A meter turns a job's counts into a progress line.
type meter struct {
	read      int64
	at        time.Time
	perSecond float64
}

func (m *meter) progress(s execution.Status, now time.Time) string {
	n := total(s, read)
	switch elapsed := now.Sub(m.at); {
	case s.State != execution.Running || m.at.IsZero() || n < m.read:
		// A restore makes the counts jump, which says nothing about speed.
		*m = meter{read: n, at: now}
	case elapsed >= time.Second:
		*m = meter{n, now, float64(n-m.read) / elapsed.Seconds()}
	}
	parts := []string{humanize.Comma(n) + " read", humanize.Comma(total(s, written)) + " written"}
	if m.perSecond > 0 {
		parts[0] += fmt.Sprintf(" (%s/s)", humanize.Comma(int64(m.perSecond+0.5)))
	}
	if n := total(s, late); n > 0 {
		parts = append(parts, humanize.Comma(n)+" late")
	}
	if n := total(s, deadLetters); n > 0 {
		parts = append(parts, count(n, "dead letter"))
	}
	parts = append(parts, count(int64(s.Checkpoints.Completed), "checkpoint"))
	if s.Restarts > 0 {
		parts = append(parts, count(int64(s.Restarts), "restart"))
	}
	return fmt.Sprintf("%s: %s", s.State, strings.Join(parts, ", "))
}

// A counter picks one of an operator's counts.
type counter func(execution.OperatorStatus) int64

func read(op execution.OperatorStatus) int64        { return op.Read }
func written(op execution.OperatorStatus) int64     { return op.Written }
func late(op execution.OperatorStatus) int64        { return op.Late }
func deadLetters(op execution.OperatorStatus) int64 { return op.DeadLetters }
func future(op execution.OperatorStatus) int64      { return op.Future }

func total(s execution.Status, of counter) (n int64) {
	for _, op := range s.Operators {
		n += of(op)
	}
	return n
}

// breakdown returns a total, and its parts if it has several.
func breakdown(s execution.Status, of counter) string {
	var parts []string
	for _, op := range s.Operators {
		if n := of(op); n > 0 {
			parts = append(parts, printable(op.Name)+" "+humanize.Comma(n))
		}
	}
	sum := humanize.Comma(total(s, of))
	if len(parts) > 1 {
		sum += " (" + strings.Join(parts, ", ") + ")"
	}
	return sum
}

func count(n int64, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return humanize.Comma(n) + " " + noun
}

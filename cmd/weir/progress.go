package main

import (
	"context"
	"fmt"
	"io"
	"os"
	"time"

	"golang.org/x/term"

	"github.com/weir/weir/savepoint"
)

const (
	eraseLine = "\r\x1b[K"
	// Work that is over sooner than this shows no progress.
	redrawInterval = 200 * time.Millisecond
)

// A progress is the last line of a terminal, while long work goes on.
type progress struct {
	out     io.Writer
	now     func() time.Time
	drawn   time.Time
	showing bool
}

func newProgress() *progress {
	p := &progress{out: io.Discard, now: time.Now, drawn: time.Now()}
	if isTerminal(os.Stderr) && os.Getenv("TERM") != "dumb" {
		p.out = os.Stderr
	}
	return p
}

func isTerminal(f *os.File) bool { return term.IsTerminal(int(f.Fd())) }

// counting returns a function for Savepoint.Progress.
func (p *progress) counting(label string) func(int64) {
	return func(n int64) {
		if p.now().Sub(p.drawn) >= redrawInterval {
			p.show(label + ": " + entries(n))
		}
	}
}

// show replaces the progress line. The line must be short, since one that wraps cannot be erased.
func (p *progress) show(line string) {
	fmt.Fprint(p.out, eraseLine, line)
	p.drawn, p.showing = p.now(), true
}

func (p *progress) clear() {
	if p.showing {
		fmt.Fprint(p.out, eraseLine)
	}
	p.showing = false
}

// readAll opens a savepoint, and shows how far read has come with it.
func readAll[T any](ctx context.Context, path, label string, read func(*savepoint.Savepoint, context.Context) (T, error)) (_ savepoint.Summary, result T, _ error) {
	s, err := savepoint.Open(ctx, path, schemes()...)
	if err != nil {
		return savepoint.Summary{}, result, err
	}
	p := newProgress()
	defer p.clear()
	s.Progress = p.counting(label)
	result, err = read(s, ctx)
	return s.Summary(), result, err
}

// Package watchdog names the goroutines of a job that have stopped making
// progress. Go cannot end such a goroutine; a job can only leave it behind.
package watchdog

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"runtime"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/benbjohnson/clock"

	"github.com/weir/weir/restart"
)

// Stuck describes a call that does not return.
type Stuck struct {
	Operator string
	Subtask  int // Subtask is -1 for a call outside any task.
	Since    time.Time
	Stack    string
}

func (s Stuck) String() string {
	if s.Subtask < 0 {
		return s.Operator
	}
	return fmt.Sprintf("%s (subtask %d)", s.Operator, s.Subtask)
}

// A Watchdog watches goroutines. Its methods may be called concurrently.
type Watchdog struct {
	// Timeout is how long a goroutine may go without progress.
	Timeout time.Duration
	Clock   clock.Clock
	Logger  *slog.Logger

	mu      sync.Mutex
	watched []*Watch
}

// A Subject is what a watched goroutine shows to others.
type Subject interface {
	// Where returns the operator and subtask that it is in.
	Where() (operator string, subtask int)
	// Moved reports whether it has made progress since the last call, or waits
	// for others.
	Moved() bool
}

// A Watch is the watchdog's record of one goroutine.
type Watch struct {
	watchdog *Watchdog
	subject  Subject
	// header is how the goroutine's stack trace starts, by which it is found among all stacks.
	header []byte
	since  time.Time
	stuck  *Stuck
}

// A Call is a [Subject] whose only progress is to return.
type Call struct {
	Operator string
	Subtask  int
}

// Where implements [Subject].
func (c Call) Where() (string, int) { return c.Operator, c.Subtask }

// Moved implements [Subject].
func (Call) Moved() bool { return false }

// Watch watches the calling goroutine until [Watch.End].
func (d *Watchdog) Watch(s Subject) *Watch { return d.watch(s, ownHeader()) }

// WatchFrom is Watch from the end of ctx on, for a call that may take until then.
func (d *Watchdog) WatchFrom(ctx context.Context, s Subject) (end func()) {
	header, watch := ownHeader(), make(chan *Watch, 1)
	stop := context.AfterFunc(ctx, func() { watch <- d.watch(s, header) })
	return func() {
		if !stop() {
			(<-watch).End()
		}
	}
}

func ownHeader() []byte {
	buf := make([]byte, 40)
	header, _, _ := bytes.Cut(buf[:runtime.Stack(buf, false)], []byte("["))
	return header
}

func (d *Watchdog) watch(s Subject, header []byte) *Watch {
	w := &Watch{watchdog: d, subject: s, header: header, since: d.Clock.Now()}
	d.mu.Lock()
	defer d.mu.Unlock()
	d.watched = append(d.watched, w)
	return w
}

// End ends the watch.
func (w *Watch) End() {
	d := w.watchdog
	d.mu.Lock()
	defer d.mu.Unlock()
	w.clearStuck()
	d.watched = slices.DeleteFunc(d.watched, func(o *Watch) bool { return o == w })
}

// ErrLeftBehind marks the error of [Watchdog.LeftBehind].
var ErrLeftBehind = errors.New("does not return, and is left behind")

// maxStacks bounds the stack traces in one error, since a hang in every subtask gives the same
// trace many times.
const maxStacks = 3

// LeftBehind takes goroutines for stuck, however long they have been, and returns the error
// that the job ends with. It also has the stacks of other stuck calls, which they may wait for.
func (d *Watchdog) LeftBehind(watches ...*Watch) error {
	d.mu.Lock()
	defer d.mu.Unlock()
	stacks := sync.OnceValue(allStacks)
	var names, traces []string
	for _, w := range watches {
		w.markStuck(stacks)
		names = append(names, w.stuck.String())
	}
	// The calls that were stuck first are the likely cause.
	for _, w := range d.stuckWatches() {
		if len(traces) < maxStacks {
			traces = append(traces, fmt.Sprintf("%v is in %s", w.stuck, w.stuck.Stack))
		}
	}
	return restart.Permanent(fmt.Errorf("a call to %s %w; "+
		"make it heed its context, or raise Config.StuckAfter if it is only slow\n\n%s",
		strings.Join(names, ", "), ErrLeftBehind, strings.Join(traces, "\n\n")))
}

// markStuck records and logs where the goroutine is, unless it is marked already.
func (w *Watch) markStuck(stacks func() []byte) {
	if w.stuck != nil {
		return
	}
	s := &Stuck{Since: w.since}
	s.Operator, s.Subtask = w.subject.Where()
	for stack := range bytes.SplitSeq(stacks(), []byte("\n\n")) {
		if bytes.HasPrefix(stack, w.header) {
			s.Stack = string(stack)
		}
	}
	w.stuck = s
	w.logger().Warn("a call does not return", "for", w.watchdog.Clock.Since(s.Since).Round(time.Millisecond), "stack", s.Stack)
}

func (w *Watch) clearStuck() {
	if w.stuck != nil {
		w.logger().Info("the call has returned")
		w.stuck = nil
	}
}

func (w *Watch) logger() *slog.Logger {
	logger := w.watchdog.Logger.With("operator", w.stuck.Operator)
	if w.stuck.Subtask >= 0 {
		logger = logger.With("subtask", w.stuck.Subtask)
	}
	return logger
}

// allStacks returns the stacks of all goroutines, which is the only way to get that of another.
func allStacks() []byte {
	for size := 1 << 20; ; size *= 4 {
		buf := make([]byte, size)
		if n := runtime.Stack(buf, true); n < size {
			return buf[:n]
		}
	}
}

// Run watches until ctx ends.
func (d *Watchdog) Run(ctx context.Context) {
	ticker := d.Clock.Ticker(max(d.Timeout/4, time.Millisecond))
	defer ticker.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
			d.inspect(d.Clock.Now())
		}
	}
}

func (d *Watchdog) inspect(now time.Time) {
	d.mu.Lock()
	defer d.mu.Unlock()
	stacks := sync.OnceValue(allStacks)
	for _, w := range d.watched {
		if w.subject.Moved() {
			w.since = now
			w.clearStuck()
		} else if now.Sub(w.since) >= d.Timeout {
			w.markStuck(stacks)
		}
	}
}

// Stuck returns the calls that do not return, oldest first.
func (d *Watchdog) Stuck() (all []Stuck) {
	d.mu.Lock()
	defer d.mu.Unlock()
	for _, w := range d.stuckWatches() {
		all = append(all, *w.stuck)
	}
	return all
}

// stuckWatches returns the watches that are marked as stuck, oldest first. The caller holds the
// lock.
func (d *Watchdog) stuckWatches() []*Watch {
	stuck := slices.DeleteFunc(slices.Clone(d.watched), func(w *Watch) bool { return w.stuck == nil })
	slices.SortFunc(stuck, func(a, b *Watch) int {
		return cmp.Or(a.stuck.Since.Compare(b.stuck.Since), a.stuck.Subtask-b.stuck.Subtask)
	})
	return stuck
}

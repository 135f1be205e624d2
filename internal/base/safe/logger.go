package safe

import (
	"context"
	"log/slog"
	"sync/atomic"
	"time"

	"github.com/benbjohnson/clock"
)

// Logger returns a logger that any goroutine can use, whatever the handler of the given one
// does. A message is dropped if the handler fails over it. If the handler takes longer than
// patience, it gets no more messages until it has returned.
func Logger(logger *slog.Logger, wall clock.Clock, patience time.Duration) *slog.Logger {
	return slog.New(handler{raw: logger, clock: wall, patience: patience, overdue: new(atomic.Int32)})
}

// Raw undoes [Logger], and keeps the attributes that have been added since. It is for code that
// is guarded anyway, and may log too often to pay for a goroutine each time.
func Raw(logger *slog.Logger) *slog.Logger {
	if h, ok := logger.Handler().(handler); ok {
		return h.raw
	}
	return logger
}

type handler struct {
	raw      *slog.Logger
	clock    clock.Clock
	patience time.Duration
	overdue  *atomic.Int32 // calls that are no longer waited for
}

// call reports whether f has returned. If not, its results must not be read.
func (h handler) call(f func(slog.Handler)) bool {
	if h.overdue.Load() > 0 {
		return false
	}
	result := make(chan error, 1)
	var settled atomic.Bool
	Go(func() error {
		f(h.raw.Handler())
		return nil
	}, func(err error) {
		result <- err
		if settled.Swap(true) {
			h.overdue.Add(-1)
		}
	})
	timer := h.clock.Timer(h.patience)
	defer timer.Stop()
	select {
	case err := <-result:
		return err == nil
	case <-timer.C:
		if !settled.Swap(true) {
			h.overdue.Add(1)
		}
		return false
	}
}

func (h handler) Enabled(ctx context.Context, level slog.Level) bool {
	var enabled bool
	return h.call(func(raw slog.Handler) { enabled = raw.Enabled(ctx, level) }) && enabled
}

func (h handler) Handle(ctx context.Context, record slog.Record) error {
	h.call(func(raw slog.Handler) { _ = raw.Handle(ctx, record) }) // slog ignores that error too
	return nil
}

func (h handler) WithAttrs(attrs []slog.Attr) slog.Handler {
	return h.derive(func(raw slog.Handler) slog.Handler { return raw.WithAttrs(attrs) })
}

func (h handler) WithGroup(name string) slog.Handler {
	return h.derive(func(raw slog.Handler) slog.Handler { return raw.WithGroup(name) })
}

func (h handler) derive(with func(slog.Handler) slog.Handler) slog.Handler {
	var derived *slog.Logger
	if !h.call(func(raw slog.Handler) { derived = slog.New(with(raw)) }) {
		return h
	}
	return handler{raw: derived, clock: h.clock, patience: h.patience, overdue: h.overdue}
}

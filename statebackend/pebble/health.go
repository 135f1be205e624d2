package pebble

import (
	"context"
	"fmt"
	"log/slog"
)

// health remembers a database's first fault, after which every operation on
// the store reports it. It is also Pebble's logger, whose default would exit
// the process.
type health struct {
	log *slog.Logger
	// ctx ends with the first fault, which is its cause.
	ctx    context.Context
	cancel context.CancelCauseFunc
}

func newHealth(log *slog.Logger) *health {
	ctx, cancel := context.WithCancelCause(context.Background())
	return &health{log: log, ctx: ctx, cancel: cancel}
}

func (h *health) fail(err error) { h.cancel(fmt.Errorf("pebble: %w", err)) }

func (h *health) err() error { return h.or(nil) }

// or returns the first fault if there was one, since err is then its echo.
func (h *health) or(err error) error {
	if h.ctx.Err() != nil {
		return context.Cause(h.ctx)
	}
	return err
}

func (h *health) Infof(format string, args ...any) {
	if h.log.Enabled(context.Background(), slog.LevelDebug) {
		h.log.Debug("pebble: " + fmt.Sprintf(format, args...))
	}
}

func (h *health) Errorf(format string, args ...any) {
	// A broken database repeats itself until it is closed.
	if h.err() == nil {
		h.log.Warn("pebble: " + fmt.Sprintf(format, args...))
	}
}

func (h *health) Fatalf(format string, args ...any) { h.fail(fmt.Errorf(format, args...)) }

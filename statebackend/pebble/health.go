package pebble

import (
	"context"
	"fmt"
	"log/slog"
	"sync"
)

// health remembers a database's first fault, after which every operation on
// the store reports it. It is also Pebble's logger, whose default would exit
// the process.
type health struct {
	log    *slog.Logger
	once   sync.Once
	cause  error
	failed chan struct{} // closed once cause is set
}

func newHealth(log *slog.Logger) *health { return &health{log: log, failed: make(chan struct{})} }

func (h *health) fail(err error) {
	h.once.Do(func() {
		h.cause = fmt.Errorf("pebble: %w", err)
		close(h.failed)
	})
}

func (h *health) err() error { return h.or(nil) }

// or returns the first fault if there was one, since err is then its echo.
func (h *health) or(err error) error {
	select {
	case <-h.failed:
		return h.cause
	default:
		return err
	}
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

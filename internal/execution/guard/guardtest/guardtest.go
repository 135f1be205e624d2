// Package guardtest makes a guard for the tests of the scheduler's parts.
package guardtest

import (
	"log/slog"
	"testing"
	"time"

	"github.com/benbjohnson/clock"

	"github.com/weir/weir/internal/base/watchdog"
	"github.com/weir/weir/internal/execution/guard"
)

// New returns a guard with a timeout of a minute, a grace period of 20 seconds, and a watchdog that
// waits for 10 more.
func New(t *testing.T, clk clock.Clock) *guard.Guard {
	w := &watchdog.Watchdog{Timeout: 10 * time.Second, Clock: clk, Logger: slog.New(slog.DiscardHandler)}
	return guard.New(t.Context(), guard.Config{Clock: clk, Watchdog: w, Timeout: time.Minute, Grace: 20 * time.Second})
}

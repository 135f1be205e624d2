package safe

import (
	"context"
	"time"

	"github.com/benbjohnson/clock"
)

// WithTimeout is c.WithTimeout, for a context that any goroutine may use. The Err of a mock clock's
// own races with its end, so it gets a child that asks only afterwards.
func WithTimeout(ctx context.Context, c clock.Clock, timeout time.Duration) (context.Context, context.CancelFunc) {
	timed, stop := c.WithTimeout(ctx, timeout)
	if _, mock := c.(*clock.Mock); !mock {
		return timed, stop
	}
	child, cancel := context.WithCancel(timed)
	return child, func() {
		cancel()
		stop()
	}
}

package kafka

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/weir/weir/restart"
)

// A conn is a client that one call uses at a time.
type conn struct {
	*kgo.Client
	// cancel ends the client's context. Through that it gives up the requests that it makes unasked.
	cancel context.CancelFunc
	// session is nil unless the client is transactional.
	session *session
}

func (c Cluster) dial(own ...kgo.Opt) (*conn, error) {
	ctx, cancel := context.WithCancel(context.Background())
	client, err := c.client(append(own, kgo.WithContext(ctx))...)
	if err != nil {
		cancel()
		return nil, err
	}
	return &conn{Client: client, cancel: cancel}, nil
}

func (c *conn) close() {
	if c != nil {
		c.cancel()
		c.Close()
	}
}

// A keeper has the conn of the last call ready for the next, for as long as a job runs. That spares
// the brokers a handshake for each commit, which some limit. A nil keeper keeps nothing.
type keeper struct {
	mu    sync.Mutex
	jobs  int
	spare *conn
}

// keep implements [weir.ConnectionKeeper].
func (k *keeper) keep() (release func()) {
	k.mu.Lock()
	defer k.mu.Unlock()
	k.jobs++
	return func() {
		k.mu.Lock()
		k.jobs--
		k.mu.Unlock()
		last := k.swap(nil)
		if last != nil && last.session != nil {
			last.session.awaitVisible(last.Client)
		}
		last.close()
	}
}

// swap offers a conn, which may be nil, and returns the one that is left over.
func (k *keeper) swap(c *conn) *conn {
	if k == nil {
		return c
	}
	k.mu.Lock()
	defer k.mu.Unlock()
	if k.jobs > 0 || c == nil {
		k.spare, c = c, k.spare
	}
	return c
}

// call runs try until it succeeds, fails for good, or has been failing for the client's retry
// timeout. The client is the keeper's if it has one, and a new one after each failure.
func (c Cluster) call(ctx context.Context, k *keeper, try func(*kgo.Client) error) error {
	dial := func() (*conn, error) { return c.dial() }
	return c.retry(ctx, k, k.swap(nil), dial, func(conn *conn) error { return try(conn.Client) })
}

// retry is call with any kind of conn. kept is for the first try, and may be nil.
func (c Cluster) retry(ctx context.Context, k *keeper, kept *conn, dial func() (*conn, error), try func(*conn) error) (err error) {
	var failingSince time.Time
	for pause := 10 * time.Millisecond; ; pause = min(2*pause, time.Second) {
		conn, isOld := kept, kept != nil
		kept = nil
		if !isOld {
			conn, err = dial()
			if err != nil {
				return err
			}
		}
		patience := setting[time.Duration](conn.Client, kgo.RetryTimeout)
		stop := context.AfterFunc(ctx, conn.cancel)
		err = c.classify(try(conn))
		if stop() && err == nil {
			conn = k.swap(conn)
		}
		conn.close()
		if failingSince.IsZero() {
			failingSince = time.Now()
		}
		switch {
		case isOld && isLasting(err):
			// The client may have gone by settings of a topic that have since been changed.
		case err == nil || restart.IsPermanent(err):
			return err
		case patience > 0 && time.Since(failingSince) >= patience:
			return restart.Outage(err)
		}
		// The jitter parts two instances that keep fencing each other.
		if sleep(ctx, pause/2+rand.N(pause)) {
			continue
		}
		err = fmt.Errorf("%w, after: %v", ctx.Err(), err) //nolint:errorlint // the last error may be marked as permanent
		if errors.Is(err, context.DeadlineExceeded) {
			// Over a slow link this is no failure. The next run goes on from the marker.
			return restart.Outage(err)
		}
		return err
	}
}

// sleep reports whether d has passed before ctx ended.
func sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
		return true
	case <-ctx.Done():
		return false
	}
}

package webhook

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"time"

	"github.com/cenkalti/backoff/v5"

	"github.com/weir/weir/restart"
)

// The delay between the tries of a batch doubles from minDelay to maxDelay. A batch that still
// fails after patience is an outage, so that the job's log and status show the cause.
const (
	minDelay = 200 * time.Millisecond
	maxDelay = 10 * time.Second
	patience = time.Minute
)

// A sender delivers the batches of one commit, and decides what follows each answer.
type sender struct {
	endpoint  *endpoint
	progress  *progress
	transport http.RoundTripper
	// close ends the sender's connections. A sink is never closed, so none may outlive a commit.
	close func()
}

func newSender(e *endpoint, p *progress) sender {
	if e.transport != nil {
		return sender{e, p, e.transport, func() {}}
	}
	own := newTransport()
	return sender{e, p, own, own.CloseIdleConnections}
}

// send returns nil once the batch has been delivered or diverted.
func (s sender) send(ctx context.Context, contentType string, b Batch) error {
	delays := backoff.ExponentialBackOff{InitialInterval: minDelay, MaxInterval: maxDelay, Multiplier: 2, RandomizationFactor: 0.25}
	began := time.Now()
	var delay time.Duration
	var failure error
	for sleep(ctx, max(delay, s.progress.heldFor())) {
		v, err := s.endpoint.post(ctx, s.transport, contentType, b)
		divert := s.endpoint.diverts[v.status]
		switch {
		case err != nil && ctx.Err() != nil:
			return s.interrupted(ctx, failure)
		case err != nil:
			failure = err
		case v.status/100 == 2:
			return nil
		case divert != nil:
			s.progress.holdOff(v.retryAfter)
			if err := divert(ctx, Refusal{b, v.status, v.body}); err != nil {
				return fmt.Errorf("divert it after %s: %w", statusName(v.status), err)
			}
			return nil
		case transient(v.status):
			s.progress.holdOff(v.retryAfter)
			failure = fmt.Errorf("%s (if this batch is the cause, %s)", statusName(v.status), divertAdvice(v.status))
		default:
			return restart.Permanent(refused(v.status))
		}
		if time.Since(began) >= patience {
			return restart.Outage(failure)
		}
		delay = delays.NextBackOff()
	}
	return s.interrupted(ctx, failure)
}

// interrupted returns the error of a commit whose context has ended. failure is that of the
// batch's last try, or nil.
func (s sender) interrupted(ctx context.Context, failure error) error {
	err := ctx.Err()
	switch held := s.progress.heldFor(); {
	case held > 0:
		err = fmt.Errorf("%w, and the endpoint's Retry-After lasts another %v", err, held.Round(time.Second))
	case failure == nil && errors.Is(err, context.DeadlineExceeded):
		err = fmt.Errorf("%w: the endpoint needs longer than Config.Checkpoints.Timeout for one checkpoint's batches; raise that", err)
	}
	if failure != nil {
		err = fmt.Errorf("%w; the last try: %w", err, failure)
	}
	return restart.Outage(err)
}

// transient reports whether the same request may succeed later. 409 is how an endpoint that
// remembers keys says that it is still working on an earlier try.
func transient(status int) bool {
	switch status {
	case http.StatusRequestTimeout, http.StatusConflict, http.StatusTooEarly, http.StatusTooManyRequests:
		return true
	}
	return status/100 == 5
}

// refused returns the error for a status that no retry would change.
func refused(status int) error {
	remedy := "change the endpoint to take it"
	switch {
	case status/100 == 3:
		remedy = "give the sink the final URL, since it follows no redirect"
	case status == http.StatusUnauthorized, status == http.StatusForbidden, status == http.StatusProxyAuthRequired:
		remedy = "correct the credentials"
	case status == http.StatusNotFound, status == http.StatusMethodNotAllowed, status == http.StatusGone:
		remedy = "correct the URL"
	case status == http.StatusRequestEntityTooLarge:
		remedy = "raise the endpoint's limit (a lower BatchBytes applies only to later batches)"
	}
	return fmt.Errorf("%s; the batch waits in the checkpoint, so %s, or %s", statusName(status), remedy, divertAdvice(status))
}

func divertAdvice(status int) string {
	return fmt.Sprintf("set it aside with the option Divert(f, %d)", status)
}

// statusName does not use the endpoint's own words, which could echo a secret.
func statusName(status int) string {
	return strings.TrimSpace(fmt.Sprintf("status %d %s", status, http.StatusText(status)))
}

// sleep reports whether d passed before ctx ended.
func sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
	case <-ctx.Done():
	}
	return ctx.Err() == nil
}

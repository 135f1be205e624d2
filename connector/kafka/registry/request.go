package registry

import (
	"context"
	"crypto/x509"
	"errors"
	"fmt"
	"net/http"
	"time"

	"github.com/twmb/franz-go/pkg/sr"

	"github.com/weir/weir/restart"
)

// A request is one call to one replica.
type request func(context.Context, *sr.Client) error

// errNotFound marks the registry's own word that it has no such schema, subject or version. A
// bare 404 may come from a proxy, and says nothing of the kind.
var errNotFound = errors.New("not found")

var errEmptyAnswer = errors.New("its answer is not that of a schema registry")

// ask repeats a request until it succeeds, is refused, has met an outage for the retry timeout, or
// has found nothing for lag. The error is errNotFound, or else is marked for package restart.
func (c *Client) ask(ctx context.Context, lag time.Duration, send request) error {
	start := time.Now()
	// A registry that has just come back may be catching up, so an outage starts the lag anew.
	reachableSince := start
	for pause := 10 * time.Millisecond; ; pause = min(2*pause, 500*time.Millisecond) {
		err := c.askReplicas(ctx, send)
		var left time.Duration
		switch {
		case restart.IsOutage(err):
			left = c.retryTimeout - time.Since(start)
			reachableSince = time.Now()
		case errors.Is(err, errNotFound):
			left = lag - time.Since(reachableSince)
		}
		if left <= 0 {
			return err
		}
		select {
		case <-time.After(min(pause, left)):
		case <-ctx.Done():
			return restart.Outage(fmt.Errorf("waiting for the schema registry: %w", ctx.Err()))
		}
	}
}

// askReplicas returns errNotFound only if all of them say so: one that is away may know better.
func (c *Client) askReplicas(ctx context.Context, send request) (err error) {
	var outage error
	for _, r := range c.replicas {
		bounded, cancel := context.WithTimeout(ctx, c.timeout)
		err = send(bounded, r.api)
		cancel()
		if err == nil {
			return nil
		}
		err = classify(r.url, err)
		if restart.IsPermanent(err) {
			return err
		}
		if restart.IsOutage(err) {
			outage = err
		}
	}
	if outage != nil {
		return outage
	}
	return err
}

func classify(url string, err error) error {
	where := "the schema registry at " + url
	if errors.As(err, new(x509.UnknownAuthorityError)) || errors.As(err, new(x509.HostnameError)) {
		return restart.Permanent(fmt.Errorf("%s is not trusted: %w; check its URL, or give its authority to registry.TLS", where, err))
	}
	answer, ok := errors.AsType[*sr.ResponseError](err)
	if !ok {
		return restart.Outage(fmt.Errorf("%s is away: %w", where, err))
	}
	// A body that is not the registry's may be a whole page, and may echo the request's credentials.
	said := fmt.Sprintf("%s answers %d %s", where, answer.StatusCode, http.StatusText(answer.StatusCode))
	if answer.ErrorCode != 0 {
		said += fmt.Sprintf(" (error %d: %.1000s)", answer.ErrorCode, answer.Message)
	}
	refusal := func(wayOn string) error { return restart.Permanent(fmt.Errorf("%s; %s", said, wayOn)) }
	switch status, code := answer.StatusCode, answer.ErrorCode; {
	case status == http.StatusUnauthorized:
		return refusal("check the credentials in registry.BasicAuth or registry.BearerToken")
	case status == http.StatusForbidden:
		return refusal("grant the job this access; with registry.LookupOnly it needs only to read")
	case status >= 500, status == http.StatusTooManyRequests, status == http.StatusRequestTimeout, code == 0:
		return restart.Outage(errors.New(said))
	case code == sr.ErrSchemaNotFound.Code, code == sr.ErrSubjectNotFound.Code, code == sr.ErrVersionNotFound.Code:
		return fmt.Errorf("%w: %s", errNotFound, said)
	case status == http.StatusConflict:
		return refusal("make the schema compatible with the subject's earlier ones, change its compatibility level, or write to a new topic")
	case code == sr.ErrOperationNotPermitted.Code:
		return refusal("change the subject's mode, or use registry.LookupOnly")
	case status == http.StatusUnprocessableEntity:
		return refusal("correct the schema")
	}
	return refusal("check the registry's URL")
}

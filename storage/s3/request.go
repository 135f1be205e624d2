package s3

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"net/http"
	"strings"
	"time"

	"github.com/minio/minio-go/v7"

	"github.com/weir/weir/restart"
)

// Retries bridge a few seconds. A longer outage is the job's to wait out.
const (
	maxTries   = 5
	firstDelay = 100 * time.Millisecond
	// tryTimeout ends a transfer that has stalled.
	tryTimeout = 5 * time.Minute
)

// do makes a request, and repeats it while it fails in a way that may pass.
func (s *store) do(ctx context.Context, request func(context.Context, *minio.Core) error) error {
	conn, err := s.connect(ctx)
	if err != nil {
		return err
	}
	for try, delay := 1, firstDelay; ; try, delay = try+1, 2*delay {
		bounded, cancel := context.WithTimeout(ctx, tryTimeout)
		client, err := conn.clientFor(bounded, s.bucket())
		if err == nil {
			err = request(bounded, client.Core)
		}
		cancel()
		switch {
		case err == nil:
			return nil
		case ctx.Err() != nil:
			return ctx.Err()
		case try < maxTries && conn.learn(s.bucket(), client, err):
			continue
		case !transient(err):
			return explain(err)
		case try == maxTries:
			return restart.Outage(explain(err))
		}
		select {
		case <-time.After(delay/2 + rand.N(delay/2)):
		case <-ctx.Done():
			return restart.Outage(fmt.Errorf("%w, after: %w", ctx.Err(), explain(err)))
		}
	}
}

func transient(err error) bool {
	reply, answered := errors.AsType[minio.ErrorResponse](err)
	if !answered {
		return !errors.Is(err, errRange) && !errors.As(err, new(credentialError)) && !errors.As(err, new(*tls.CertificateVerificationError))
	}
	switch reply.StatusCode {
	case http.StatusConflict, // another write to the key is under way, and may yet fail
		http.StatusRequestTimeout, http.StatusTooManyRequests:
		return true
	case http.StatusNotImplemented:
		return false
	}
	switch reply.Code {
	case "InternalError", "SlowDown", "ServiceUnavailable": // the completion of an upload can fail after its status has been sent
		return true
	case "RequestTimeout", "IncompleteBody", "BadDigest", "XAmzContentSHA256Mismatch": // the body has suffered on its way
		return true
	}
	return reply.StatusCode >= 500
}

// A refusal is an error that the store has answered with.
type refusal struct {
	status        int
	code, message string
}

func explain(err error) error {
	reply, answered := errors.AsType[minio.ErrorResponse](err)
	if !answered {
		return err
	}
	if strings.Contains(reply.Code, " ") {
		// The code is the status line and the message some proxy's page, which may
		// echo the request with its token.
		reply.Message = "the answer is not from an S3 store"
	}
	return refusal{reply.StatusCode, reply.Code, reply.Message}
}

func (r refusal) Error() string { return r.code + ": " + r.message }

// Is does not take a missing bucket for a missing object, which would be damage.
func (r refusal) Is(target error) bool {
	return target == fs.ErrNotExist && r.code == minio.NoSuchKey || target == fs.ErrPermission && r.status == http.StatusForbidden
}

// status returns the HTTP status that a request was refused with, or zero.
func status(err error) int {
	r, _ := errors.AsType[refusal](err)
	return r.status
}

// code returns the store's name for the reason that a request was refused for, or "".
func code(err error) string {
	r, _ := errors.AsType[refusal](err)
	return r.code
}

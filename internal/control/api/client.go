package api

import (
	"bytes"
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"strings"
	"time"
)

const (
	// maxAnswer bounds what the client reads.
	maxAnswer = 64 << 20
	// Only connecting has a timeout: an answer takes as long as a savepoint does.
	connectTimeout = 10 * time.Second
)

// A Client calls one job.
type Client struct {
	base  *url.URL
	token string
	http  *http.Client
}

// NewClient returns a client for a URL or for host:port. roots, if not nil, replaces the
// system's certificate authorities, and makes host:port mean HTTPS.
func NewClient(address, token string, roots *x509.CertPool) (Client, error) {
	if strings.HasPrefix(address, ":") {
		address = "localhost" + address
	}
	switch {
	case strings.Contains(address, "://"):
	case roots != nil:
		address = "https://" + address
	default:
		address = "http://" + address
	}
	base, err := url.Parse(address)
	if err != nil || base.Host == "" || base.User != nil || base.Scheme != "http" && base.Scheme != "https" {
		return Client{}, errors.New("a job's address looks like 127.0.0.1:8081 or https://host:8081")
	}
	if roots != nil && base.Scheme != "https" {
		return Client{}, fmt.Errorf("%s is not HTTPS, so it has no certificate to check", base)
	}
	// The token is for the job alone, so it goes to no proxy and follows no redirect.
	return Client{base, token, &http.Client{
		Transport: &http.Transport{
			DialContext:         (&net.Dialer{Timeout: connectTimeout}).DialContext,
			TLSClientConfig:     &tls.Config{RootCAs: roots},
			TLSHandshakeTimeout: connectTimeout,
			DisableKeepAlives:   true,
		},
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}}, nil
}

// Get reads a route.
func Get[Answer any](ctx context.Context, c Client, path string) (Answer, error) {
	return call[Answer](ctx, c, http.MethodGet, path, nil)
}

// Post sends a request. An answer that comes with an error is returned too.
func Post[Answer, Request any](ctx context.Context, c Client, path string, request Request) (answer Answer, err error) {
	body, err := json.Marshal(request)
	if err != nil {
		return answer, err
	}
	return call[Answer](ctx, c, http.MethodPost, path, body)
}

func call[Answer any](ctx context.Context, c Client, method, path string, body []byte) (answer Answer, err error) {
	req, err := http.NewRequestWithContext(ctx, method, c.base.JoinPath(path).String(), bytes.NewReader(body))
	if err != nil {
		return answer, err
	}
	req.Header.Set("Content-Type", "application/json")
	if c.token != "" {
		req.Header.Set("Authorization", "Bearer "+c.token)
	}
	resp, err := c.http.Do(req)
	if op, ok := errors.AsType[*net.OpError](err); ok && op.Op == "dial" {
		return answer, fmt.Errorf("cannot reach a job at %s; does it run with --listen? %w", c.base, op)
	} else if err != nil {
		return answer, err
	}
	defer resp.Body.Close()
	text, err := io.ReadAll(io.LimitReader(resp.Body, maxAnswer))
	if err != nil {
		return answer, err
	}
	var outcome Outcome
	switch {
	case resp.StatusCode/100 == 3:
		return answer, fmt.Errorf("%s redirects to %q, which is not followed", c.base, resp.Header.Get("Location"))
	case json.Unmarshal(text, &answer) != nil || json.Unmarshal(text, &outcome) != nil:
		return answer, fmt.Errorf("%s does not answer like a job: %s: %.100q", c.base, resp.Status, text)
	case resp.StatusCode != http.StatusOK:
		return answer, errors.New(cmp.Or(outcome.Error, resp.Status))
	}
	return answer, nil
}

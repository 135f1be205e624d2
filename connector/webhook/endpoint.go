package webhook

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"time"

	"golang.org/x/net/http/httpguts"
)

const (
	keyHeader = "Idempotency-Key"
	// maxResponseBytes bounds what is read of an answer's header, and of its body.
	maxResponseBytes = 64 << 10
	// maxRetryAfter keeps an endpoint's mistake from holding the job for good.
	maxRetryAfter = 24 * time.Hour
)

// reservedHeaders are set for each request by the sink, or by package http.
var reservedHeaders = []string{keyHeader, "Content-Length", "Host", "Trailer", "Transfer-Encoding"}

// An endpoint makes single requests. Any part of its URL but the host may be a secret, as may any
// header, and an answer may echo them. So its errors quote none of these.
type endpoint struct {
	url     *url.URL
	header  http.Header
	timeout time.Duration
	// transport is nil unless the user has given one.
	transport http.RoundTripper
	diverts   map[int]func(context.Context, Refusal) error
}

func newEndpoint(address string) (endpoint, error) {
	e := endpoint{
		header:  http.Header{},
		timeout: 30 * time.Second,
		diverts: map[int]func(context.Context, Refusal) error{},
	}
	u, err := url.Parse(address)
	if err != nil || u.Scheme != "http" && u.Scheme != "https" || u.Hostname() == "" {
		return e, errors.New("the URL must look like https://host/path, with special characters percent-encoded")
	}
	e.url = u
	return e, nil
}

func (e *endpoint) addHeader(name, value string) error {
	switch {
	case !httpguts.ValidHeaderFieldName(name):
		return errors.New("a header's name is not valid; give the name and the value apart, without a colon")
	case !httpguts.ValidHeaderFieldValue(value):
		return fmt.Errorf("the value of the header %s has a line break or another control character; trim it", name)
	case slices.Contains(reservedHeaders, http.CanonicalHeaderKey(name)):
		return fmt.Errorf("the sink sets the header %s itself; leave it out", name)
	}
	e.header.Add(name, value)
	return nil
}

// newTransport returns a transport for one commit. Requests follow one another, so HTTP/2 would
// gain nothing, and its connections cannot be closed right after a cancelled request.
func newTransport() *http.Transport {
	t := &http.Transport{Proxy: http.ProxyFromEnvironment, MaxResponseHeaderBytes: maxResponseBytes, Protocols: new(http.Protocols)}
	t.Protocols.SetHTTP1(true)
	return t
}

// A verdict is what matters of an answer.
type verdict struct {
	status     int
	body       []byte
	retryAfter time.Duration
}

// post makes one request. It uses no [http.Client], which would follow a redirect with a GET
// that has no body, or take the headers to another host.
func (e *endpoint) post(ctx context.Context, transport http.RoundTripper, contentType string, b Batch) (verdict, error) {
	ctx, cancel := context.WithTimeout(ctx, e.timeout)
	defer cancel()
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, e.url.String(), bytes.NewReader(b.Body))
	if err != nil {
		return verdict{}, redact(err)
	}
	req.Header.Set("Content-Type", contentType)
	req.Header.Set("User-Agent", "weir")
	req.Header.Set(keyHeader, b.Key)
	if user := e.url.User; user != nil {
		password, _ := user.Password()
		req.SetBasicAuth(user.Username(), password)
	}
	for name, values := range e.header {
		req.Header[name] = slices.Clone(values)
	}

	resp, err := transport.RoundTrip(req)
	if err != nil && ctx.Err() != nil {
		return verdict{}, fmt.Errorf("no answer within the sink's Timeout of %v", e.timeout)
	}
	if err != nil {
		return verdict{}, redact(err)
	}
	defer resp.Body.Close()
	v := verdict{status: resp.StatusCode, retryAfter: retryAfter(resp.Header)}
	// After a switch of protocols the body is the connection, which heeds no context.
	if v.status != http.StatusSwitchingProtocols {
		// The status has settled the batch's fate, even if the body breaks off.
		v.body, _ = io.ReadAll(io.LimitReader(resp.Body, maxResponseBytes))
	}
	return v, nil
}

var quoted = regexp.MustCompile(`"(\\.|[^"\\])*"`)

// redact drops what an error quotes, which is how package http shows URLs and what it has read.
func redact(err error) error { return errors.New(quoted.ReplaceAllString(err.Error(), `"..."`)) }

// retryAfter returns the wait that a response asks for, or zero. A date is measured against the
// endpoint's own clock, if the response shows that.
func retryAfter(h http.Header) time.Duration {
	value := h.Get("Retry-After")
	seconds, err := strconv.ParseUint(value, 10, 64)
	if err == nil || errors.Is(err, strconv.ErrRange) {
		return time.Duration(min(seconds, uint64(maxRetryAfter/time.Second))) * time.Second
	}
	until, err := http.ParseTime(value)
	if err != nil {
		return 0
	}
	now, err := http.ParseTime(h.Get("Date"))
	if err != nil {
		now = time.Now()
	}
	return min(max(until.Sub(now), 0), maxRetryAfter)
}

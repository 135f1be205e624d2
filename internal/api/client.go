package api

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
)

// maxAnswer bounds what the client reads.
const maxAnswer = 64 << 20

// A Client calls one job.
type Client struct {
	// Address is a URL, or host:port for plain HTTP.
	Address string
	Token   string
	HTTP    *http.Client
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
	base := strings.TrimSuffix(c.Address, "/")
	if strings.HasPrefix(base, ":") {
		base = "localhost" + base
	}
	if !strings.Contains(base, "://") {
		base = "http://" + base
	}
	req, err := http.NewRequestWithContext(ctx, method, base+path, bytes.NewReader(body))
	if err != nil {
		return answer, err
	}
	req.Header.Set("Content-Type", "application/json")
	if c.Token != "" {
		req.Header.Set("Authorization", "Bearer "+c.Token)
	}
	resp, err := c.HTTP.Do(req)
	if err != nil {
		return answer, fmt.Errorf("cannot reach a job at %s; does it run with --listen? %w", c.Address, err)
	}
	defer resp.Body.Close()
	text, err := io.ReadAll(io.LimitReader(resp.Body, maxAnswer))
	if err != nil {
		return answer, err
	}
	var outcome Outcome
	switch {
	case json.Unmarshal(text, &answer) != nil || json.Unmarshal(text, &outcome) != nil:
		return answer, fmt.Errorf("%s does not answer like a job: %s: %.100q", c.Address, resp.Status, text)
	case resp.StatusCode != http.StatusOK:
		return answer, errors.New(cmp.Or(outcome.Error, resp.Status))
	}
	return answer, nil
}

package control_test

import (
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"log/slog"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/weir/weir"
	"github.com/weir/weir/connector/file"
	"github.com/weir/weir/control"
	"github.com/weir/weir/execution"
	"github.com/weir/weir/internal/control/api"
	"github.com/weir/weir/internal/testing/testutil"
)

var must = testutil.NoError

// startJob starts a job that never ends, in a new current folder.
func startJob(t *testing.T, savepointDir string) *weir.Handle {
	t.Chdir(t.TempDir())
	must(t, os.WriteFile("in.txt", []byte("a\n"), 0o666))
	job := weir.NewJob("copy", weir.Config{SavepointDir: savepointDir, Logger: slog.New(slog.DiscardHandler)})
	weir.To(weir.From(job, "in", file.Lines("in.txt").Follow()), "out", file.LinesSink("out"))
	h, err := job.Start(t.Context())
	must(t, err)
	t.Cleanup(func() { must(t, h.Stop()) })
	return h
}

// An exchange is a request, and what its answer must be.
type exchange struct {
	name, route, body string
	host, peer        string // loopback unless set
	header            string
	code              int
	answer            string // a part of it
}

func check(t *testing.T, handler http.Handler, exchanges ...exchange) {
	t.Helper()
	for _, e := range exchanges {
		method, path, _ := strings.Cut(e.route, " ")
		r := httptest.NewRequest(method, path, strings.NewReader(e.body))
		r.Host, r.RemoteAddr = cmp.Or(e.host, "127.0.0.1:8081"), cmp.Or(e.peer, "127.0.0.1:50000")
		if name, value, ok := strings.Cut(e.header, ": "); ok {
			r.Header.Set(name, value)
		}
		w := httptest.NewRecorder()
		handler.ServeHTTP(w, r)
		if w.Code != e.code || !strings.Contains(w.Body.String(), e.answer) {
			t.Errorf("%s: got %d %s, want %d with %q", e.name, w.Code, w.Body, e.code, e.answer)
		}
	}
}

// untouched checks that the refused requests have had no effect.
func untouched(t *testing.T, h *weir.Handle) {
	t.Helper()
	if _, err := h.Checkpoint(t.Context()); err != nil {
		t.Errorf("the job no longer runs: %v", err)
	}
	for _, dir := range []string{"savepoints", "elsewhere"} {
		if _, err := os.Stat(dir); err == nil {
			t.Errorf("%s was made", dir)
		}
	}
}

const (
	status     = "GET /v1/status"
	cancel     = "POST /v1/cancel"
	savepoints = "POST /v1/savepoints"
	rescale    = "POST /v1/rescale"
)

func TestWithoutATokenOnlyThisMachineIsAnswered(t *testing.T) {
	h := startJob(t, "savepoints")
	check(t, control.Handler(h, ""), []exchange{
		{name: "IPv4", route: status, code: 200, answer: `"job":"copy"`},
		{name: "IPv6", route: status, host: "[::1]:8081", peer: "[::1]:50000", code: 200},
		{name: "by name", route: status, host: "LocalHost", code: 200},
		{name: "own origin", route: status, header: "Origin: http://127.0.0.1:8081", code: 200},
		{name: "foreign host", route: cancel, host: "site.example:8081", code: 403},
		{name: "host that only looks local", route: status, host: "127.0.0.1.site.example", code: 403},
		{name: "foreign peer", route: cancel, peer: "192.0.2.1:50000", code: 403},
		{name: "cross-site write", route: cancel, header: "Sec-Fetch-Site: cross-site", code: 403},
		{name: "cross-site read", route: status, header: "Sec-Fetch-Site: cross-site", code: 403},
		{name: "another port", route: savepoints, header: "Sec-Fetch-Site: same-site", code: 403},
		{name: "foreign origin", route: savepoints, header: "Origin: https://site.example", code: 403},
		{name: "opaque origin", route: cancel, header: "Origin: null", code: 403},
	}...)
	untouched(t, h)
}

func TestToken(t *testing.T) {
	h := startJob(t, "savepoints")
	check(t, control.Handler(h, "s3cret"), []exchange{
		{name: "right", route: status, header: "Authorization: Bearer s3cret", host: "job.example", peer: "192.0.2.1:50000", code: 200},
		{name: "missing", route: status, code: 401, answer: "missing or wrong"},
		{name: "a prefix", route: cancel, header: "Authorization: Bearer s3c", code: 401},
		{name: "no scheme", route: savepoints, header: "Authorization: s3cret", code: 401},
		{name: "in the URL", route: cancel + "?token=s3cret", code: 401},
		{name: "unknown route", route: "GET /v1/nothing", code: 401},
		{name: "metrics", route: "GET /v1/metrics", code: 401},
		{name: "plan", route: "GET /v1/plan/job", code: 401},
		{name: "the page", route: "GET /", code: 200, answer: "<!doctype html>"},
		{name: "its script", route: "GET /assets/job.js", code: 200, answer: "import"},
	}...)
	untouched(t, h)
}

func TestBadRequests(t *testing.T) {
	h := startJob(t, "savepoints")
	check(t, control.Handler(h, ""), []exchange{
		{name: "oversized", route: savepoints, body: "{" + strings.Repeat(" ", 4<<10) + "}", code: 413},
		{name: "cut short", route: savepoints, body: `{"stop":tr`, code: 400},
		{name: "two values", route: cancel, body: `{}{}`, code: 400},
		{name: "wrong type", route: savepoints, body: `{"stop":"yes"}`, code: 400},
		{name: "a path", route: savepoints, body: `{"path":"elsewhere"}`, code: 400, answer: "path"},
		{name: "no parallelism", route: rescale, code: 400, answer: "at least 1"},
		{name: "negative parallelism", route: rescale, body: `{"parallelism":-1}`, code: 400},
		{name: "huge parallelism", route: rescale, body: `{"parallelism":2000000000}`, code: 409, answer: "parallelism"},
		{name: "wrong method", route: "GET /v1/cancel", code: 405},
	}...)
	untouched(t, h)
}

func TestThePageUnderAPrefix(t *testing.T) {
	handler := http.StripPrefix("/job", control.Handler(startJob(t, ""), "s3cret"))
	get := func(path, etag string) *httptest.ResponseRecorder {
		r, w := httptest.NewRequest(http.MethodGet, path, nil), httptest.NewRecorder()
		r.Header.Set("If-None-Match", etag)
		handler.ServeHTTP(w, r)
		return w
	}
	if to := get("/job", "").Header().Get("Location"); to != "./job/" {
		t.Errorf("without its slash, the prefix leads to %q", to)
	}
	page := get("/job/", "").Header()
	for _, rule := range []string{"default-src 'none'", "connect-src 'self'", "frame-ancestors 'none'", "trusted-types 'none'"} {
		if policy := page.Get("Content-Security-Policy"); !strings.Contains(policy, rule) || strings.Contains(policy, "unsafe") {
			t.Errorf("the policy lacks %s, or is lax: %s", rule, policy)
		}
	}
	for path, want := range map[string]int{"/job/": 304, "/job/assets/page.css": 200, "/job/assets/third_party": 404, "/job/assets/none.js": 404} {
		if code := get(path, page.Get("ETag")).Code; code != want {
			t.Errorf("%s: got %d, want %d", path, code, want)
		}
	}
}

func TestRequestsThatTheJobRefuses(t *testing.T) {
	check(t, control.Handler(startJob(t, ""), ""), []exchange{
		{name: "no folder", route: savepoints, body: `{"stop":true}`, code: 409, answer: "--savepoint-dir"},
		{name: "cancel", route: cancel, code: 200, answer: `"state":"stopped"`},
		{name: "after the end", route: rescale, body: `{"parallelism":2}`, code: 409, answer: "ended"},
	}...)
}

func TestOpenAddressIsRefusedBeforeItIsBound(t *testing.T) {
	// With the port taken, an attempt to bind would give another error.
	taken, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	defer taken.Close()
	_, port, _ := net.SplitHostPort(taken.Addr().String())
	for _, host := range []string{"", "0.0.0.0", "::"} {
		if _, err := control.Listen(net.JoinHostPort(host, port), control.Options{}); err == nil || !strings.Contains(err.Error(), "needs a token") {
			t.Errorf("%q: got %v", host, err)
		}
	}
}

func TestStopOverTLS(t *testing.T) {
	lender := httptest.NewTLSServer(nil) // of its certificate
	lender.Close()
	roots := x509.NewCertPool()
	roots.AddCert(lender.Certificate())

	h := startJob(t, "savepoints")
	server, err := control.Listen("127.0.0.1:0", control.Options{
		Token: "s3cret", TLS: &tls.Config{Certificates: lender.TLS.Certificates}, Logger: slog.New(slog.DiscardHandler),
	})
	must(t, err)
	served := make(chan error, 1)
	go func() { served <- server.Serve(h) }()
	stop := func(roots *x509.CertPool) (api.Outcome, error) {
		client, err := api.NewClient(server.Addr().String(), "s3cret", roots)
		must(t, err)
		return api.Post[api.Outcome](t.Context(), client, api.SavepointsPath, api.SavepointRequest{Stop: true})
	}

	for name, roots := range map[string]*x509.CertPool{"plain HTTP": nil, "an unknown authority": x509.NewCertPool()} {
		if _, err := stop(roots); err == nil {
			t.Fatalf("a request with %s succeeded", name)
		}
	}
	// The answer comes although the job, and the server with it, ends first.
	outcome, err := stop(roots)
	must(t, err)
	if filepath.Base(filepath.Dir(outcome.Path)) != "savepoints" || h.Status().State != execution.Stopped {
		t.Errorf("got %+v, and the job is %s", outcome, h.Status().State)
	}
	must(t, <-served)
	must(t, server.Close())
}

package webhook_test

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"io/fs"
	"log/slog"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/weir/weir"
	"github.com/weir/weir/connector/webhook"
	"github.com/weir/weir/internal/testing/testutil"
	"github.com/weir/weir/restart"
)

const secret = "s3cr3t"

func TestRedirectsAreNotFollowed(t *testing.T) {
	t.Parallel()
	for _, status := range []int{301, 302, 303, 307, 308} {
		var requests atomic.Int32
		server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if requests.Add(1) == 1 {
				http.Redirect(w, r, "/elsewhere", status)
			}
		}))
		err := run(t.Context(), weir.Config{}, webhook.JSON[int](server.URL), 1)
		server.Close()
		testutil.ErrorContains(t, err, fmt.Sprint("status ", status), "follows no redirect")
		testutil.Equal(t, requests.Load(), 1)
	}
}

func TestBrokenRequestsAreRetriedAndNoConnectionIsLeft(t *testing.T) {
	t.Parallel()
	e := &receiver{t: t}
	var requests atomic.Int32
	var connections sync.WaitGroup
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		e.ServeHTTP(w, r)
		if requests.Add(1) == 1 {
			panic(http.ErrAbortHandler) // The batch is taken, but the answer is lost.
		}
	}))
	server.Config.ConnState = func(_ net.Conn, state http.ConnState) {
		switch state {
		case http.StateNew:
			connections.Add(1)
		case http.StateClosed:
			connections.Done()
		}
	}
	server.Start()
	defer server.Close()
	testutil.NoError(t, run(t.Context(), weir.Config{Restart: restart.None{}}, webhook.JSON[int](server.URL).BatchSize(1), 0, 1))
	testutil.Equal(t, e.numbers(), upTo(2))
	testutil.Equal(t, requests.Load(), 3)
	connections.Wait()
}

func TestRequestsTimeOut(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		e := &receiver{t: t, latency: 6 * time.Second}
		err := run(t.Context(), weir.Config{Restart: restart.None{}}, e.sink().Timeout(5*time.Second), 1)
		testutil.ErrorContains(t, err, "no answer within the sink's Timeout of 5s")
	})
}

func TestEndlessAnswerIsCutOff(t *testing.T) {
	t.Parallel()
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.WriteHeader(http.StatusBadRequest)
		for err := error(nil); err == nil; {
			_, err = w.Write(make([]byte, 4096))
		}
	}))
	defer server.Close()
	read := 0
	sink := webhook.JSON[int](server.URL).Divert(func(_ context.Context, r webhook.Refusal) error {
		read = len(r.Response)
		return nil
	}, http.StatusBadRequest)
	testutil.NoError(t, run(t.Context(), weir.Config{}, sink, 1))
	testutil.Equal(t, read, 64<<10)
}

func TestCredentialsAreSent(t *testing.T) {
	t.Parallel()
	got := make(chan string, 1)
	server := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		user, password, _ := r.BasicAuth()
		got <- strings.Join([]string{user, password, r.RequestURI, r.Header.Get("X-Token")}, " ")
	}))
	defer server.Close()
	sink := webhook.JSON[int]("http://me:p%40ss@"+server.Listener.Addr().String()+"/a%2Fb?c=d").Header("x-token", "t")
	testutil.NoError(t, run(t.Context(), weir.Config{}, sink, 1))
	testutil.Equal(t, <-got, "me p@ss /a%2Fb?c=d t")
}

// replying returns a transport whose connections are in memory, and answer with the given bytes.
func replying(reply string) *http.Transport {
	return &http.Transport{DisableKeepAlives: true, DialContext: func(context.Context, string, string) (net.Conn, error) {
		client, server := net.Pipe()
		go func() {
			defer server.Close()
			_, _ = server.Read(make([]byte, 4096))
			_, _ = io.WriteString(server, reply)
		}()
		return client, nil
	}}
}

func TestSecretsAreKept(t *testing.T) {
	t.Parallel()
	for want, reply := range map[string]string{
		"malformed HTTP": "POST /" + secret + " HTTP/1.1\r\n\r\n",
		"status 404":     "HTTP/1.1 404 " + secret + "\r\n\r\nCannot POST /" + secret,
		"status 503":     "HTTP/1.1 503 " + secret + "\r\n\r\n" + secret,
		"status 307":     "HTTP/1.1 307 Moved\r\nLocation: /" + secret + "%\r\n\r\n",
		"EOF":            "",
	} {
		bubble(t, want, func(t *testing.T) {
			var shown bytes.Buffer
			cfg := weir.Config{CheckpointDir: t.TempDir(), Restart: restart.FixedDelay{Attempts: 1}, Logger: slog.New(slog.NewTextHandler(&shown, nil))}
			url := strings.ReplaceAll("http://X:X@receiver.invalid/X?token=X", "X", secret)
			err := run(t.Context(), cfg, webhook.JSON[int](url).Header("X-Token", secret).Transport(replying(reply)), 1)
			testutil.ErrorContains(t, err, want)
			fmt.Fprintln(&shown, err)
			if strings.Contains(shown.String(), secret) {
				t.Errorf("the secret shows in:\n%s", &shown)
			}
			folder := os.DirFS(cfg.CheckpointDir)
			testutil.NoError(t, fs.WalkDir(folder, ".", func(path string, d fs.DirEntry, err error) error {
				if err == nil && !d.IsDir() && bytes.Contains(testutil.Must(fs.ReadFile(folder, path)), []byte(secret)) {
					t.Errorf("the secret is in %s", path)
				}
				return err
			}))
		})
	}
}

package webhook_test

import (
	"context"
	"encoding/json"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"slices"
	"sync"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/weir/weir"
	"github.com/weir/weir/connector/webhook"
	"github.com/weir/weir/internal/testing/testutil"
	"github.com/weir/weir/weirtest"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

type request struct {
	key, body string
	header    http.Header
	at        time.Time
}

// A receiver is an endpoint that remembers keys. It serves as a handler, and as a transport
// that needs no network.
type receiver struct {
	t *testing.T
	// respond, if set, answers a request. n counts the earlier ones.
	respond func(w http.ResponseWriter, r request, n int)
	// latency is how long a request through the transport takes.
	latency time.Duration

	mu       sync.Mutex
	requests []request
	// taken has the first request of each key that was answered with success.
	taken []request
}

func (e *receiver) RoundTrip(req *http.Request) (*http.Response, error) {
	select {
	case <-time.After(e.latency):
	case <-req.Context().Done():
		return nil, req.Context().Err()
	}
	return e.record(req).Result(), nil
}

func (e *receiver) ServeHTTP(w http.ResponseWriter, req *http.Request) {
	w.WriteHeader(e.record(req).Code)
}

func (e *receiver) record(req *http.Request) *httptest.ResponseRecorder {
	r := request{req.Header.Get("Idempotency-Key"), string(testutil.Must(io.ReadAll(req.Body))), req.Header, time.Now()}
	e.mu.Lock()
	defer e.mu.Unlock()
	sameKey := func(o request) bool { return o.key == r.key }
	if i := slices.IndexFunc(e.requests, sameKey); i >= 0 && e.requests[i].body != r.body {
		e.t.Errorf("the key %s came with %s, and then with %s", r.key, e.requests[i].body, r.body)
	}
	w := httptest.NewRecorder()
	if e.respond != nil {
		e.respond(w, r, len(e.requests))
	}
	e.requests = append(e.requests, r)
	if w.Code/100 == 2 && !slices.ContainsFunc(e.taken, sameKey) {
		e.taken = append(e.taken, r)
	}
	return w
}

// numbers returns the records that have been taken, in order.
func (e *receiver) numbers() (all []int) {
	e.mu.Lock()
	defer e.mu.Unlock()
	for _, r := range e.taken {
		var batch []int
		testutil.NoError(e.t, json.Unmarshal([]byte(r.body), &batch))
		all = append(all, batch...)
	}
	return all
}

func (e *receiver) bodies() (all []string) {
	for _, r := range e.requests {
		all = append(all, r.body)
	}
	return all
}

const anyURL = "http://receiver.invalid/hook"

func (e *receiver) sink() *webhook.Sink[int] { return webhook.JSON[int](anyURL).Transport(e) }

func upTo(n int) (numbers []int) {
	for i := range n {
		numbers = append(numbers, i)
	}
	return numbers
}

func newJob(cfg weir.Config) *weir.Job {
	if cfg.Logger == nil {
		cfg.Logger = slog.New(slog.DiscardHandler)
	}
	return weir.NewJob("test", cfg)
}

// run writes the records to the sink.
func run[T any](ctx context.Context, cfg weir.Config, sink *webhook.Sink[T], records ...T) error {
	job := newJob(cfg)
	weir.To(weir.From(job, "in", weirtest.Records(records)), "out", sink)
	return job.Run(ctx)
}

// burst writes n numbers to the sink, all between the same two checkpoints.
func burst(ctx context.Context, cfg weir.Config, sink *webhook.Sink[int], n int) error {
	job := newJob(cfg)
	numbers := weir.FlatMap(weir.From(job, "in", weirtest.Records([]int{n})), func(n int, emit func(int)) error {
		for i := range n {
			emit(i)
		}
		return nil
	})
	weir.To(numbers, "out", sink)
	return job.Run(ctx)
}

package registry_test

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/sr"
	"github.com/twmb/franz-go/pkg/sr/srfake"
	"go.uber.org/goleak"

	"github.com/weir/weir/connector/kafka/registry"
	"github.com/weir/weir/internal/testing/testserver"
	"github.com/weir/weir/internal/testing/testutil"
	"github.com/weir/weir/restart"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

var (
	must   = testutil.NoError
	text   = registry.Schema{Type: registry.Avro, Text: `"string"`}
	hasty  = registry.RetryTimeout(0)
	steady = registry.RetryTimeout(testserver.Patience)
)

// A fake is a registry that has schema 1, and counts its requests.
type fake struct {
	*srfake.Registry
	requests atomic.Int64
	// instead answers in the registry's place while it is set.
	instead atomic.Pointer[http.HandlerFunc]
}

func newFake(t *testing.T, options ...srfake.Option) *fake {
	f := &fake{Registry: srfake.New(options...)}
	t.Cleanup(f.Close)
	f.SeedSchema("seed", 1, 1, sr.Schema{Schema: text.Text})
	f.Intercept(func(w http.ResponseWriter, r *http.Request) bool {
		f.requests.Add(1)
		handler := f.instead.Load()
		if handler != nil {
			(*handler)(w, r)
		}
		return handler != nil
	})
	return f
}

func answer(status int, body string) *http.HandlerFunc {
	return new(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.WriteHeader(status)
		fmt.Fprint(w, body)
	}))
}

var (
	hangUp  = new(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) }))
	unknown = answer(404, `{"error_code":40403,"message":"Schema not found"}`)
	silence = new(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body)
		<-r.Context().Done()
	}))
)

func class(err error) string {
	switch {
	case err == nil:
		return "success"
	case restart.IsPermanent(err):
		return "permanent"
	case restart.IsOutage(err):
		return "outage"
	}
	return "bad record"
}

func TestEachAnswerHasItsClass(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		answer      *http.HandlerFunc
		class, says string
	}{
		"hang-up":      {hangUp, "outage", "is away"},
		"silence":      {silence, "outage", "deadline exceeded"},
		"500":          {answer(500, `{"error_code":50001,"message":"store"}`), "outage", "50001"},
		"429":          {answer(429, `{"error_code":42901}`), "outage", "429"},
		"proxy's 404":  {answer(404, "<html>secret</html>"), "outage", "404"},
		"login page":   {answer(200, "<html>secret</html>"), "outage", "is away"},
		"empty answer": {answer(200, "{}"), "outage", "not that of a schema registry"},
		"401":          {answer(401, "<html>secret</html>"), "permanent", "registry.BasicAuth"},
		"403":          {answer(403, `{"error_code":40301}`), "permanent", "grant"},
		"wrong path":   {answer(404, `{"error_code":404}`), "permanent", "URL"},
		"incompatible": {answer(409, `{"error_code":409,"message":"READER_FIELD_MISSING"}`), "permanent", "compatibility level"},
		"invalid":      {answer(422, `{"error_code":42201,"message":"Invalid schema"}`), "permanent", "correct the schema"},
		"read-only":    {answer(422, `{"error_code":42205}`), "permanent", "registry.LookupOnly"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			f := newFake(t)
			f.instead.Store(c.answer)
			timeout := testserver.Patience
			if c.answer == silence {
				timeout = 20 * time.Millisecond
			}
			client := registry.New(f.URL(), hasty, registry.Timeout(timeout), registry.BasicAuth("me", "secret"))
			_, reading := client.Schema(t.Context(), 1)
			_, writing := client.ID(t.Context(), "s", text)
			for _, err := range []error{reading, writing} {
				testutil.Equal(t, class(err), c.class)
				testutil.ErrorContains(t, err, c.says)
				testutil.Equal(t, strings.Contains(err.Error(), "secret"), false)
			}
		})
	}
}

func TestBlipsAndLagAreRiddenOut(t *testing.T) {
	t.Parallel()
	for _, trouble := range []*http.HandlerFunc{hangUp, answer(503, ""), unknown} {
		f := newFake(t)
		f.instead.Store(new(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if f.requests.Load() == 3 {
				f.instead.Store(nil)
			}
			(*trouble)(w, r)
		})))
		schema, err := registry.New(f.URL(), steady).Schema(t.Context(), 1)
		must(t, err)
		testutil.Equal(t, schema, text)
		testutil.Equal(t, f.requests.Load(), 4)
	}
}

func TestAnIDIsUnknownOnlyIfEachReplicaSaysSo(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		first, second *http.HandlerFunc
		want          string
	}{
		{hangUp, nil, "success"}, {unknown, nil, "success"},
		{unknown, hangUp, "outage"}, {hangUp, unknown, "outage"},
		{unknown, unknown, "bad record"},
	} {
		first, second := newFake(t), newFake(t)
		first.instead.Store(c.first)
		second.instead.Store(c.second)
		_, err := registry.New(first.URL()+", "+second.URL(), hasty).Schema(t.Context(), 1)
		testutil.Equal(t, class(err), c.want)
	}
}

func TestConcurrentMissesShareARequestAndOutliveItsCaller(t *testing.T) {
	t.Parallel()
	f := newFake(t)
	f.instead.Store(new(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		f.instead.Store(nil)
		(*silence)(w, r)
	})))
	client := registry.New(f.URL(), steady)
	ctx, cancel := context.WithCancel(t.Context())
	var callers sync.WaitGroup
	call := func(ctx context.Context, want string) {
		callers.Go(func() {
			if _, err := client.Schema(ctx, 1); class(err) != want {
				t.Errorf("got %v, want %s", err, want)
			}
		})
	}
	call(ctx, "outage")
	testserver.Eventually(t, "the first request", func() bool { return f.instead.Load() == nil })
	for range 20 {
		call(t.Context(), "success")
	}
	cancel()
	callers.Wait()
	testutil.Equal(t, f.requests.Load(), 2)
}

func TestAFloodOfGarbageCostsFewRequests(t *testing.T) {
	t.Parallel()
	f := newFake(t)
	f.Intercept(func(w http.ResponseWriter, r *http.Request) bool {
		if r.URL.Query().Has("fetchMaxId") {
			fmt.Fprint(w, `{"schema":"\"string\"","maxId":50000000}`)
			return true
		}
		return false
	})
	f.SeedSchema("imported", 1, 50_000_000, sr.Schema{Schema: `"long"`})
	client := registry.New(f.URL(), hasty)
	testutil.Must(client.Schema(t.Context(), 1))
	for i := range 10_000 {
		for _, id := range []int{777, -i - 1, 1<<30 + i} {
			_, err := client.Schema(t.Context(), id)
			testutil.Equal(t, class(err), "bad record")
		}
	}
	// They are for schema 1, the three ids that make a flood, and the highest id.
	testutil.Equal(t, f.requests.Load(), 5)
	_, err := client.Schema(t.Context(), 50_000_000)
	must(t, err)
}

func TestReferencesAreRegisteredLookedUpAndFetched(t *testing.T) {
	t.Parallel()
	f := newFake(t)
	ref := func(name, text string, refs ...registry.Reference) registry.Reference {
		return registry.Reference{Name: name, Subject: name, Schema: registry.Schema{Type: registry.Protobuf, Text: text, References: refs}}
	}
	shared := ref("a/b c?.proto", "shared")
	schema := ref("", "root", ref("left", "left", shared), ref("right", "right", shared)).Schema

	looking := registry.New(f.URL(), hasty, registry.LookupOnly())
	_, err := looking.ID(t.Context(), "t-value", schema)
	testutil.Equal(t, class(err), "permanent")
	testutil.ErrorContains(t, err, shared.Name, "register the schema")
	testutil.Equal(t, f.SubjectExists(shared.Name), false)

	id := testutil.Must(registry.New(f.URL()).ID(t.Context(), "t-value", schema))
	testutil.Equal(t, testutil.Must(looking.ID(t.Context(), "t-value", schema)), id)
	testutil.Equal(t, testutil.Must(looking.Schema(t.Context(), id)), schema)
}

func TestCredentialsAndTLS(t *testing.T) {
	t.Parallel()
	for header, option := range map[string]registry.Option{"Basic bWU6cHc=": registry.BasicAuth("me", "pw"), "Bearer tok": registry.BearerToken("tok")} {
		server := httptest.NewUnstartedServer(newFake(t, srfake.WithAuth(header)).Handler())
		server.Config.ErrorLog = log.New(io.Discard, "", 0)
		server.StartTLS()
		t.Cleanup(server.Close)
		roots := x509.NewCertPool()
		roots.AddCert(server.Certificate())
		trust := registry.TLS(&tls.Config{RootCAs: roots})
		try := func(options ...registry.Option) string {
			_, err := registry.New(server.URL, options...).Schema(t.Context(), 1)
			return class(err)
		}
		testutil.Equal(t, try(option, trust), "success")
		testutil.Equal(t, try(option, registry.HTTPClient(server.Client())), "success")
		testutil.Equal(t, try(trust), "permanent")
		testutil.Equal(t, try(option), "permanent")
	}
}

func TestMistakesOfSetUp(t *testing.T) {
	t.Parallel()
	const url = "https://127.0.0.1:1"
	for says, client := range map[string]*registry.Client{
		"registry.New":        nil,
		"must look like":      registry.New(""),
		"URL 2":               registry.New(url + ",me:secret@127.0.0.1:%"),
		"has credentials":     registry.New("https://me:secret@127.0.0.1:1"),
		"start with https":    registry.New("http://127.0.0.1:1", registry.TLS(&tls.Config{})),
		"transport":           registry.New(url, registry.TLS(&tls.Config{}), registry.HTTPClient(&http.Client{})),
		"several credentials": registry.New(url, registry.BasicAuth("me", "secret"), registry.BearerToken("secret")),
		"must be positive":    registry.New(url, registry.Timeout(0)),
	} {
		testutil.ErrorContains(t, client.Validate(), says)
		testutil.Equal(t, strings.Contains(client.Validate().Error(), "secret"), false)
	}
}

package s3_test

import (
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"strings"
	"testing"

	"github.com/minio/minio-go/v7"
	"go.uber.org/goleak"

	"github.com/weir/weir/internal/testing/testserver"
	"github.com/weir/weir/storage"
	"github.com/weir/weir/storage/internal/contract"
	"github.com/weir/weir/storage/s3"
)

// No test may reach Amazon, or ask the machine that it runs on for a role. Go sends all
// requests through the proxy, except those to loopback.
func TestMain(m *testing.M) {
	deadEnd := httptest.NewServer(http.NotFoundHandler())
	for name, value := range map[string]string{
		"AWS_EC2_METADATA_DISABLED": "true", "HTTP_PROXY": deadEnd.URL, "HTTPS_PROXY": deadEnd.URL, "NO_PROXY": "127.0.0.1",
	} {
		if err := os.Setenv(name, value); err != nil {
			panic(err)
		}
	}
	goleak.VerifyTestMain(m, goleak.IgnoreCurrent())
}

func TestAgainstMinIO(t *testing.T) {
	server := testserver.StartMinIO(t)
	for _, v := range server.Env() {
		name, value, _ := strings.Cut(v, "=")
		t.Setenv(name, value)
	}
	newRig := func(t *testing.T) *rig { return &rig{t, server, server.Bucket(t), server.Options()} }
	t.Run("group", func(t *testing.T) {
		for _, folder := range []string{"", "/a b+c/%41"} {
			t.Run("contract", func(t *testing.T) {
				t.Parallel()
				contract.Run(t, func(t *testing.T) storage.Storage { return newRig(t).open(folder) })
			})
		}
		for name, test := range map[string]func(*rig){
			"listings over several pages":        listingsOverSeveralPages,
			"a large object":                     largeObject,
			"racing large creates":               racingLargeCreates,
			"a lost reply to a create":           lostReply,
			"a lost reply to a loser":            lostReplyToLoser,
			"conflicts and broken replies":       conflictsAndBrokenReplies,
			"failed completions":                 failedCompletions,
			"a copy that fails late":             copyThatFailsLate,
			"a completion that is cut off":       completionThatIsCutOff,
			"bodies are checked":                 bodiesAreChecked,
			"no upload is abandoned":             noUploadIsAbandoned,
			"a store that ignores the condition": ignoredCondition,
			"a start with bad settings":          badStart,
			"resuming with an empty disk":        resumeWithEmptyDisk,
			"a second instance fences the first": secondInstanceFences,
			"requests of a small checkpoint":     requestsOfSmallCheckpoint,
			"read-only credentials":              readOnly,
		} {
			t.Run(name, func(t *testing.T) {
				t.Parallel()
				test(newRig(t))
			})
		}
	})
	t.Run("an outage", func(t *testing.T) { outage(newRig(t)) }) // which has the server to itself
}

// A rig is a test with a bucket of its own.
type rig struct {
	*testing.T
	server *testserver.MinIO
	url    string
	opts   s3.Options
}

func (r *rig) bucket() string { return strings.TrimPrefix(r.url, "s3://") }

func (r *rig) must(err error) {
	r.Helper()
	contract.Must(r.T, err)
}

func (r *rig) wantError(err error, text string) {
	r.Helper()
	if err == nil || !strings.Contains(err.Error(), text) {
		r.Fatalf("got error %v, want %q", err, text)
	}
}

func (r *rig) open(folder string) storage.Storage { return r.openWith(folder, s3.New(r.opts)) }

func (r *rig) openWith(folder string, scheme *s3.Scheme) storage.Storage {
	r.Cleanup(scheme.CloseIdleConnections)
	s, err := storage.Open(r.url+folder, scheme)
	r.must(err)
	return s
}

// keys lists the whole bucket.
func (r *rig) keys() (keys []string) {
	for object := range r.server.Client.ListObjectsIter(r.Context(), r.bucket(), minio.ListObjectsOptions{Recursive: true}) {
		r.must(object.Err)
		keys = append(keys, object.Key)
	}
	return keys
}

// intercept puts a proxy in front of the server, for what is opened from now on.
func (r *rig) intercept(handle func(w http.ResponseWriter, req *http.Request, server http.Handler)) {
	target, err := url.Parse(r.server.Endpoint)
	r.must(err)
	transport := &http.Transport{DisableCompression: true}
	server := &httputil.ReverseProxy{Transport: transport, Rewrite: func(p *httputil.ProxyRequest) {
		p.SetURL(target)
		p.Out.Host = p.In.Host // it is signed
	}, ErrorHandler: func(w http.ResponseWriter, _ *http.Request, _ error) { w.WriteHeader(http.StatusBadGateway) }}
	proxy := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) { handle(w, req, server) }))
	r.Cleanup(transport.CloseIdleConnections)
	r.Cleanup(proxy.Close)
	r.opts.Endpoint = proxy.URL
}

// refuse answers as S3 does.
func refuse(w http.ResponseWriter, status int, code string) {
	w.WriteHeader(status)
	_, _ = w.Write([]byte("<Error><Code>" + code + "</Code><Message>refused by the test</Message></Error>"))
}

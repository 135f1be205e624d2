package registry

import (
	"crypto/tls"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/sr"

	"github.com/weir/weir/connector/kafka/internal/memo"
)

// A Client asks a registry, and remembers its schemas. It is safe for concurrent use, and holds
// no connection between requests, so it needs no closing.
type Client struct {
	replicas     []replica
	timeout      time.Duration
	retryTimeout time.Duration
	lookupOnly   bool
	mistake      error

	schemas memo.Map[int, Schema]
	unknown unknownIDs
}

// A replica is one of the registry's URLs.
type replica struct {
	// url has no credentials.
	url string
	api *sr.Client
}

// An Option is a setting of a [Client].
type Option func(*settings)

type settings struct {
	credentials  []sr.ClientOpt
	tls          *tls.Config
	http         *http.Client
	timeout      time.Duration
	retryTimeout time.Duration
	lookupOnly   bool
}

// BasicAuth logs in with a user and password, or with an API key and its secret.
func BasicAuth(user, password string) Option {
	return func(s *settings) { s.credentials = append(s.credentials, sr.BasicAuth(user, password)) }
}

// BearerToken logs in with a token. For one that expires, use [HTTPClient] with an OAuth client.
func BearerToken(token string) Option {
	return func(s *settings) { s.credentials = append(s.credentials, sr.BearerToken(token)) }
}

// TLS sets the certificates for https URLs.
func TLS(config *tls.Config) Option { return func(s *settings) { s.tls = config } }

// HTTPClient sends the requests through a client of your own.
func HTTPClient(client *http.Client) Option { return func(s *settings) { s.http = client } }

// Timeout bounds each request. The default is 10 seconds.
func Timeout(d time.Duration) Option { return func(s *settings) { s.timeout = d } }

// RetryTimeout is how long a call tries again before it reports an outage, and how long it gives
// a lagging replica to learn of a new schema. The default is 5 seconds.
func RetryTimeout(d time.Duration) Option { return func(s *settings) { s.retryTimeout = d } }

// LookupOnly registers nothing, like auto.register.schemas=false. A sink's schema must then be
// in the registry already.
func LookupOnly() Option { return func(s *settings) { s.lookupOnly = true } }

// New returns a client of the registry at a URL, or at several with commas between them. It sends
// no request. A mistake in the arguments fails the job as it starts.
func New(urls string, options ...Option) *Client {
	s := settings{timeout: 10 * time.Second, retryTimeout: 5 * time.Second}
	for _, option := range options {
		option(&s)
	}
	c := &Client{timeout: s.timeout, retryTimeout: s.retryTimeout, lookupOnly: s.lookupOnly, mistake: s.validate()}
	for i, address := range strings.Split(urls, ",") {
		r, err := s.replica(strings.TrimSpace(address))
		if err != nil {
			c.mistake = errors.Join(c.mistake, fmt.Errorf("URL %d of the schema registry: %w", i+1, err))
		}
		c.replicas = append(c.replicas, r)
	}
	return c
}

// Validate returns the mistakes in the arguments of [New].
func (c *Client) Validate() error {
	if c == nil || len(c.replicas) == 0 {
		return errors.New("the schema registry's client is missing; make one with registry.New")
	}
	return c.mistake
}

func (s *settings) validate() error {
	switch {
	case s.timeout <= 0 || s.retryTimeout < 0:
		return errors.New("registry.Timeout must be positive, and registry.RetryTimeout must not be negative")
	case len(s.credentials) > 1:
		return errors.New("the schema registry has several credentials; give one registry.BasicAuth or registry.BearerToken")
	case s.tls != nil && s.http != nil:
		return errors.New("registry.TLS has no effect on a registry.HTTPClient; set it in that client's transport")
	}
	return nil
}

func (s *settings) replica(address string) (replica, error) {
	u, err := url.Parse(address)
	switch {
	// The parser's error would quote a password.
	case err != nil, u.Scheme != "http" && u.Scheme != "https", u.Host == "", u.RawQuery != "", u.Fragment != "":
		return replica{}, errors.New("it must look like https://host:8081")
	case u.User != nil || strings.Contains(u.Path, "@"):
		return replica{}, errors.New("it has credentials; give those to registry.BasicAuth")
	case s.tls != nil && u.Scheme != "https":
		return replica{}, errors.New("it must start with https for registry.TLS to have an effect")
	}
	client := s.http
	if client == nil {
		// Requests are rare, and an idle connection would outlive the job.
		client = &http.Client{Transport: &http.Transport{Proxy: http.ProxyFromEnvironment, TLSClientConfig: s.tls, DisableKeepAlives: true}}
	}
	api, err := sr.NewClient(append([]sr.ClientOpt{sr.URLs(u.String()), sr.HTTPClient(client), sr.UserAgent("weir")}, s.credentials...)...)
	return replica{u.String(), api}, err
}

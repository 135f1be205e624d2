package s3

import (
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"strings"

	"github.com/minio/minio-go/v7"
)

// settings are the options, filled in from the environment and then from the profile.
type settings struct {
	Options
	profile  profile
	caBundle string
}

func readSettings(opts Options) (settings, error) {
	p, err := readProfile(cmp.Or(opts.Profile, os.Getenv("AWS_PROFILE")))
	s := settings{opts, p, cmp.Or(os.Getenv("AWS_CA_BUNDLE"), p.values["ca_bundle"])}
	s.Region = cmp.Or(s.Region, os.Getenv("AWS_REGION"), os.Getenv("AWS_DEFAULT_REGION"), p.values["region"])
	s.Addressing = cmp.Or(s.Addressing, Addressing(p.values["s3.addressing_style"]))
	s.Endpoint = cmp.Or(s.Endpoint, os.Getenv("AWS_ENDPOINT_URL_S3"), os.Getenv("AWS_ENDPOINT_URL"),
		p.values["s3.endpoint_url"], p.values["endpoint_url"], amazonEndpoint(s.Region))
	return s, err
}

// amazonEndpoint leaves it to the client to find the host of the bucket's region.
func amazonEndpoint(region string) string {
	if strings.HasPrefix(region, "cn-") {
		return "https://s3." + region + ".amazonaws.com.cn"
	}
	return "https://s3.amazonaws.com"
}

// parseEndpoint does not repeat a bad endpoint, which may hold a password.
func parseEndpoint(endpoint string) (*url.URL, error) {
	u, err := url.Parse(endpoint)
	if err != nil || u.Scheme != "http" && u.Scheme != "https" || u.Host == "" ||
		u.User != nil || strings.Trim(u.Path, "/") != "" || u.RawQuery != "" || u.Fragment != "" {
		return nil, errors.New("the S3 endpoint must be http://host[:port] or https://host[:port], with no user, password or path")
	}
	return u, nil
}

func (a Addressing) lookup() (minio.BucketLookupType, error) {
	switch a {
	case "", "auto":
		return minio.BucketLookupAuto, nil
	case PathStyle:
		return minio.BucketLookupPath, nil
	case VirtualHost:
		return minio.BucketLookupDNS, nil
	}
	return 0, fmt.Errorf("the S3 addressing style is %q; it must be %q or %q", a, PathStyle, VirtualHost)
}

func (s settings) newTransport() (*http.Transport, error) {
	transport, err := minio.DefaultTransport(true)
	if err != nil || s.caBundle == "" {
		return transport, err
	}
	bundle, err := os.ReadFile(s.caBundle)
	if err != nil {
		return nil, fmt.Errorf("the CA bundle: %w", err)
	}
	transport.TLSClientConfig = &tls.Config{RootCAs: x509.NewCertPool()}
	if !transport.TLSClientConfig.RootCAs.AppendCertsFromPEM(bundle) {
		return nil, fmt.Errorf("the CA bundle %s holds no certificate", s.caBundle)
	}
	return transport, nil
}

func newClient(opts Options) (*minio.Core, *http.Transport, error) {
	s, err := readSettings(opts)
	if err != nil {
		return nil, nil, err
	}
	endpoint, endpointErr := parseEndpoint(s.Endpoint)
	lookup, lookupErr := s.Addressing.lookup()
	transport, transportErr := s.newTransport()
	source, sourceErr := s.credentialSource()
	if err := errors.Join(endpointErr, lookupErr, transportErr, sourceErr); err != nil {
		return nil, nil, err
	}
	client, err := minio.NewCore(endpoint.Host, &minio.Options{
		Creds:        s.credentials(source, transport),
		Secure:       endpoint.Scheme == "https",
		Transport:    transport,
		Region:       s.Region,
		BucketLookup: lookup,
		MaxRetries:   1, // its own retries cover neither a conflict nor a body that breaks off
	})
	if err != nil {
		return nil, nil, err
	}
	client.SetS3EnableDualstack(false) // as in Amazon's own clients
	return client, transport, nil
}

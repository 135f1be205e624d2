package s3

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	awshttp "github.com/aws/aws-sdk-go-v2/aws/transport/http"
	"github.com/aws/aws-sdk-go-v2/config"
	"github.com/minio/minio-go/v7"
)

// settings are the options, filled in from the environment and then from the profile.
type settings struct {
	endpoint    *url.URL
	region      string // empty if none is named
	lookup      minio.BucketLookupType
	credentials aws.CredentialsProvider
	transport   *http.Transport
}

func readSettings(ctx context.Context, opts Options) (settings, error) {
	cfg, err := loadConfig(ctx, opts)
	if err != nil {
		return settings{}, err
	}
	s := settings{credentials: cfg.Credentials}
	if cfg.Region != noRegion {
		s.region = cfg.Region
	}

	env := sourceOf[config.EnvConfig](cfg)
	profile := sourceOf[config.SharedConfig](cfg)
	nested := nestedSettings(env, profile)
	// These only look values up, and return no errors.
	endpoint := opts.Endpoint
	if ignore, _, _ := config.GetIgnoreConfiguredEndpoints(ctx, cfg.ConfigSources); !ignore {
		ofEnv, _, _ := env.GetServiceBaseEndpoint(ctx, "S3")
		ofProfile, _, _ := profile.GetServiceBaseEndpoint(ctx, "S3")
		endpoint = cmp.Or(endpoint, ofEnv, env.BaseEndpoint, ofProfile, nested["endpoint_url"], profile.BaseEndpoint)
	}

	var endpointErr, lookupErr, transportErr error
	s.endpoint, endpointErr = parseEndpoint(cmp.Or(endpoint, amazonEndpoint(s.region)))
	s.lookup, lookupErr = cmp.Or(opts.Addressing, Addressing(nested["addressing_style"])).lookup()
	s.transport, transportErr = newTransport(cfg)
	return s, errors.Join(endpointErr, lookupErr, transportErr)
}

// sourceOf returns what the config package has read from one of its sources.
func sourceOf[S config.EnvConfig | config.SharedConfig](cfg aws.Config) (none S) {
	for _, source := range cfg.ConfigSources {
		if s, ok := source.(S); ok {
			return s
		}
	}
	return none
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

// newTransport trusts the CA bundle that the config package has read, if there is one.
func newTransport(cfg aws.Config) (*http.Transport, error) {
	transport, err := minio.DefaultTransport(true)
	if err != nil {
		return nil, err
	}
	if roots := cfg.HTTPClient.(*awshttp.BuildableClient).GetTransport().TLSClientConfig.RootCAs; roots != nil {
		transport.TLSClientConfig.RootCAs = roots
	}
	return transport, nil
}

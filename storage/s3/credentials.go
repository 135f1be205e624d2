package s3

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"net/netip"
	"net/url"
	"os"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	awshttp "github.com/aws/aws-sdk-go-v2/aws/transport/http"
	"github.com/aws/aws-sdk-go-v2/config"
	"github.com/aws/aws-sdk-go-v2/credentials"
	"github.com/aws/aws-sdk-go-v2/credentials/endpointcreds"
	"github.com/aws/aws-sdk-go-v2/credentials/stscreds"
	"github.com/aws/aws-sdk-go-v2/service/sts"
)

const (
	// roleTimeout bounds a request for a role's keys. Outside EC2 nobody may answer it.
	roleTimeout = 5 * time.Second
	// renewBefore keeps temporary keys from expiring on their way to the store.
	renewBefore = time.Minute
	// noRegion stands in for a region that no setting names. It leads to the global STS.
	noRegion = "aws-global"
)

// loadConfig has Amazon's package read the environment and the shared files. That makes no
// request for keys yet.
func loadConfig(ctx context.Context, opts Options) (aws.Config, error) {
	client := awshttp.NewBuildableClient().WithTimeout(roleTimeout).WithTransportOptions(func(t *http.Transport) {
		t.DisableKeepAlives = true // nobody could close these connections when the job ends
		t.Proxy = proxyUnlessLinkLocal
	})
	load := []func(*config.LoadOptions) error{
		config.WithSharedConfigProfile(opts.Profile),
		config.WithRegion(opts.Region),
		config.WithDefaultRegion(noRegion),
		config.WithHTTPClient(client),
		config.WithEndpointCredentialOptions(func(o *endpointcreds.Options) { o.HTTPClient = client }),
		config.WithCredentialsCacheOptions(func(o *aws.CredentialsCacheOptions) { o.ExpiryWindow = renewBefore }),
	}
	switch {
	case opts.AccessKey != "" && opts.SecretKey != "":
		load = append(load, config.WithCredentialsProvider(credentials.NewStaticCredentialsProvider(opts.AccessKey, opts.SecretKey, opts.SessionToken)))
	case opts.AccessKey != "" || opts.SecretKey != "" || opts.SessionToken != "":
		return aws.Config{}, errors.New("s3.Options needs both an AccessKey and a SecretKey, or neither")
	case opts.Profile == "" && (os.Getenv("AWS_ACCESS_KEY_ID") == "") != (os.Getenv("AWS_SECRET_ACCESS_KEY") == ""):
		// The package would go on to the next source, and end up with another identity.
		return aws.Config{}, errors.New("only one of AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY is set")
	}
	cfg, err := config.LoadDefaultConfig(ctx, load...)
	if err == nil && cfg.BaseEndpoint != nil {
		cfg, err = config.LoadDefaultConfig(ctx, append(load, stsAt(cfg.BaseEndpoint)...)...)
	}
	if err != nil {
		// Wrapped, a file of settings that is missing would pass for an object that is.
		return cfg, errors.New("the AWS settings: " + err.Error())
	}
	return cfg, nil
}

// stsAt applies the endpoint that is set for all services to STS, unless that has its own. The
// config package makes its STS client before it reads that setting, and would send a token
// that is meant for another store to Amazon.
func stsAt(endpoint *string) []func(*config.LoadOptions) error {
	redirect := func(client *sts.Client) *sts.Client {
		return sts.New(client.Options(), func(o *sts.Options) { o.BaseEndpoint = cmp.Or(o.BaseEndpoint, endpoint) })
	}
	return []func(*config.LoadOptions) error{
		config.WithAssumeRoleCredentialOptions(func(o *stscreds.AssumeRoleOptions) {
			if client, ok := o.Client.(*sts.Client); ok {
				o.Client = redirect(client)
			}
		}),
		config.WithWebIdentityRoleCredentialOptions(func(o *stscreds.WebIdentityRoleOptions) {
			if client, ok := o.Client.(*sts.Client); ok {
				o.Client = redirect(client)
			}
		}),
	}
}

// proxyUnlessLinkLocal asks for the keys of a container or an instance directly, since a proxy
// would get those of its own machine.
func proxyUnlessLinkLocal(req *http.Request) (*url.URL, error) {
	if address, err := netip.ParseAddr(req.URL.Hostname()); err == nil && address.IsLinkLocalUnicast() {
		return nil, nil
	}
	return http.ProxyFromEnvironment(req)
}

// A credentialError does not wrap its cause: a token file that is missing must not
// pass for an object that is.
type credentialError struct{ cause string }

func newCredentialError(err error) credentialError {
	// What a credential_process has printed is likely to hold a key.
	if before, _, quotesOutput := strings.Cut(err.Error(), "process output: "); quotesOutput {
		return credentialError{before + "process output"}
	}
	return credentialError{err.Error()}
}

func (e credentialError) Error() string {
	return "there are no AWS credentials; set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or AWS_PROFILE, or mend this: " + e.cause
}

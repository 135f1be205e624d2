package s3

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"
	"os"
	"strings"
	"time"

	"github.com/minio/minio-go/v7/pkg/credentials"
)

// A source is where credentials come from.
type source string

const (
	fromOptions     source = "the options"
	fromEnvironment source = "the environment"
	fromWebIdentity source = "the web identity"
	fromProfile     source = "the profile"
	fromContainer   source = "the container's role"
	fromInstance    source = "the instance's role, for lack of any other"
)

// roleTimeout bounds a request for a role's keys. Outside EC2 nobody may answer it.
const roleTimeout = 5 * time.Second

// credentialSource picks the first source that is set up. The client's own chain would
// pass over one that fails, and end up with another identity or with none.
func (s settings) credentialSource() (source, error) {
	set := func(variable string) bool { return os.Getenv(variable) != "" }
	has := func(key string) bool { return s.profile.values[key] != "" }
	ambient := s.Profile == "" // a profile in the options outranks the environment
	switch {
	case s.AccessKey != "" || s.SecretKey != "" || s.SessionToken != "":
		if s.AccessKey == "" || s.SecretKey == "" {
			return "", errors.New("s3.Options needs both an AccessKey and a SecretKey, or neither")
		}
		return fromOptions, nil
	case ambient && (set("AWS_ACCESS_KEY_ID") || set("AWS_SECRET_ACCESS_KEY")):
		if !set("AWS_ACCESS_KEY_ID") || !set("AWS_SECRET_ACCESS_KEY") {
			return "", errors.New("only one of AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY is set")
		}
		return fromEnvironment, nil
	case ambient && set("AWS_WEB_IDENTITY_TOKEN_FILE"):
		return fromWebIdentity, nil
	case has("role_arn"):
		return "", fmt.Errorf("the AWS profile %q has a role_arn, which is not supported; "+
			"use one with: credential_process = aws configure export-credentials --profile %[1]s", s.profile.name)
	case has("aws_access_key_id") || has("aws_secret_access_key") || has("credential_process") || has("sso_session") || has("sso_start_url"):
		return fromProfile, nil
	case set("AWS_CONTAINER_CREDENTIALS_RELATIVE_URI") || set("AWS_CONTAINER_CREDENTIALS_FULL_URI"):
		return fromContainer, nil
	case strings.EqualFold(os.Getenv("AWS_EC2_METADATA_DISABLED"), "true"):
		return "", errors.New("there are no AWS credentials: set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or AWS_PROFILE")
	}
	return fromInstance, nil
}

func (s settings) credentials(from source, transport *http.Transport) *credentials.Credentials {
	role := func(endpoint string, proxied bool) credentials.Provider {
		transport := transport.Clone()
		if transport.DisableKeepAlives = true; !proxied {
			transport.Proxy = nil // a role's keys are served on the local link
		}
		return &credentials.IAM{Client: &http.Client{Transport: transport, Timeout: roleTimeout}, Endpoint: endpoint, Region: s.Region}
	}
	var p credentials.Provider
	switch from {
	case fromOptions:
		return credentials.NewStaticV4(s.AccessKey, s.SecretKey, s.SessionToken)
	case fromEnvironment:
		return credentials.NewEnvAWS()
	case fromProfile:
		p = &credentials.FileAWSCredentials{Profile: s.profile.name}
	case fromWebIdentity:
		p = role(cmp.Or(os.Getenv("AWS_ENDPOINT_URL_STS"), os.Getenv("AWS_ENDPOINT_URL")), true)
	case fromContainer:
		p = role("", false)
	case fromInstance:
		p = role(os.Getenv("AWS_EC2_METADATA_SERVICE_ENDPOINT"), false)
	}
	return credentials.New(namedProvider{p, from})
}

// A namedProvider says in its errors where it has looked.
type namedProvider struct {
	credentials.Provider
	from source
}

func (p namedProvider) RetrieveWithCredContext(cc *credentials.CredContext) (credentials.Value, error) {
	v, err := p.Provider.RetrieveWithCredContext(cc)
	if err != nil {
		return v, credentialError{p.from, err.Error()}
	}
	return v, nil
}

// A credentialError does not wrap its cause: a token file that is missing must not
// pass for an object that is.
type credentialError struct {
	from  source
	cause string
}

func (e credentialError) Error() string {
	return fmt.Sprintf("no AWS credentials from %s: %s", e.from, e.cause)
}

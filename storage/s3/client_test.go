package s3

import (
	"encoding/pem"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"
)

// A fakeAWS plays S3, STS and the services that give a container or an instance its role.
type fakeAWS struct {
	*httptest.Server
	// refuse may answer a request to S3 in place of an empty listing.
	refuse func(w http.ResponseWriter, req *http.Request, key, region string) bool

	mu       sync.Mutex
	issued   int
	requests []string // to S3 and STS, with the key and the region that each was signed for
}

var signedWith = regexp.MustCompile(`Credential=([^/]*)/\d+/([^/]*)/`)

func (f *fakeAWS) ServeHTTP(w http.ResponseWriter, req *http.Request) {
	f.mu.Lock()
	defer f.mu.Unlock()
	var key, region string
	if match := signedWith.FindStringSubmatch(req.Header.Get("Authorization")); match != nil {
		key, region = match[1], match[2]
	}
	expiry := time.Now().Add(time.Hour).UTC().Format(time.RFC3339)
	switch action := req.PostFormValue("Action"); {
	case action != "":
		f.issued++
		f.note(action, key, req.PostFormValue("RoleArn"), req.PostFormValue("ExternalId"), req.PostFormValue("WebIdentityToken"))
		fmt.Fprintf(w, "<%[1]sResponse><%[1]sResult><Credentials><AccessKeyId>role-%d</AccessKeyId><SecretAccessKey>s</SecretAccessKey>"+
			"<SessionToken>token</SessionToken><Expiration>%s</Expiration></Credentials></%[1]sResult></%[1]sResponse>", action, f.issued, expiry)
	case req.URL.Path == "/latest/api/token":
		w.Header().Set("X-Aws-Ec2-Metadata-Token-Ttl-Seconds", "60")
		fmt.Fprint(w, "session")
	case strings.HasSuffix(req.URL.Path, "/security-credentials/"):
		fmt.Fprint(w, "instance")
	case req.URL.Path == "/container" || strings.HasSuffix(req.URL.Path, "/instance"):
		fmt.Fprintf(w, `{"Code": "Success", "AccessKeyId": %q, "SecretAccessKey": "s", "Token": "token", "Expiration": %q}`, filepath.Base(req.URL.Path), expiry)
	case req.URL.Query().Has("location"):
		f.note("locate")
		fmt.Fprint(w, "<LocationConstraint>ap-south-2</LocationConstraint>")
	default:
		f.note("list", key, region, req.Header.Get("X-Amz-Security-Token"))
		if f.refuse == nil || !f.refuse(w, req, key, region) {
			fmt.Fprint(w, "<ListBucketResult></ListBucketResult>")
		}
	}
}

func (f *fakeAWS) note(words ...string) {
	f.requests = append(f.requests, strings.Join(slices.DeleteFunc(words, func(s string) bool { return s == "" }), " "))
}

// want lists each bucket, with one scheme, and compares the requests that this takes.
func (f *fakeAWS) want(t *testing.T, buckets []string, requests ...string) {
	t.Helper()
	scheme := New(Options{})
	defer scheme.CloseIdleConnections()
	for _, bucket := range buckets {
		store, err := scheme.Open(bucket, ".")
		if err == nil {
			_, err = store.List(t.Context(), ".")
		}
		if err != nil {
			t.Fatal(err)
		}
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	if !slices.Equal(f.requests, requests) {
		t.Errorf("got %q\nwant %q", f.requests, requests)
	}
}

// startFake leads all services to a fake. $FAKE in a variable stands for its URL.
func startFake(t *testing.T, keys, variables string) *fakeAWS {
	f := new(fakeAWS)
	f.Server = httptest.NewServer(f)
	t.Cleanup(f.Close)
	variables = "AWS_ENDPOINT_URL=$FAKE AWS_EC2_METADATA_SERVICE_ENDPOINT=$FAKE " + variables
	isolate(t, keys, strings.Fields(strings.ReplaceAll(variables, "$FAKE", f.URL))...)
	return f
}

func writeFile(t *testing.T, text string) string {
	path := filepath.Join(t.TempDir(), "file")
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

var twice = []string{"bucket", "bucket"}

func TestSourcesOfCredentials(t *testing.T) {
	const arn = "arn:aws:iam::1:role/r"
	process := "[default]\ncredential_process = cat " + writeFile(t, `{"Version": 1, "AccessKeyId": "process", "SecretAccessKey": "s"}`)
	for name, c := range map[string]struct {
		keys, env string
		before    []string
		list      string
	}{
		"a profile with a role": {
			sharedKeys, "AWS_PROFILE=chained AWS_REGION=eu-north-1",
			[]string{"AssumeRole local-key " + arn + " agreed"}, "list role-1 eu-north-1 token",
		},
		"a role, and no region": {
			sharedKeys, "AWS_PROFILE=chained",
			[]string{"AssumeRole local-key " + arn + " agreed", "locate"}, "list role-1 ap-south-2 token",
		},
		"a web identity": {
			"", "AWS_ROLE_ARN=" + arn + " AWS_WEB_IDENTITY_TOKEN_FILE=" + writeFile(t, "jwt"),
			[]string{"AssumeRoleWithWebIdentity " + arn + " jwt"}, "list role-1 eu-north-1 token",
		},
		"a process":   {process, "", nil, "list process eu-north-1"},
		"a container": {"", "AWS_CONTAINER_CREDENTIALS_FULL_URI=$FAKE/container", nil, "list container eu-north-1 token"},
		"an instance": {"", "AWS_EC2_METADATA_DISABLED=false", nil, "list instance eu-north-1 token"},
	} {
		t.Run(name, func(t *testing.T) {
			startFake(t, c.keys, c.env).want(t, twice, append(c.before, c.list, c.list)...)
		})
	}
}

func refuseWith(w http.ResponseWriter, status int, code string) bool {
	w.WriteHeader(status)
	if code != "" {
		fmt.Fprintf(w, "<Error><Code>%s</Code></Error>", code)
	}
	return true
}

func TestKeysThatHaveExpiredAreRenewed(t *testing.T) {
	f := startFake(t, sharedKeys, "AWS_PROFILE=chained AWS_REGION=r")
	f.refuse = func(w http.ResponseWriter, _ *http.Request, key, _ string) bool {
		return key == "role-1" && refuseWith(w, http.StatusBadRequest, "ExpiredToken")
	}
	const assume = "AssumeRole local-key arn:aws:iam::1:role/r agreed"
	f.want(t, twice, assume, "list role-1 r token", assume, "list role-2 r token", "list role-2 r token")
}

func TestBucketInAnotherRegion(t *testing.T) {
	for _, c := range []struct {
		status     int
		code       string
		withRegion bool
	}{
		{http.StatusMovedPermanently, "PermanentRedirect", true},
		{http.StatusTemporaryRedirect, "TemporaryRedirect", true},
		{http.StatusBadRequest, "AuthorizationHeaderMalformed", true},
		{http.StatusBadRequest, "", true},
		{http.StatusBadRequest, "IllegalLocationConstraintException", false},
	} {
		t.Run(fmt.Sprint(c.status, c.code), func(t *testing.T) {
			f := startFake(t, "", "AWS_ACCESS_KEY_ID=k AWS_SECRET_ACCESS_KEY=s")
			f.refuse = func(w http.ResponseWriter, req *http.Request, _, region string) bool {
				if req.URL.Path != "/far/" || region == "ap-south-2" {
					return false
				}
				if c.withRegion {
					w.Header().Set("X-Amz-Bucket-Region", "ap-south-2")
				}
				return refuseWith(w, c.status, c.code)
			}
			want := []string{"list k eu-north-1", "list k ap-south-2", "list k eu-north-1", "list k ap-south-2"}
			if !c.withRegion {
				want = slices.Insert(want, 1, "locate")
			}
			f.want(t, []string{"far", "near", "far"}, want...)
		})
	}
}

func TestCABundle(t *testing.T) {
	f := new(fakeAWS)
	f.Server = httptest.NewTLSServer(f)
	defer f.Close()
	bundle := writeFile(t, string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: f.Certificate().Raw})))
	isolate(t, sharedKeys, "AWS_ENDPOINT_URL="+f.URL, "AWS_CA_BUNDLE="+bundle, "AWS_PROFILE=chained", "AWS_REGION=r")
	f.want(t, []string{"bucket"}, "AssumeRole local-key arn:aws:iam::1:role/r agreed", "list role-1 r token")
}

package s3

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

const (
	sharedConfig = `
[default]
region = eu-north-1
[profile local]
region = local-1
services = mine
s3 =
  addressing_style = path
[services mine]
s3 =
  endpoint_url = http://127.0.0.1:1
sts =
  endpoint_url = http://127.0.0.1:2
[profile chained]
role_arn = arn:aws:iam::1:role/r
source_profile = local
`
	sharedKeys = `
[local]
aws_access_key_id = local-key
aws_secret_access_key = hunter2
`
)

// isolate replaces the AWS settings of the process. Tests that use it make no request.
func isolate(t *testing.T, keys string, variables ...string) {
	for _, v := range os.Environ() {
		if name, _, _ := strings.Cut(v, "="); strings.HasPrefix(name, "AWS_") {
			t.Setenv(name, "")
		}
	}
	for variable, text := range map[string]string{"AWS_CONFIG_FILE": sharedConfig, "AWS_SHARED_CREDENTIALS_FILE": keys} {
		path := filepath.Join(t.TempDir(), "file")
		if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
		t.Setenv(variable, path)
	}
	t.Setenv("AWS_EC2_METADATA_DISABLED", "true")
	for _, v := range variables {
		name, value, _ := strings.Cut(v, "=")
		t.Setenv(name, value)
	}
}

func TestPrecedenceOfSettings(t *testing.T) {
	const keys = "AWS_ACCESS_KEY_ID=a AWS_SECRET_ACCESS_KEY=b "
	for _, c := range []struct {
		opts      Options
		env, want string
	}{
		{Options{}, keys, "https://s3.amazonaws.com, eu-north-1, , the environment"},
		{Options{}, keys + "AWS_DEFAULT_REGION=cn-north-1", "https://s3.cn-north-1.amazonaws.com.cn, cn-north-1, , the environment"},
		{Options{}, "AWS_PROFILE=local", "http://127.0.0.1:1, local-1, path, the profile"},
		{Options{}, keys + "AWS_PROFILE=local AWS_ENDPOINT_URL=all AWS_REGION=r AWS_DEFAULT_REGION=d", "all, r, path, the environment"},
		{Options{Profile: "local"}, keys + "AWS_ENDPOINT_URL=all AWS_ENDPOINT_URL_S3=s3", "s3, local-1, path, the profile"},
		{
			Options{Endpoint: "e", Region: "o", Addressing: VirtualHost, AccessKey: "a", SecretKey: "b"},
			keys + "AWS_PROFILE=local AWS_ENDPOINT_URL_S3=s3 AWS_REGION=r", "e, o, virtual, the options",
		},
		{Options{}, "AWS_PROFILE=local AWS_WEB_IDENTITY_TOKEN_FILE=f", "http://127.0.0.1:1, local-1, path, the web identity"},
		{Options{}, "AWS_CONTAINER_CREDENTIALS_RELATIVE_URI=/c", "https://s3.amazonaws.com, eu-north-1, , the container's role"},
	} {
		t.Run(c.want, func(t *testing.T) {
			isolate(t, sharedKeys, strings.Fields(c.env)...)
			s, err := readSettings(c.opts)
			source, sourceErr := s.credentialSource()
			if got := fmt.Sprintf("%s, %s, %s, %s", s.Endpoint, s.Region, s.Addressing, source); got != c.want || err != nil || sourceErr != nil {
				t.Errorf("got %q, %v, %v", got, err, sourceErr)
			}
		})
	}
}

func TestKeysOfAProfile(t *testing.T) {
	isolate(t, sharedKeys)
	client, _, err := newClient(Options{Profile: "local"})
	if err != nil {
		t.Fatal(err)
	}
	if keys, err := client.GetCreds(); err != nil || keys.AccessKeyID != "local-key" || keys.SecretAccessKey != "hunter2" {
		t.Errorf("got %v, %v", keys, err)
	}
}

func TestBadSettings(t *testing.T) {
	for _, c := range []struct {
		opts            Options
		keys, env, want string
	}{
		{want: "there are no AWS credentials"},
		{env: "AWS_SECRET_ACCESS_KEY=hunter2", want: "only one of"},
		{opts: Options{SecretKey: "hunter2"}, want: "needs both"},
		{env: "AWS_PROFILE=absent", want: `no AWS profile "absent"`},
		{env: "AWS_PROFILE=chained", want: "role_arn"},
		{keys: "[default]\nhunter2\n", want: "has a line that is neither"},
		{env: "AWS_ENDPOINT_URL=http://me:hunter2@127.0.0.1:1", want: "the S3 endpoint must be"},
		{env: "AWS_ENDPOINT_URL=127.0.0.1:1", want: "the S3 endpoint must be"},
		{env: "AWS_CA_BUNDLE=" + os.DevNull, want: "holds no certificate"},
		{opts: Options{Addressing: "dns"}, want: "addressing style"},
	} {
		t.Run(c.want, func(t *testing.T) {
			isolate(t, c.keys, strings.Fields(c.env)...)
			if _, _, err := newClient(c.opts); err == nil || !strings.Contains(err.Error(), c.want) || strings.Contains(err.Error(), "hunter2") {
				t.Errorf("got %v", err)
			}
		})
	}
}

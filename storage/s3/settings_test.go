package s3

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/minio/minio-go/v7"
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
external_id = agreed
[profile nested]
endpoint_url = http://plain
s3 =
  endpoint_url = http://nested
  addressing_style = virtual
[profile plain]
endpoint_url = http://plain
`
	sharedKeys = `
[local]
aws_access_key_id = local-key
aws_secret_access_key = hunter2
`
)

// isolate replaces the AWS settings of the process.
func isolate(t *testing.T, keys string, variables ...string) {
	for _, v := range os.Environ() {
		if name, _, _ := strings.Cut(v, "="); strings.HasPrefix(name, "AWS_") {
			t.Setenv(name, "") // which restores it afterwards
			os.Unsetenv(name)
		}
	}
	for variable, text := range map[string]string{"AWS_CONFIG_FILE": sharedConfig, "AWS_SHARED_CREDENTIALS_FILE": keys} {
		t.Setenv(variable, writeFile(t, text))
	}
	t.Setenv("AWS_EC2_METADATA_DISABLED", "true")
	for _, v := range variables {
		name, value, _ := strings.Cut(v, "=")
		t.Setenv(name, value)
	}
}

func TestPrecedenceOfSettings(t *testing.T) {
	const keys = "AWS_ACCESS_KEY_ID=env-key AWS_SECRET_ACCESS_KEY=b "
	const all, own = "AWS_ENDPOINT_URL=http://all ", "AWS_ENDPOINT_URL_S3=http://s3 "
	styles := map[minio.BucketLookupType]Addressing{minio.BucketLookupPath: PathStyle, minio.BucketLookupDNS: VirtualHost}
	for _, c := range []struct {
		opts      Options
		env, want string
	}{
		{Options{}, keys, "https://s3.amazonaws.com, eu-north-1, , env-key"},
		{Options{}, keys + "AWS_CONFIG_FILE=" + os.DevNull, "https://s3.amazonaws.com, , , env-key"},
		{Options{}, keys + "AWS_DEFAULT_REGION=cn-north-1", "https://s3.cn-north-1.amazonaws.com.cn, cn-north-1, , env-key"},
		{Options{}, "AWS_PROFILE=local", "http://127.0.0.1:1, local-1, path, local-key"},
		{Options{}, keys + "AWS_PROFILE=nested", "http://nested, , virtual, env-key"},
		{Options{}, keys + "AWS_PROFILE=plain", "http://plain, , , env-key"},
		{Options{}, all + "AWS_PROFILE=local AWS_IGNORE_CONFIGURED_ENDPOINT_URLS=true", "https://s3.amazonaws.com, local-1, path, local-key"},
		{Options{}, keys + all + "AWS_PROFILE=local AWS_REGION=r AWS_DEFAULT_REGION=d", "http://all, r, path, env-key"},
		{Options{Profile: "local"}, keys + all + own, "http://s3, local-1, path, local-key"},
		{
			Options{Endpoint: "http://e", Region: "o", Addressing: VirtualHost, AccessKey: "a", SecretKey: "b"},
			keys + own + "AWS_PROFILE=local AWS_REGION=r", "http://e, o, virtual, a",
		},
	} {
		t.Run(c.want, func(t *testing.T) {
			isolate(t, sharedKeys, strings.Fields(c.env)...)
			s, err := readSettings(t.Context(), c.opts)
			if err != nil {
				t.Fatal(err)
			}
			keys, err := s.credentials.Retrieve(t.Context())
			if got := fmt.Sprintf("%s, %s, %s, %s", s.endpoint, s.region, styles[s.lookup], keys.AccessKeyID); got != c.want || err != nil {
				t.Errorf("got %q, %v", got, err)
			}
		})
	}
}

func TestBadSettings(t *testing.T) {
	absent := filepath.Join(t.TempDir(), "absent")
	for _, c := range []struct {
		opts            Options
		keys, env, want string
	}{
		{want: "there are no AWS credentials"},
		{env: "AWS_SECRET_ACCESS_KEY=hunter2", want: "only one of"},
		{opts: Options{SecretKey: "hunter2"}, want: "needs both"},
		{env: "AWS_PROFILE=absent", want: "profile, absent"},
		{keys: "[default]\nhunter2\n", want: "there are no AWS credentials"},
		{keys: "[default]\ncredential_process = echo hunter2\n", want: "process output"},
		{keys: sharedKeys, env: "AWS_PROFILE=local AWS_ROLE_ARN=r AWS_WEB_IDENTITY_TOKEN_FILE=" + absent, want: absent},
		{env: "AWS_ENDPOINT_URL=http://me:hunter2@127.0.0.1:1", want: "the S3 endpoint must be"},
		{env: "AWS_ENDPOINT_URL=127.0.0.1:1", want: "the S3 endpoint must be"},
		{env: "AWS_CA_BUNDLE=" + os.DevNull, want: "CA bundle"},
		{env: "AWS_CA_BUNDLE=" + absent, want: absent},
		{opts: Options{Addressing: "dns"}, want: "addressing style"},
	} {
		t.Run(c.want, func(t *testing.T) {
			isolate(t, c.keys, strings.Fields(c.env)...)
			conn, err := New(c.opts).connect(t.Context())
			if err == nil {
				_, err = conn.clientFor(t.Context(), "bucket")
			}
			if err == nil || !strings.Contains(err.Error(), c.want) || strings.Contains(err.Error(), "hunter2") || errors.Is(err, fs.ErrNotExist) {
				t.Errorf("got %v", err)
			}
		})
	}
}

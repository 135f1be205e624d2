package testserver

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/minio/minio-go/v7"
	"github.com/minio/minio-go/v7/pkg/credentials"

	"github.com/weir/weir/storage/s3"
)

// The settings of every [MinIO]. The keys are odd enough to be searched for.
const (
	MinIOAccessKey = "weir-access-7Qd1"
	MinIOSecretKey = "weir-secret-9Xk4vB2"
	MinIORegion    = "us-east-1"
)

// A MinIO is a running S3 server. It takes a second to start, so subtests share their
// parent's, and each takes a bucket.
type MinIO struct {
	// Endpoint is its URL.
	Endpoint string
	// Client looks at the store from outside.
	Client *minio.Core

	owner        testing.TB // which outlasts a subtest that starts it again
	program, dir string
	buckets      atomic.Int64
	process      *Process // nil while it is down
}

// StartMinIO starts a server that lasts until the end of the test.
func StartMinIO(tb testing.TB) *MinIO {
	tb.Helper()
	address := FreeAddress(tb)
	m := &MinIO{Endpoint: "http://" + address, owner: tb, program: Program(tb, "minio"), dir: tb.TempDir()}
	var err error
	m.Client, err = minio.NewCore(address, &minio.Options{
		Creds:        credentials.NewStaticV4(MinIOAccessKey, MinIOSecretKey, ""),
		Region:       MinIORegion,
		BucketLookup: minio.BucketLookupPath,
		MaxRetries:   1,
	})
	if err != nil {
		tb.Fatal(err)
	}
	m.Start(tb)
	return m
}

// Start starts the server after a Kill, on the same port and data, and waits until it serves.
func (m *MinIO) Start(tb testing.TB) {
	tb.Helper()
	if m.process != nil {
		tb.Fatal("minio is running already")
	}
	cmd := exec.Command(m.program, "server", "--quiet", "--address", strings.TrimPrefix(m.Endpoint, "http://"),
		"--certs-dir", filepath.Join(m.dir, "certs"), filepath.Join(m.dir, "data"))
	cmd.Env = []string{
		"HOME=" + m.dir, "PATH=" + os.Getenv("PATH"), "MINIO_ROOT_USER=" + MinIOAccessKey, "MINIO_ROOT_PASSWORD=" + MinIOSecretKey,
		"MINIO_UPDATE=off", "MINIO_BROWSER=off", "MINIO_CALLHOME_ENABLE=off",
	}
	m.process = Start(m.owner, cmd)
	for deadline := time.After(time.Minute); ; {
		_, err := m.Client.ListBuckets(tb.Context())
		if err == nil {
			return
		}
		select {
		case <-time.After(10 * time.Millisecond):
			continue
		case <-m.process.Exited:
		case <-deadline:
		}
		tb.Fatalf("minio does not serve: %v\n%s", err, m.process.Log())
	}
}

// Kill ends the server at once, if it runs.
func (m *MinIO) Kill() {
	if m.process != nil {
		m.process.Kill()
		m.process = nil
	}
}

// Bucket makes an empty bucket, and returns its URL: s3://NAME.
func (m *MinIO) Bucket(tb testing.TB) string {
	tb.Helper()
	name := fmt.Sprintf("bucket-%d", m.buckets.Add(1))
	if err := m.Client.MakeBucket(tb.Context(), name, minio.MakeBucketOptions{}); err != nil {
		tb.Fatal(err)
	}
	return "s3://" + name
}

// Options lead [s3.New] to the server.
func (m *MinIO) Options() s3.Options {
	return s3.Options{Endpoint: m.Endpoint, Region: MinIORegion, Addressing: s3.PathStyle, AccessKey: MinIOAccessKey, SecretKey: MinIOSecretKey}
}

// Env returns the variables, as NAME=VALUE, that lead a child process to the server and
// override whatever AWS settings it inherits. An IP address is reached in path style.
func (m *MinIO) Env() []string {
	return []string{
		"AWS_ENDPOINT_URL_S3=" + m.Endpoint, "AWS_REGION=" + MinIORegion,
		"AWS_ACCESS_KEY_ID=" + MinIOAccessKey, "AWS_SECRET_ACCESS_KEY=" + MinIOSecretKey, "AWS_SESSION_TOKEN=",
		"AWS_PROFILE=", "AWS_DEFAULT_PROFILE=", "AWS_IGNORE_CONFIGURED_ENDPOINT_URLS=",
		"AWS_CA_BUNDLE=", "AWS_CONFIG_FILE=" + os.DevNull, "AWS_SHARED_CREDENTIALS_FILE=" + os.DevNull,
		"AWS_EC2_METADATA_DISABLED=true",
	}
}

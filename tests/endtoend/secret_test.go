//go:build unix

package endtoend

import (
	"io"
	"strings"
	"testing"

	"github.com/minio/minio-go/v7"

	"github.com/weir/weir/internal/testing/testserver"
)

// wantNoSecret is given every log, every answer of the control API and every stored object.
func wantNoSecret(t *testing.T, where, text string) {
	t.Helper()
	for _, secret := range []string{testserver.PostgresPassword, testserver.MinIOSecretKey, saslPassword} {
		if strings.Contains(text, secret) {
			t.Errorf("%s has the secret %q", where, secret)
		}
	}
}

// wantNoStoredSecret needs a job that is held or has ended.
func (r *rig) wantNoStoredSecret() {
	t := r.t
	t.Helper()
	bucket, legible := strings.TrimPrefix(r.bucket, "s3://"), false
	for entry := range r.store.Client.ListObjectsIter(t.Context(), bucket, minio.ListObjectsOptions{Recursive: true}) {
		must(t, entry.Err)
		body, _, _, err := r.store.Client.GetObject(t.Context(), bucket, entry.Key, minio.GetObjectOptions{})
		if minio.ToErrorResponse(err).Code == minio.NoSuchKey {
			continue // clean-up goes on in the background
		}
		must(t, err)
		content, err := io.ReadAll(body)
		body.Close()
		must(t, err)
		wantNoSecret(t, entry.Key, entry.Key+string(content))
		legible = legible || strings.Contains(string(content), "orders")
	}
	if !legible {
		t.Fatal("no object shows the topic's name, so the search could not find a secret either")
	}
}

func describe(r *rig) {
	commands := [][]string{{"run", "--help"}}
	for _, layer := range []string{"stream", "job", "execution", "physical"} {
		for _, format := range []string{"text", "json", "dot"} {
			commands = append(commands, []string{"plan", "--layer", layer, "--format", format})
		}
	}
	for _, args := range commands {
		out, err := r.command(args...).CombinedOutput()
		if err != nil || args[0] == "plan" && !strings.Contains(string(out), "sums") {
			r.t.Fatalf("%s: %v\n%s", args, err, out)
		}
		wantNoSecret(r.t, strings.Join(args, " "), string(out))
	}
}

package testserver

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"
)

const adminToken = "weir-admin-3Fh6"

// A Kubernetes is a real API server, with RBAC, and its etcd. No controller or kubelet runs,
// so nothing that it stores is ever started.
type Kubernetes struct {
	Address string

	kubectl, dir string
}

// StartKubernetes starts one that lasts until the end of the test. It takes some seconds.
func StartKubernetes(tb testing.TB) *Kubernetes {
	tb.Helper()
	k := &Kubernetes{Address: FreeAddress(tb), kubectl: Program(tb, "kubectl"), dir: tb.TempDir()}
	etcd := Program(tb, "etcd")
	apiserver := Program(tb, "kube-apiserver")
	store := "http://" + FreeAddress(tb)
	signingKey := filepath.Join(k.dir, "accounts.key")
	tokens := filepath.Join(k.dir, "tokens.csv")
	if err := errors.Join(writeKey(signingKey), os.WriteFile(tokens, []byte(adminToken+",admin,1,system:masters\n"), 0o600)); err != nil {
		tb.Fatal(err)
	}
	_, port, _ := net.SplitHostPort(k.Address)
	servers := []*Process{
		Start(tb, k.command(etcd, "--data-dir="+filepath.Join(k.dir, "etcd"), "--listen-client-urls="+store, "--advertise-client-urls="+store,
			"--listen-peer-urls=http://"+FreeAddress(tb), "--unsafe-no-fsync")),
		Start(tb, k.command(apiserver, "--etcd-servers="+store, "--bind-address=127.0.0.1", "--advertise-address=127.0.0.1", "--secure-port="+port,
			"--endpoint-reconciler-type=none", "--cert-dir="+k.dir, "--token-auth-file="+tokens, "--authorization-mode=RBAC",
			"--service-cluster-ip-range=10.0.0.0/24", "--service-account-issuer=https://"+k.Address,
			"--service-account-key-file="+signingKey, "--service-account-signing-key-file="+signingKey, "--disable-admission-plugins=ServiceAccount")),
	}
	for deadline := time.Now().Add(2 * time.Minute); ; time.Sleep(300 * time.Millisecond) {
		_, err := k.Kubectl("get", "--raw", "/readyz")
		if err == nil {
			return k
		} else if servers[0].Ended() || servers[1].Ended() || time.Now().After(deadline) {
			tb.Fatalf("kube-apiserver does not serve: %v\n%s\n%s", err, servers[0].Log(), servers[1].Log())
		}
	}
}

func writeKey(path string) error {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return err
	}
	der, err := x509.MarshalECPrivateKey(key)
	return errors.Join(err, os.WriteFile(path, pem.EncodeToMemory(&pem.Block{Type: "EC PRIVATE KEY", Bytes: der}), 0o600))
}

// command has nothing of the test's environment, which might name a real cluster.
func (k *Kubernetes) command(program string, args ...string) *exec.Cmd {
	cmd := exec.Command(program, args...)
	cmd.Env = []string{"HOME=" + k.dir}
	return cmd
}

func (k *Kubernetes) authority() string { return filepath.Join(k.dir, "apiserver.crt") }

// Kubectl runs a command as the administrator, and returns its output.
func (k *Kubernetes) Kubectl(args ...string) (string, error) {
	cmd := k.command(k.kubectl, append([]string{"--server=https://" + k.Address, "--certificate-authority=" + k.authority(), "--token=" + adminToken, "--request-timeout=1m"}, args...)...)
	var stderr strings.Builder
	cmd.Stderr = &stderr
	out, err := cmd.Output()
	if err != nil {
		err = fmt.Errorf("kubectl %s: %w: %s", strings.Join(args, " "), err, &stderr)
	}
	return strings.TrimSpace(string(out)), err
}

// Config writes a kubeconfig for a service account that reaches the server at an address,
// such as a [Proxy]'s, and returns its path.
func (k *Kubernetes) Config(tb testing.TB, address, namespace, account string) string {
	tb.Helper()
	token, err := k.Kubectl("create", "token", account, "--namespace", namespace)
	path := filepath.Join(tb.TempDir(), "kubeconfig")
	config := fmt.Appendf(nil, `
current-context: test
contexts: [{name: test, context: {cluster: test, user: test, namespace: %q}}]
clusters: [{name: test, cluster: {server: %q, certificate-authority: %q}}]
users: [{name: test, user: {token: %q}}]
`, namespace, "https://"+address, k.authority(), token)
	if err := errors.Join(err, os.WriteFile(path, config, 0o600)); err != nil {
		tb.Fatal(err)
	}
	return path
}

package postgres_test

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"fmt"
	"math/big"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/weir/weir/connector/postgres"
	"github.com/weir/weir/internal/testing/testserver"
)

type certificate struct {
	*x509.Certificate
	key *ecdsa.PrivateKey
}

// issue makes a certificate that is valid now. Without an issuer it is a root.
func issue(d *db, issuer *certificate, template x509.Certificate) *certificate {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	d.ok(err)
	template.NotBefore, template.NotAfter = time.Now().Add(-time.Hour), time.Now().Add(time.Hour)
	if issuer == nil {
		template.IsCA, template.BasicConstraintsValid, template.KeyUsage = true, true, x509.KeyUsageCertSign|x509.KeyUsageCRLSign
		issuer = &certificate{&template, key}
	}
	der, err := x509.CreateCertificate(rand.Reader, &template, issuer.Certificate, &key.PublicKey, issuer.key)
	d.ok(err)
	cert, err := x509.ParseCertificate(der)
	d.ok(err)
	return &certificate{cert, key}
}

func encodePEM(kind string, der []byte) string {
	return string(pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: der}))
}

// psql is the reference: with the same connection string, the sink must fail, connect in the
// clear or connect over TLS just when psql does.
func TestSSLModeMeansWhatItDoesToLibpq(t *testing.T) {
	t.Parallel()
	own := testserver.StartPostgres(t)
	const transport = "SELECT CASE WHEN ssl THEN 'TLS' ELSE 'plain' END FROM pg_stat_ssl WHERE pid = pg_backend_pid()"
	d := newDBOn(t, own, `CREATE USER either SUPERUSER; CREATE USER encrypted SUPERUSER; CREATE USER plain SUPERUSER;
		CREATE FUNCTION public.transport() RETURNS text LANGUAGE sql AS $$`+transport+`$$;
		CREATE TABLE public.items (id int, name text, transport text DEFAULT public.transport())`)
	const rules = `host all weir,either 127.0.0.1/32 trust
		hostssl all encrypted 127.0.0.1/32 trust
		hostnossl all plain 127.0.0.1/32 trust`
	host, port, _ := net.SplitHostPort(own.Address())

	named := func(name string) pkix.Name { return pkix.Name{CommonName: name} }
	root, stranger := issue(d, nil, x509.Certificate{Subject: named("root")}), issue(d, nil, x509.Certificate{Subject: named("stranger")})
	good := issue(d, root, x509.Certificate{Subject: named("server"), DNSNames: []string{host}, IPAddresses: []net.IP{net.ParseIP(host)}})
	revocations, err := x509.CreateRevocationList(rand.Reader, &x509.RevocationList{
		Number: big.NewInt(1), ThisUpdate: good.NotBefore, NextUpdate: good.NotAfter,
		RevokedCertificateEntries: []x509.RevocationListEntry{{SerialNumber: good.SerialNumber, RevocationTime: good.NotBefore}},
	}, root.Certificate, root.key)
	d.ok(err)
	dir := t.TempDir()
	for name, text := range map[string]string{
		"root": encodePEM("CERTIFICATE", root.Raw), "stranger": encodePEM("CERTIFICATE", stranger.Raw), "crl": encodePEM("X509 CRL", revocations),
	} {
		d.ok(os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600))
	}

	seen := map[string]bool{}
	for _, c := range []struct {
		server  string
		cert    *certificate
		clients []string
	}{
		{"without TLS", nil, []string{"user=either", "user=either&sslrootcert=DIR/root"}},
		{"with a good certificate", good, []string{
			"user=either", "user=encrypted", "user=plain",
			"user=either&sslrootcert=DIR/root", "user=encrypted&sslrootcert=DIR/root",
			"user=either&sslrootcert=DIR/stranger", "user=encrypted&sslrootcert=DIR/stranger",
			"user=either&sslrootcert=DIR/absent", "user=either&sslrootcert=DIR/root&sslcrl=DIR/crl",
		}},
		{"with only a common name", issue(d, root, x509.Certificate{Subject: named(host)}), []string{"user=either&sslrootcert=DIR/root"}},
		{"with another host's certificate", issue(d, root, x509.Certificate{Subject: named("other"), DNSNames: []string{"other"}}), []string{"user=either&sslrootcert=DIR/root"}},
	} {
		files := map[string]string{"pg_hba.conf": rules, "postgresql.auto.conf": "fsync = off"}
		if c.cert != nil {
			key, err := x509.MarshalPKCS8PrivateKey(c.cert.key)
			d.ok(err)
			files["server.crt"], files["server.key"] = encodePEM("CERTIFICATE", c.cert.Raw), encodePEM("PRIVATE KEY", key)
			files["postgresql.auto.conf"] += "\nssl = on"
		}
		own.Configure(t, files)
		d.connect()
		for _, client := range c.clients {
			for _, mode := range []string{"disable", "allow", "prefer", "require", "verify-ca", "verify-full"} {
				url := fmt.Sprintf("postgres://%s:%s/postgres?sslmode=%s&%s", host, port, mode, strings.ReplaceAll(client, "DIR", dir))
				want := "refused"
				if out, err := exec.Command(own.Program("psql"), "-XAtw", "-c", transport, url).Output(); err == nil {
					want = strings.TrimSpace(string(out))
				}
				got, sink := "refused", postgres.Append[item](url, "items")
				err := sink.Recover(t.Context(), startAt(1, nil), nil)
				if err == nil {
					d.ok(sink.Commit(t.Context(), prepare(d, sink, 1, 1, item{})))
					got = column[string](d, "DELETE FROM public.items RETURNING transport")[0]
					d.exec("DELETE FROM public.weir_commits")
				}
				if got != want {
					t.Errorf("a server %s, sslmode=%s&%s: %s (%v), but for psql %s", c.server, mode, client, got, err, want)
				}
				seen[want] = true
			}
		}
	}
	if len(seen) != 3 {
		t.Errorf("psql has had only the outcomes %v", seen)
	}

	// A broken attempt at TLS is no reason to give up, although the plain one is refused.
	proxy := d.proxy(cutAt("\x04\xd2\x16\x2f")) // the code of an SSLRequest
	wantTransient(t, postgres.Append[item](proxy+"&sslmode=prefer&user=encrypted", "items").Recover(t.Context(), startAt(1, nil), nil))
	wantPermanent(t, postgres.Append[item](proxy+"&user=encrypted", "items").Recover(t.Context(), startAt(1, nil), nil), "pg_hba.conf")
}

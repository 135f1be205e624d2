// Package testcert makes the certificates of a cluster, for tests and benchmarks.
package testcert

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"net"
	"os"
	"path/filepath"
	"time"

	"github.com/weir/weir/internal/cluster/transport"
)

// Name is what the certificates are for, besides 127.0.0.1.
const Name = "weir"

// In returns the settings for mutual TLS with the files that [Write] puts into a folder.
func In(dir string) transport.Security {
	return transport.Security{CertFile: filepath.Join(dir, "tls.crt"), KeyFile: filepath.Join(dir, "tls.key"), CAFile: filepath.Join(dir, "ca.crt")}
}

// Write makes a certificate that is its own authority.
func Write(dir string) error {
	public, private, err := ed25519.GenerateKey(nil)
	if err != nil {
		return err
	}
	template := &x509.Certificate{
		DNSNames: []string{Name}, IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)},
		NotBefore: time.Now().Add(-time.Hour), NotAfter: time.Now().Add(24 * time.Hour),
		IsCA: true, BasicConstraintsValid: true, KeyUsage: x509.KeyUsageDigitalSignature | x509.KeyUsageCertSign,
	}
	template.Subject.CommonName = Name
	certDER, certErr := x509.CreateCertificate(rand.Reader, template, template, public, private)
	keyDER, keyErr := x509.MarshalPKCS8PrivateKey(private)
	write := func(path, kind string, der []byte) error {
		return os.WriteFile(path, pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: der}), 0o600)
	}
	s := In(dir)
	return errors.Join(certErr, keyErr, write(s.CertFile, "CERTIFICATE", certDER), write(s.CAFile, "CERTIFICATE", certDER), write(s.KeyFile, "PRIVATE KEY", keyDER))
}

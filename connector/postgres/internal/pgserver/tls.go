package pgserver

import (
	"bytes"
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
)

// This file gives sslmode the meaning that it has in libpq, where pgx departs from that.

// parseConfig takes a root certificate that does not exist for none, as libpq does.
func parseConfig(conn string) (*pgx.ConnConfig, error) {
	config, err := pgx.ParseConfig(conn)
	if !errors.Is(err, fs.ErrNotExist) {
		return config, err
	}
	// Of two values for a keyword, the later one counts.
	switch {
	case !strings.HasPrefix(conn, "postgres://") && !strings.HasPrefix(conn, "postgresql://"):
		return pgx.ParseConfig(conn + " sslrootcert=''")
	case strings.Contains(conn, "?"):
		return pgx.ParseConfig(conn + "&sslrootcert=")
	}
	return pgx.ParseConfig(conn + "?sslrootcert=")
}

var errNoRoot = errors.New("sslmode verify-ca and verify-full need a root certificate, and there is none; " +
	"name its file with sslrootcert, or trust the system's with sslmode=verify-full and sslrootcert=system")

// verifyAsLibpq replaces pgx's checks of the server's certificate. With a root certificate,
// libpq checks the chain in every mode. Without one it does not fall back on the system's,
// with which anyone could pass verify-ca.
func verifyAsLibpq(config *pgconn.Config) error {
	crlFile := cmp.Or(config.RuntimeParams["sslcrl"], os.Getenv("PGSSLCRL"))
	delete(config.RuntimeParams, "sslcrl") // pgx would send it to the server

	first := &pgconn.FallbackConfig{Host: config.Host, TLSConfig: config.TLSConfig}
	for _, attempt := range append([]*pgconn.FallbackConfig{first}, config.Fallbacks...) {
		c := attempt.TLSConfig
		if c == nil {
			continue
		}
		full := !c.InsecureSkipVerify
		if c.RootCAs == nil {
			if full || c.VerifyPeerCertificate != nil {
				return errNoRoot
			}
			continue
		}
		c.InsecureSkipVerify = true
		c.VerifyPeerCertificate = nil
		c.VerifyConnection = func(state tls.ConnectionState) error {
			err := verifyChain(state.PeerCertificates, c.RootCAs, crlFile)
			if err == nil && full {
				err = verifyHost(*state.PeerCertificates[0], attempt.Host)
			}
			if err != nil {
				return &tls.CertificateVerificationError{Err: err}
			}
			return nil
		}
	}
	return nil
}

func verifyChain(certs []*x509.Certificate, roots *x509.CertPool, crlFile string) error {
	opts := x509.VerifyOptions{Roots: roots, Intermediates: x509.NewCertPool()}
	for _, cert := range certs[1:] {
		opts.Intermediates.AddCert(cert)
	}
	if _, err := certs[0].Verify(opts); err != nil {
		return err
	}
	if home, err := os.UserHomeDir(); crlFile == "" && err == nil {
		crlFile = filepath.Join(home, ".postgresql", "root.crl")
	}
	lists, _ := os.ReadFile(crlFile) // libpq goes on without a list that it cannot read
	for block, rest := pem.Decode(lists); block != nil; block, rest = pem.Decode(rest) {
		list, err := x509.ParseRevocationList(block.Bytes)
		if err != nil {
			return err
		}
		for _, cert := range certs {
			names := func(e x509.RevocationListEntry) bool { return e.SerialNumber.Cmp(cert.SerialNumber) == 0 }
			if bytes.Equal(list.RawIssuer, cert.RawIssuer) && slices.ContainsFunc(list.RevokedCertificateEntries, names) {
				return errors.New("the certificate has been revoked")
			}
		}
	}
	return nil
}

// verifyHost also accepts the common name, if the certificate has no alternative name of the
// host's kind. Go has dropped that rule, but the server's manual makes such certificates.
func verifyHost(cert x509.Certificate, host string) error {
	isAddress := net.ParseIP(host) != nil
	switch {
	case isAddress && (slices.Contains(cert.DNSNames, host) || len(cert.IPAddresses) == 0 && cert.Subject.CommonName == host):
		return nil
	case !isAddress && len(cert.DNSNames) == 0:
		cert.DNSNames = []string{cert.Subject.CommonName}
	}
	return cert.VerifyHostname(host)
}

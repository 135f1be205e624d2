package transport

import (
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"os"
	"strings"

	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"

	"github.com/weir/weir/internal/control/serve"
)

// Security says how processes authenticate each other. With a certificate and no token, both ends
// of a connection must present a certificate. With a token, the client presents the token instead.
type Security struct {
	// The files are read for each connection, so they can be renewed.
	CertFile, KeyFile, CAFile string
	// Name, if set, is what every certificate must be for. Otherwise it is the host dialled.
	Name  string
	Token string
	// Plaintext allows addresses other than loopback ones without a certificate.
	Plaintext bool
}

// Validate reports settings that do not go together, and files that cannot be used.
func (s Security) Validate() error {
	switch {
	case (s.CertFile == "") != (s.KeyFile == ""):
		return errors.New("--cluster-cert and --cluster-key need each other")
	case s.CertFile == "" && (s.CAFile != "" || s.Name != ""):
		return errors.New("--cluster-ca and --cluster-name need --cluster-cert")
	case s.CertFile != "" && s.Plaintext:
		return errors.New("--cluster-plaintext and --cluster-cert exclude each other")
	case s.CertFile != "" && s.CAFile == "" && s.Token == "":
		return errors.New("--cluster-cert needs --cluster-ca, for mutual TLS, or --cluster-token")
	case strings.ContainsFunc(s.Token, func(r rune) bool { return r <= ' ' || r > '~' }):
		return errors.New("--cluster-token must be printable ASCII, without spaces or line ends")
	case s.CertFile == "":
		return nil
	}
	_, err := s.load()
	return err
}

// Admit returns why an address must not be listened on or dialled, or nil.
func (s Security) Admit(address string) error {
	if _, _, err := net.SplitHostPort(address); err != nil {
		return fmt.Errorf("%w; an address looks like 127.0.0.1:6120", err)
	}
	if s.CertFile == "" && !s.Plaintext && !serve.IsLoopback(address) {
		return fmt.Errorf("%q is not a loopback address, so it needs TLS (--cluster-cert), or --cluster-plaintext", address)
	}
	return nil
}

func (s Security) load() (*tls.Config, error) {
	cert, err := tls.LoadX509KeyPair(s.CertFile, s.KeyFile)
	if err != nil {
		return nil, fmt.Errorf("--cluster-cert and --cluster-key: %w", err)
	}
	config := &tls.Config{Certificates: []tls.Certificate{cert}, MinVersion: tls.VersionTLS13}
	if s.CAFile == "" {
		return config, nil // The system's authorities apply.
	}
	pem, err := os.ReadFile(s.CAFile)
	if err != nil {
		return nil, fmt.Errorf("--cluster-ca: %w", err)
	}
	config.RootCAs = x509.NewCertPool()
	if !config.RootCAs.AppendCertsFromPEM(pem) {
		return nil, fmt.Errorf("--cluster-ca: %s holds no PEM certificate", s.CAFile)
	}
	return config, nil
}

func (s Security) asClient(host string) (credentials.TransportCredentials, error) {
	if s.CertFile == "" {
		return insecure.NewCredentials(), nil
	}
	config, err := s.load()
	if err != nil {
		return nil, err
	}
	config.ServerName = cmp.Or(s.Name, host)
	return credentials.NewTLS(config), nil
}

func (s Security) asServer() credentials.TransportCredentials {
	if s.CertFile == "" {
		return insecure.NewCredentials()
	}
	return credentials.NewTLS(&tls.Config{GetConfigForClient: func(*tls.ClientHelloInfo) (*tls.Config, error) {
		config, err := s.load()
		if err != nil || s.Token != "" {
			return config, err
		}
		config.ClientAuth = tls.RequireAndVerifyClientCert
		config.ClientCAs = config.RootCAs
		if s.Name != "" { // The authority may sign for other services too.
			config.VerifyConnection = func(c tls.ConnectionState) error { return c.PeerCertificates[0].VerifyHostname(s.Name) }
		}
		return config, nil
	}})
}

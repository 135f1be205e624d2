package transport_test

import (
	"bytes"
	"context"
	"errors"
	"math/rand/v2"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/benbjohnson/clock"
	"go.uber.org/goleak"

	"github.com/weir/weir/internal/cluster/transport"
	"github.com/weir/weir/internal/testing/testcert"
	"github.com/weir/weir/internal/testing/testserver"
	"github.com/weir/weir/internal/testing/testutil"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

var must = testutil.NoError

func wantError(t *testing.T, name string, err error, want string) {
	t.Helper()
	if (err == nil) != (want == "") || err != nil && !strings.Contains(err.Error(), want) {
		t.Errorf("%s: got the error %v, want %q", name, err, want)
	}
}

func endpoint(s transport.Security) transport.Endpoint {
	return transport.Endpoint{Security: s, Build: "this", Timeout: time.Hour, Clock: clock.New()}
}

func certified(t *testing.T) transport.Security {
	dir := t.TempDir()
	must(t, testcert.Write(dir))
	return testcert.In(dir)
}

// echo returns the address of a server that sends messages up to limit back, and why each
// of its connections has ended.
func echo(t *testing.T, e transport.Endpoint, limit int) (string, <-chan error) {
	server, err := e.Listen("127.0.0.1:0")
	must(t, err)
	t.Cleanup(server.Close)
	ended := make(chan error, 16)
	server.Serve(func(c *transport.Conn) error {
		for {
			m, err := c.Receive(limit)
			if err != nil {
				ended <- err
				return err
			}
			c.Post(m)
		}
	})
	return server.Addr().String(), ended
}

func dial(t *testing.T, e transport.Endpoint, address string) (*transport.Conn, error) {
	c, done, err := e.Dial(context.Background(), address, "127.0.0.1")
	if err == nil {
		t.Cleanup(done)
	}
	return c, err
}

func call(t *testing.T, e transport.Endpoint, address string, m []byte) error {
	c, err := dial(t, e, address)
	if err == nil {
		c.Post(m)
		_, err = c.Receive(len(m))
	}
	return err
}

func TestMessagesOfAnySizeArriveInOrder(t *testing.T) {
	e := endpoint(certified(t))
	address, _ := echo(t, e, transport.MaxMessage)
	c, err := dial(t, e, address)
	must(t, err)
	var sent [][]byte
	for _, size := range []int{0, 1, 1<<20 - 1, 1 << 20, 1<<20 + 1, 0, 9 << 20, 7} {
		m := make([]byte, size)
		_, _ = rand.NewChaCha8([32]byte{byte(size)}).Read(m)
		sent = append(sent, m)
		c.Post(m)
	}
	for _, want := range sent {
		if got, err := c.Receive(transport.MaxMessage); err != nil || !bytes.Equal(got, want) {
			t.Fatalf("got %d bytes and the error %v, want %d bytes", len(got), err, len(want))
		}
	}
}

func TestMessagePastTheLimitEndsTheConnection(t *testing.T) {
	e := endpoint(transport.Security{})
	address, _ := echo(t, e, 1000)
	wantError(t, "at the limit", call(t, e, address, make([]byte, 1000)), "")
	wantError(t, "past it", call(t, e, address, make([]byte, 1001)), "longer than the limit of 1000 bytes")
	wantError(t, "far past it", call(t, e, address, make([]byte, 20<<20)), "longer than the limit of 1000 bytes")
}

func TestOnlyPeersThatAreAlikeConnect(t *testing.T) {
	ours, theirs, none := certified(t), certified(t), transport.Security{}
	with := func(s transport.Security, change func(*transport.Security)) transport.Security {
		change(&s)
		return s
	}
	token := func(s transport.Security, token string) transport.Security {
		return with(s, func(s *transport.Security) { s.Token = token })
	}
	named := func(s transport.Security, name string) transport.Security {
		return with(s, func(s *transport.Security) { s.Name = name })
	}
	stranger := with(theirs, func(s *transport.Security) { s.CAFile = ours.CAFile })
	for name, c := range map[string]struct {
		server, client transport.Security
		connects       bool
		refusal        string
	}{
		"plaintext on loopback":           {none, none, true, ""},
		"mutual TLS":                      {ours, ours, true, ""},
		"mutual TLS by name":              {named(ours, testcert.Name), named(ours, testcert.Name), true, ""},
		"a token over TLS":                {token(ours, "secret"), token(stranger, "secret"), true, ""},
		"a client of another authority":   {ours, stranger, false, ""},
		"a server of another authority":   {stranger, ours, false, ""},
		"a client with another name":      {named(ours, "other"), ours, false, ""},
		"a server with another name":      {ours, named(ours, "other"), false, ""},
		"a client without TLS":            {ours, none, false, ""},
		"a server without TLS":            {none, ours, false, ""},
		"a wrong token":                   {token(ours, "secret"), token(ours, "secreT"), false, "token is missing or wrong"},
		"a certificate in place of token": {token(ours, "secret"), ours, false, "token is missing or wrong"},
		"a token that nobody checks":      {none, token(none, "secret"), false, "token is missing or wrong"},
	} {
		address, ended := echo(t, endpoint(c.server), 10)
		err := call(t, endpoint(c.client), address, []byte("hello"))
		refusal, _ := errors.AsType[transport.Refusal](err)
		if (err == nil) != c.connects || !strings.Contains(string(refusal), c.refusal) || len(ended) > 0 {
			t.Errorf("%s: the error is %v, and the handler has run %d times", name, err, len(ended))
		}
	}

	e := endpoint(ours)
	address, _ := echo(t, e, 10)
	e.Build = "that"
	wantError(t, "another build", call(t, e, address, nil), "it runs another build, this, and this is that")
	e.Build, e.Timeout = "this", time.Minute
	wantError(t, "another timeout", call(t, e, address, nil), "its --heartbeat-timeout is 1h0m0s")
}

func TestRenewedCertificatesAreUsed(t *testing.T) {
	dir := t.TempDir()
	must(t, testcert.Write(dir))
	e := endpoint(testcert.In(dir))
	address, _ := echo(t, e, 10)
	must(t, call(t, e, address, nil))
	must(t, testcert.Write(dir)) // with another authority
	must(t, call(t, e, address, nil))
}

func TestPlaintextStaysOnLoopback(t *testing.T) {
	for address, want := range map[string]string{
		"127.0.0.1:1": "", "[::1]:1": "", "localhost:1": "", "127.0.0.1": "missing port",
		":1": "needs TLS", "0.0.0.0:1": "needs TLS", "192.0.2.1:1": "needs TLS", "localhost.example:1": "needs TLS",
	} {
		wantError(t, address, transport.Security{}.Admit(address), want)
		wantError(t, address+" with a token", transport.Security{Token: "secret"}.Admit(address), want)
		if want == "needs TLS" {
			must(t, errors.Join(transport.Security{Plaintext: true}.Admit(address), certified(t).Admit(address)))
		}
	}
}

func TestSettingsThatDoNotGoTogether(t *testing.T) {
	s := certified(t)
	empty := s.CAFile + ".empty"
	must(t, os.WriteFile(empty, nil, 0o600))
	for want, s := range map[string]transport.Security{
		"":                         s,
		"need each other":          {CertFile: s.CertFile},
		"need --cluster-cert":      {CAFile: s.CAFile},
		"exclude each other":       {CertFile: s.CertFile, KeyFile: s.KeyFile, CAFile: s.CAFile, Plaintext: true},
		"for mutual TLS, or":       {CertFile: s.CertFile, KeyFile: s.KeyFile},
		"without spaces or line":   {Token: "secret\n"},
		"holds no PEM certificate": {CertFile: s.CertFile, KeyFile: s.KeyFile, CAFile: empty},
		"--cluster-key: tls":       {CertFile: s.CertFile, KeyFile: certified(t).KeyFile, CAFile: s.CAFile},
	} {
		wantError(t, want, s.Validate(), want)
	}
}

func TestBothEndsNoticeSilence(t *testing.T) {
	e := endpoint(transport.Security{})
	e.Timeout = time.Second
	address, ended := echo(t, e, 10)
	network := testserver.StartProxy(t, address)
	c, err := dial(t, e, network.Address())
	must(t, err)
	c.Post(nil)
	_, err = c.Receive(10)
	must(t, err)

	network.Cut(true)
	_, err = c.Receive(10)
	wantError(t, "the client", err, "nothing has been heard from it for 1s")
	wantError(t, "the server", <-ended, "nothing has been heard from it for 1s")
	_, err = dial(t, e, network.Address())
	wantError(t, "a dial", err, "nothing has been heard from it for 1s")
}

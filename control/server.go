package control

import (
	"cmp"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"strings"
	"time"

	"github.com/benbjohnson/clock"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/base/safe"
	"github.com/weir/weir/internal/control/serve"
)

// loggerPatience is how long the server waits for its logger to take a message.
const loggerPatience = 10 * time.Second

// Options set up a [Server].
type Options struct {
	// Token is needed unless the address is a loopback one. See [Handler].
	Token string
	// TLS, if set, serves HTTPS.
	TLS *tls.Config
	// Logger defaults to [slog.Default].
	Logger *slog.Logger
}

// Validate returns the mistake for which [Listen] would refuse the address. It
// binds nothing.
func (o Options) Validate(address string) error {
	if _, _, err := net.SplitHostPort(address); err != nil {
		return fmt.Errorf("%w; an address looks like 127.0.0.1:8081", err)
	}
	if o.Token == "" && !serve.IsLoopback(address) {
		return fmt.Errorf("%q is not a loopback address, so it needs a token", address)
	}
	// No request could carry the newline that ends a file of secrets.
	if strings.ContainsFunc(o.Token, func(r rune) bool { return r <= ' ' || r > '~' }) {
		return errors.New("a token must be printable ASCII, without spaces or line ends")
	}
	return nil
}

// A Server serves the API and the page of one job on an address of its own.
type Server struct {
	listener net.Listener
	options  Options
}

// Listen takes an address, before the job starts, so that a mistake in it costs
// nothing. The server must be closed.
func Listen(address string, options Options) (*Server, error) {
	if err := options.Validate(address); err != nil {
		return nil, err
	}
	listener, err := net.Listen("tcp", address)
	if err != nil {
		return nil, err
	}
	if options.TLS != nil {
		listener = tls.NewListener(listener, options.TLS)
	}
	return &Server{listener, options}, nil
}

// Addr returns the address, with the port that was picked for port 0.
func (s *Server) Addr() net.Addr { return s.listener.Addr() }

// Serve answers requests until the job has ended, and the callers that waited for
// that have their answers. If a page is open, it stays for two more seconds.
func (s *Server) Serve(job *weir.Handle) error {
	pages := &pageWatcher{Handler: Handler(job, s.options.Token)}
	over, closed := make(chan struct{}), make(chan struct{})
	defer func() {
		close(closed)
		<-over
	}()
	go func() {
		defer close(over)
		pages.await(job.Done(), closed)
	}()
	logger := safe.Logger(cmp.Or(s.options.Logger, slog.Default()), clock.New(), loggerPatience)
	return serve.Until(over, s.listener, pages, logger)
}

// Close frees the address, if Serve has not.
func (s *Server) Close() error {
	if err := s.listener.Close(); !errors.Is(err, net.ErrClosed) {
		return err
	}
	return nil
}

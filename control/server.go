package control

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"time"

	"github.com/weir/weir"
)

// Options set up a [Server].
type Options struct {
	// Token is needed unless the address is a loopback one. See [Handler].
	Token string
	// TLS, if set, serves HTTPS.
	TLS *tls.Config
	// Logger defaults to [slog.Default].
	Logger *slog.Logger
}

// A Server serves the API of one job on an address of its own.
type Server struct {
	listener net.Listener
	options  Options
}

// Listen takes an address, before the job starts, so that a mistake in it costs
// nothing. The server must be closed.
func Listen(address string, options Options) (*Server, error) {
	if _, _, err := net.SplitHostPort(address); err != nil {
		return nil, fmt.Errorf("%w; an address looks like 127.0.0.1:8081", err)
	}
	if options.Token == "" && !isLoopback(address) {
		return nil, fmt.Errorf("%q is not a loopback address, so it needs a token", address)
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
// that have their answers.
func (s *Server) Serve(job *weir.Handle) error {
	server := &http.Server{
		Handler:           Handler(job, s.options.Token),
		ReadHeaderTimeout: 10 * time.Second,
		IdleTimeout:       time.Minute,
		MaxHeaderBytes:    16 << 10,
		ErrorLog:          slog.NewLogLogger(cmp.Or(s.options.Logger, slog.Default()).Handler(), slog.LevelWarn),
	}
	served := make(chan error, 1)
	go func() { served <- server.Serve(s.listener) }()
	select {
	case err := <-served:
		return errors.Join(err, server.Close())
	case <-job.Done():
	}
	ctx, cancel := context.WithTimeout(context.Background(), 2*time.Second)
	defer cancel()
	if server.Shutdown(ctx) != nil {
		_ = server.Close() // those left are not waiting for the job
	}
	<-served
	return nil
}

// Close frees the address, if Serve has not.
func (s *Server) Close() error {
	if err := s.listener.Close(); !errors.Is(err, net.ErrClosed) {
		return err
	}
	return nil
}

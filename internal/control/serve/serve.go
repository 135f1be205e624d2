// Package serve holds what the servers of a job and of a savepoint share: who is
// answered, in what form, and within what limits.
package serve

import (
	"context"
	"errors"
	"log/slog"
	"net"
	"net/http"
	"time"
)

// Until answers requests until done is closed, and those under way have their answers.
func Until(done <-chan struct{}, listener net.Listener, handler http.Handler, logger *slog.Logger) error {
	server := &http.Server{
		Handler:        handler,
		ReadTimeout:    10 * time.Second, // There is no write timeout, since an answer may wait for a savepoint.
		IdleTimeout:    time.Minute,
		MaxHeaderBytes: 16 << 10,
		ErrorLog:       slog.NewLogLogger(logger.Handler(), slog.LevelWarn),
	}
	served := make(chan error, 1)
	go func() { served <- server.Serve(listener) }()
	select {
	case err := <-served:
		return errors.Join(err, server.Close())
	case <-done:
	}
	ctx, cancel := context.WithTimeout(context.Background(), 2*time.Second)
	defer cancel()
	if server.Shutdown(ctx) != nil {
		_ = server.Close() // Any request that is still open is not waiting for the job's end.
	}
	<-served
	return nil
}

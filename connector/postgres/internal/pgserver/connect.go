// Package pgserver has what the sink and the change source share: how they connect to a server,
// and which of its errors may pass.
package pgserver

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"slices"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/weir/weir/restart"
)

const defaultConnectTimeout = 10 * time.Second

// Connector returns a function whose errors quote no part of conn. A slip in that can make
// the password pass for a host, a user or a database, so hiding just the password won't do.
// adjust has the last word on the settings.
func Connector(conn string, adjust ...func(*pgx.ConnConfig)) func(context.Context) (*pgx.Conn, error) {
	return func(ctx context.Context) (*pgx.Conn, error) {
		config, err := parseConfig(conn)
		if err != nil {
			return nil, restart.Permanent(errors.New("the connection string is malformed, or names a file that cannot be read; " +
				"its form is postgres://USER:PASSWORD@HOST:PORT/DATABASE, with special characters percent-encoded"))
		}
		if err := verifyAsLibpq(&config.Config); err != nil {
			return nil, restart.Permanent(err)
		}
		config.ConnectTimeout = cmp.Or(config.ConnectTimeout, defaultConnectTimeout)
		config.RuntimeParams["client_encoding"] = "UTF8"
		config.DefaultQueryExecMode = pgx.QueryExecModeExec // hardly a statement runs twice
		for _, f := range adjust {
			f(config)
		}
		c, err := pgx.ConnectConfig(ctx, config)
		if err != nil {
			return nil, fmt.Errorf("cannot connect: %w", anonymous(err))
		}
		return c, nil
	}
}

// Close closes a connection, and leaves nothing of it running.
func Close(ctx context.Context, conn *pgx.Conn) {
	conn.Close(ctx)
	// pgx closes a broken connection in the background, and waits for the server.
	conn.PgConn().Conn().Close()
	<-conn.PgConn().CleanupDone()
}

// anonymous returns why a connection failed, without saying where to or as whom.
func anonymous(err error) error {
	if e, ok := errors.AsType[*pgconn.PgError](err); ok {
		refusal := "a setting in the connection string, or the user's right to connect"
		switch {
		case Transient(e):
			return e
		case e.Code == wrongState:
			return errors.New("the database takes no connections at present")
		case Class(e) == "28":
			refusal = "the user or the password, or has no rule for them in pg_hba.conf"
		case Class(e) == "3D":
			refusal = "the database, which does not exist"
		}
		refused := fmt.Errorf("the server refuses %s (SQLSTATE %s)", refusal, e.Code)
		if e.Code == noAccessRule && interrupted(err) {
			return refused
		}
		return restart.Permanent(refused)
	}
	for {
		switch e := err.(type) { //nolint:errorlint // unwraps step by step
		case *net.DNSError:
			return errors.New("the host's name cannot be resolved")
		case *net.AddrError:
			return errors.New(e.Err)
		case *tls.CertificateVerificationError:
			return errors.New("the server's certificate has expired, is revoked or not trusted, or is for another host")
		case interface{ Unwrap() []error }:
			all := e.Unwrap()
			err = all[len(all)-1]
		default:
			cause := errors.Unwrap(err)
			if cause == nil {
				return err
			}
			err = cause
		}
	}
}

// interrupted reports whether any attempt to connect has failed in a way that may pass. With
// sslmode prefer, a server that insists on TLS refuses the plain attempt that follows it.
func interrupted(err error) bool {
	switch e := err.(type) { //nolint:errorlint // unwraps step by step
	case nil:
		return false
	case *pgconn.PgError:
		return Transient(e)
	case net.Error:
		return true
	case interface{ Unwrap() []error }:
		return slices.ContainsFunc(e.Unwrap(), interrupted)
	}
	return errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) || interrupted(errors.Unwrap(err))
}

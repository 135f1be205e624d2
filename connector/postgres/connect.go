package postgres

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

// A session is the connection of one call of the sink. A sink is never closed, so it keeps
// none in between.
type session struct {
	*target
	conn *pgx.Conn
}

// withSession rolls back what do has not committed.
func (t *target) withSession(ctx context.Context, do func(*session) error) error {
	conn, err := t.connect(ctx)
	if err != nil {
		return t.failure(err)
	}
	defer func() {
		conn.Close(ctx)
		// pgx closes a broken connection in the background, and waits for the server.
		conn.PgConn().Conn().Close()
		<-conn.PgConn().CleanupDone()
	}()
	return t.failure(do(&session{t, conn}))
}

// exec runs statements, or with arguments just one.
func (s *session) exec(ctx context.Context, sql string, args ...any) error {
	_, err := s.conn.Exec(ctx, sql, args...)
	return err
}

// connector returns a function whose errors quote no part of conn. A slip in that can make
// the password pass for a host, a user or a database, so hiding just the password won't do.
func connector(conn string) func(context.Context) (*pgx.Conn, error) {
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
		c, err := pgx.ConnectConfig(ctx, config)
		if err != nil {
			return nil, fmt.Errorf("cannot connect: %w", anonymous(err))
		}
		return c, nil
	}
}

// anonymous returns why a connection failed, without saying where to or as whom.
func anonymous(err error) error {
	if e, ok := errors.AsType[*pgconn.PgError](err); ok {
		refusal := "a setting in the connection string, or the user's right to connect"
		switch {
		case transient(e):
			return e
		case e.Code == wrongState:
			return errors.New("the database takes no connections at present")
		case class(e) == "28":
			refusal = "the user or the password, or has no rule for them in pg_hba.conf"
		case class(e) == "3D":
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
		return transient(e)
	case net.Error:
		return true
	case interface{ Unwrap() []error }:
		return slices.ContainsFunc(e.Unwrap(), interrupted)
	}
	return errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) || interrupted(errors.Unwrap(err))
}

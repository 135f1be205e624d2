package postgres

import (
	"context"

	"github.com/jackc/pgx/v5"

	"github.com/weir/weir/connector/postgres/internal/pgserver"
)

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
	defer pgserver.Close(ctx, conn)
	return t.failure(do(&session{t, conn}))
}

// exec runs statements, or with arguments just one.
func (s *session) exec(ctx context.Context, sql string, args ...any) error {
	_, err := s.conn.Exec(ctx, sql, args...)
	return err
}

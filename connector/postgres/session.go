package postgres

import (
	"context"
	"sync"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/weir/weir/connector/postgres/internal/pgserver"
)

// A session is one call of the sink, with the connection that it has to itself.
type session struct {
	*target
	conn *pgx.Conn
	// begun is set once the server has started a transaction.
	begun bool
	// filled says which stages have taken lines.
	filled map[string]bool
}

// withSession rolls back what do has not committed.
func (t *target) withSession(ctx context.Context, do func(*session) error) error {
	if kept := t.keeper.swap(nil); kept != nil {
		// A connection that was closed while it idled is no reason to restart the job.
		if stale, err := t.use(ctx, kept, do); !stale {
			return t.failure(err)
		}
	}
	conn, err := t.connect(ctx)
	if err == nil {
		_, err = t.use(ctx, conn, do)
	}
	return t.failure(err)
}

// use runs do, and then keeps or closes conn. stale says that conn broke before anything was written.
func (t *target) use(ctx context.Context, conn *pgx.Conn, do func(*session) error) (stale bool, err error) {
	s := &session{target: t, conn: conn, filled: map[string]bool{}}
	defer func() { disconnect(ctx, conn) }()
	if err := do(s); err != nil {
		return conn.IsClosed() && !s.begun && ctx.Err() == nil, err
	}
	conn = t.keeper.swap(conn)
	return false, nil
}

// exec runs statements, or with arguments just one.
func (s *session) exec(ctx context.Context, sql string, args ...any) error {
	_, err := s.conn.Exec(ctx, sql, args...)
	return err
}

// disconnect closes conn, which may be nil.
func disconnect(ctx context.Context, conn *pgx.Conn) {
	if conn != nil {
		pgserver.Close(ctx, conn)
	}
}

// A keeper has the connection of the last call ready for the next, for as long as a job runs.
type keeper struct {
	mu    sync.Mutex
	jobs  int
	spare *pgx.Conn
}

// keep implements [weir.ConnectionKeeper].
func (k *keeper) keep() (release func()) {
	k.mu.Lock()
	defer k.mu.Unlock()
	k.jobs++
	return func() {
		k.mu.Lock()
		k.jobs--
		k.mu.Unlock()
		ctx, cancel := context.WithTimeout(context.Background(), time.Second)
		defer cancel()
		disconnect(ctx, k.swap(nil))
	}
}

// swap offers a connection, which may be nil, and returns the one that is left over.
func (k *keeper) swap(conn *pgx.Conn) *pgx.Conn {
	k.mu.Lock()
	defer k.mu.Unlock()
	if k.jobs > 0 || conn == nil {
		k.spare, conn = conn, k.spare
	}
	return conn
}

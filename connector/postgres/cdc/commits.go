package cdc

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/jackc/pgx/v5"
)

// commits are the transactions that have been read, but that queries may not see yet. The server
// sends one as soon as its commit is in the WAL, and shows it a moment later, or once a synchronous
// standby has it. Until then the catalog lacks its DDL.
type commits struct {
	mu   sync.Mutex
	xids []uint32
}

func (c *commits) add(xids []uint32) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.xids = append(c.xids, xids...)
}

func (c *commits) take() []uint32 {
	c.mu.Lock()
	defer c.mu.Unlock()
	xids := c.xids
	c.xids = nil
	return xids
}

// awaitVisible returns once queries see all that have been added.
func (c *commits) awaitVisible(ctx context.Context, conn *pgx.Conn) error {
	xids := c.take()
	defer func() { c.add(xids) }() // After a failure, the next caller must wait for these too.
	for pause := time.Millisecond; len(xids) > 0; pause = min(2*pause, 100*time.Millisecond) {
		// A snapshot sees what is before next and not running. Its ids have an epoch above their 32 bits.
		var next int64
		var running []int64
		err := conn.QueryRow(ctx, `SELECT pg_snapshot_xmax(s)::text::int8, ARRAY (SELECT pg_snapshot_xip(s)::text::int8 & 4294967295)
			FROM pg_current_snapshot() s`).Scan(&next, &running)
		if err != nil {
			return fmt.Errorf("cannot see a commit that the server has sent: %w", err)
		}
		xids = slices.DeleteFunc(xids, func(xid uint32) bool {
			return int32(xid-uint32(next)) < 0 && !slices.Contains(running, int64(xid))
		})
		if len(xids) > 0 {
			time.Sleep(pause)
		}
	}
	return nil
}

package cdc

import (
	"context"

	"github.com/jackc/pgx/v5"
)

// AwaitCommit returns a function that waits for a transaction, as the source does for one that it has read.
func AwaitCommit(xid uint32) func(context.Context, *pgx.Conn) error {
	return (&commits{xids: []uint32{xid}}).awaitVisible
}

// ReleaseInPieces sets how many chunks of the first snapshot are released as one unit.
func (db *Database) ReleaseInPieces(chunks int64) { db.source.pieceChunks = chunks }

package cdc

// ReleaseInPieces sets how many chunks of the first snapshot are released as one unit.
func (db *Database) ReleaseInPieces(chunks int64) { db.source.pieceChunks = chunks }

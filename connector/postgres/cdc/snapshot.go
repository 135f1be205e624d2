package cdc

import (
	"bytes"
	"context"
	"crypto/rand"
	"fmt"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5"
)

// stageSnapshot reads all tables into the state of their operators, and moves the feed's position to
// where their changes begin. The reader has that position only with the first rows that are released.
func (f *feed) stageSnapshot(ctx context.Context, existing slot) (err error) {
	p, conn := f.position, f.session.replication
	f.monitor.logger.Info("taking a snapshot, once the transactions that are open have ended", "slot", p.Slot)
	f.tables, err = f.source.describe(ctx, conn, toCopy)
	if err != nil {
		return err
	}
	// Changes are decoded with the catalog of their time, so the publication must be older than they are.
	if err := publish(ctx, conn, p.Slot, f.tables); err != nil {
		return err
	}
	name, temporary := p.Slot, !f.monitor.durable
	switch {
	case existing.lost:
		if _, err := conn.Exec(ctx, "DROP_REPLICATION_SLOT "+name); err != nil {
			return err
		}
	case existing.exists:
		// Only a new slot yields a snapshot. The old one stays, as the last checkpoint may need it.
		name, temporary = "weir_snapshot_"+strings.ToLower(rand.Text()), true
	}
	p.LSN, err = f.beginSnapshot(ctx, name, temporary)
	if err != nil {
		return err
	}
	p.Catalog, err = f.holdTables(ctx)
	if err != nil {
		return err
	}
	// Staging overwrites what an earlier snapshot has left, so no checkpoint from here on can resume that.
	f.position.Catalog = catalogMark{}
	p.Chunks = make([]int64, len(f.tables))
	for i := range f.tables {
		p.Chunks[i], err = f.stageTable(ctx, i)
		if err != nil {
			return fmt.Errorf("table %s: %w", f.tables[i].qualified, err)
		}
	}
	if _, err := conn.Exec(ctx, "COMMIT"); err != nil {
		return err
	}
	if name != p.Slot {
		if _, err := conn.Exec(ctx, "DROP_REPLICATION_SLOT "+name); err != nil {
			return err
		}
	}
	p.Server = f.session.server
	p.Reload = f.source.reload
	p.Snapshots++
	p.Released = 0
	f.position = p
	return nil
}

// beginSnapshot creates a slot, and begins a transaction that sees all commits before the place that it returns.
func (f *feed) beginSnapshot(ctx context.Context, slot string, temporary bool) (lsn, error) {
	if _, err := f.session.replication.Exec(ctx, "BEGIN READ ONLY ISOLATION LEVEL REPEATABLE READ"); err != nil {
		return 0, err
	}
	if temporary {
		slot += " TEMPORARY"
	}
	created, err := f.session.command(ctx, "CREATE_REPLICATION_SLOT "+slot+" LOGICAL pgoutput USE_SNAPSHOT", 2)
	if hasCode(err, limitExceeded) {
		return 0, fmt.Errorf("drop a replication slot that is not needed, or raise max_replication_slots: %w", err)
	} else if err != nil {
		return 0, err
	}
	return parseLSN(created[1])
}

// holdTables keeps the tables as the snapshot has them. After a TRUNCATE or a rewrite, a table
// appears empty even to an older snapshot.
func (f *feed) holdTables(ctx context.Context) (catalogMark, error) {
	conn := f.session.replication
	for _, t := range f.tables {
		// Unlike LOCK TABLE, this takes its lock with rights on just some columns.
		if _, err := conn.Exec(ctx, "SELECT FROM ONLY "+t.qualified+" LIMIT 0"); err != nil {
			return catalogMark{}, err
		}
	}
	held, err := f.source.describe(ctx, conn, toCopy)
	if err != nil {
		return catalogMark{}, err
	}
	mark, published, err := markCatalog(ctx, conn, f.position.Slot, held)
	same := slices.EqualFunc(held, f.tables, func(a, b relation) bool { return a.mark.Layout == b.mark.Layout && !a.replaced })
	if err == nil && (!published || !same) {
		err = errAltered
	}
	return mark, err
}

// stageTable returns the number of chunks.
func (f *feed) stageTable(ctx context.Context, table int) (int64, error) {
	var columns []string
	for _, name := range f.source.tables[table].columns {
		columns = append(columns, pgx.Identifier{name}.Sanitize())
	}
	w := &stager{table: table, events: []event{{Table: table, Action: discard}}}
	w.hand = func() error {
		events := w.events
		w.events = nil
		return f.hand(ctx, events, false)
	}
	command := fmt.Sprintf("COPY %s (%s) TO STDOUT", f.tables[table].qualified, strings.Join(columns, ", "))
	if _, err := f.session.replication.PgConn().CopyTo(ctx, w, command); err != nil {
		return 0, err
	}
	w.endChunk()
	return w.chunks, w.hand()
}

// A stager cuts the output of COPY into chunks.
type stager struct {
	table  int
	hand   func() error
	events []event
	chunks int64
	// changes are those of the next chunk.
	changes   []byte
	unescaped []byte
}

// Write takes one row, since the server sends each in a message of its own.
func (w *stager) Write(line []byte) (int, error) {
	w.changes = append(w.changes, opInsert)
	for text := range bytes.SplitSeq(bytes.TrimSuffix(line, []byte{'\n'}), []byte{'\t'}) {
		w.changes = value{text: w.unescape(text)}.append(w.changes)
	}
	if len(w.changes) < eventBytes {
		return len(line), nil
	}
	large := len(w.changes) >= batchEvents*eventBytes
	w.endChunk()
	if len(w.events) < batchEvents && !large {
		return len(line), nil
	}
	return len(line), w.hand()
}

func (w *stager) endChunk() {
	if len(w.changes) > 0 {
		w.events = append(w.events, event{Table: w.table, Action: stage, Chunk: w.chunks, Changes: bytes.Clone(w.changes)})
		w.changes = w.changes[:0]
		w.chunks++
	}
}

// escapes has the bytes that COPY writes as a backslash and a letter.
var escapes = [256]byte{'b': '\b', 'f': '\f', 'n': '\n', 'r': '\r', 't': '\t', 'v': '\v', '\\': '\\'}

// unescape returns a value, which is valid until the next call, or nil for NULL.
func (w *stager) unescape(text []byte) []byte {
	if bytes.IndexByte(text, '\\') < 0 {
		return text
	} else if string(text) == `\N` {
		return nil
	}
	w.unescaped = w.unescaped[:0]
	for i := 0; i < len(text); i++ {
		c := text[i]
		if c == '\\' && i+1 < len(text) {
			i++
			c = escapes[text[i]]
		}
		w.unescaped = append(w.unescaped, c)
	}
	return w.unescaped
}

// releaseSnapshot has the staged chunks applied that have not been yet, in place of all older rows.
func (f *feed) releaseSnapshot(ctx context.Context, fresh bool) error {
	p := &f.position
	var events []event
	if fresh {
		for table := range f.tables {
			events = append(events, event{Table: table, Changes: []byte{opTruncate}})
		}
	}
	var before int64 // chunks of the tables before this one
	for table, chunks := range p.Chunks {
		for p.Released < before+chunks {
			events = append(events, event{Table: table, Action: release, Columns: f.tables[table].traits, Chunk: p.Released - before})
			p.Released++
			endsPiece := p.Snapshots == 1 && p.Released%f.source.pieceChunks == 0
			if len(events) < batchEvents && !endsPiece {
				continue
			}
			if err := f.hand(ctx, events, !endsPiece); err != nil {
				return err
			}
			events = nil
		}
		before += chunks
	}
	return f.hand(ctx, events, false)
}

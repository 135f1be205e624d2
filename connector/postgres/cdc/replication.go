package cdc

import (
	"bufio"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net"
	"sync"
	"time"

	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgproto3"

	"github.com/weir/weir/restart"
)

// This file follows the chapter "Streaming Replication Protocol" of the server's manual.

const (
	// statusPeriod is how often the server hears from the source. That answers its keepalives too,
	// which the source cannot read under back-pressure.
	statusPeriod = 250 * time.Millisecond
	readBuffer   = 256 << 10
)

// follow reads the changes after the feed's position, until it fails.
func (f *feed) follow(ctx context.Context) (err error) {
	defer func() {
		if errors.As(err, new(*pgconn.PgError)) && restart.IsPermanent(classify(err)) {
			err = fmt.Errorf("cannot read replication slot %s: %w; if that cannot be mended, %s", f.position.Slot, err, reloadAdvice)
		}
	}()
	// pgconn cannot write while it waits to read, so the socket is taken from it.
	pg := f.session.replication.PgConn()
	if err := pg.SyncConn(ctx); err != nil {
		return err
	}
	hijacked, err := pg.Hijack()
	if err != nil {
		return err
	}
	f.session.replication = nil
	conn := hijacked.Conn
	var background sync.WaitGroup
	defer background.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	background.Go(func() {
		<-ctx.Done()
		conn.Close()
	})

	in := &wire{Reader: bufio.NewReaderSize(conn, readBuffer)}
	if err := f.startReplication(ctx, conn, in); err != nil {
		return err
	}
	f.monitor.logger.Info("following changes", "slot", f.position.Slot, "from", f.position.LSN.String())
	snapshots := f.position.Snapshots
	background.Go(func() { f.reportStatus(ctx, conn, snapshots) })
	return f.receive(ctx, in)
}

func (f *feed) startReplication(ctx context.Context, conn net.Conn, in *wire) error {
	p := f.position
	command := fmt.Sprintf("START_REPLICATION SLOT %s LOGICAL %v (proto_version '1', publication_names '%[1]s')", p.Slot, p.LSN)
	if err := send(conn, &pgproto3.Query{String: command}); err != nil {
		return err
	}
	for started := false; !started; {
		kind, _, err := in.next()
		if err != nil {
			return err
		}
		started = kind == copyBothResponse
	}
	// Only now can nothing else move the slot.
	f.watch.following.Store(true)
	s, err := f.watch.lookUpSlot(ctx)
	if err != nil {
		return err
	}
	return s.checkHas(p.LSN)
}

// receive hands the changes over as they come.
func (f *feed) receive(ctx context.Context, in *wire) error {
	d := newDecoder(f.source.tables, f.tables, f.position.LSN)
	open := false
	for {
		kind, body, err := in.next()
		if err == nil && kind == copyData {
			err = d.decode(body)
		}
		if errors.Is(err, errColumns) {
			// The catalog may explain it, and offer a better way on.
			if cause := f.checkDecoded(ctx, d); cause != nil {
				return cause
			}
		}
		if err != nil {
			return err
		}
		// Small transactions share a batch. One that has been cut ends its unit, or else the units
		// might never leave room for a barrier.
		ends := !d.inTransaction && (open || in.Buffered() == 0 && d.read > f.position.LSN)
		if !ends && d.size < batchEvents*eventBytes {
			continue
		}
		if err := f.checkDecoded(ctx, d); err != nil {
			return err
		}
		open = d.inTransaction
		f.position.LSN = d.read
		f.position.Catalog = *f.watch.catalog.Load()
		if err := f.hand(ctx, d.take(), open); err != nil {
			return err
		}
	}
}

// checkDecoded tells the watch of the decoder's transactions, and checks the catalog if they may follow
// DDL. The next barrier would be too late: a change to a row with a rewritten key ends the job.
func (f *feed) checkDecoded(ctx context.Context, d *decoder) error {
	f.watch.commits.add(d.begun)
	d.begun = d.begun[:0]
	if !d.described {
		return nil
	}
	d.described = false
	return f.watch.checkCatalog(ctx)
}

// reportStatus confirms the slot up to the latest complete checkpoint, if that has the current snapshot.
func (f *feed) reportStatus(ctx context.Context, conn net.Conn, snapshots int) {
	ticker := time.NewTicker(statusPeriod)
	defer ticker.Stop()
	for {
		var confirmed lsn // The server ignores zero.
		if p := f.reader.checkpointed.Load(); p.Snapshots == snapshots {
			confirmed = p.LSN
		}
		status := []byte{standbyStatus}
		// These are what has been written, flushed and applied, and the time.
		for _, n := range []uint64{uint64(confirmed), uint64(confirmed), uint64(confirmed), uint64(time.Since(serverEpoch).Microseconds())} {
			status = binary.BigEndian.AppendUint64(status, n)
		}
		// This asks for a keepalive, which moves the position while only other tables change.
		status = append(status, 1)
		if send(conn, &pgproto3.CopyData{Data: status}) != nil {
			return // Reading fails too, and may learn why.
		}
		select {
		case <-ticker.C:
		case <-ctx.Done():
			return
		}
	}
}

var serverEpoch = time.Date(2000, 1, 1, 0, 0, 0, 0, time.UTC)

func send(conn net.Conn, message pgproto3.FrontendMessage) error {
	data, err := message.Encode(nil)
	if err == nil {
		_, err = conn.Write(data)
	}
	return err
}

// These are kinds of messages.
const (
	copyBothResponse = 'W'
	copyData         = 'd'
	copyDone         = 'c'
	commandComplete  = 'C'
	errorResponse    = 'E'
	standbyStatus    = 'r'
)

// A wire reads the server's messages.
type wire struct{ *bufio.Reader }

// next returns a message, whose body is valid until the next call, or the error that it stands for.
func (w *wire) next() (kind byte, body []byte, err error) {
	const headerSize = 5
	header, err := w.Peek(headerSize)
	if err != nil {
		return 0, nil, fmt.Errorf("the connection is lost: %w", err)
	}
	kind = header[0]
	size := 1 + int(binary.BigEndian.Uint32(header[1:]))
	var message []byte
	switch {
	case size < headerSize || size > maxMessage:
		return 0, nil, errMalformed
	case size > w.Size():
		message = make([]byte, size)
		_, err = io.ReadFull(w, message)
	default:
		message, err = w.Peek(size)
		_, _ = w.Discard(len(message)) // What has been peeked is there.
	}
	if err != nil {
		return 0, nil, fmt.Errorf("the connection is lost: %w", err)
	}
	body = message[headerSize:]
	switch kind {
	case errorResponse:
		var response pgproto3.ErrorResponse
		if err := response.Decode(body); err != nil {
			return 0, nil, err
		}
		return 0, nil, pgconn.ErrorResponseToPgError(&response)
	case copyDone, commandComplete:
		return 0, nil, errors.New("the server is shutting down")
	}
	return kind, body, nil
}

// maxMessage is more than the server can allocate for one.
const maxMessage = 1<<30 + 1<<10

package cdc

import (
	"context"
	"errors"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/weir/weir/connector/postgres/internal/pgserver"
)

// A feed is the part of a reader that talks to the server. [source] describes its steps.
type feed struct {
	source  *source
	monitor *monitor
	reader  *reader
	wake    func()

	session *session
	watch   *watch
	tables  []relation
	// position is that after all that has been read, which is ahead of the reader's.
	position position
}

// run ends only with an error.
func (f *feed) run(ctx context.Context) (err error) {
	f.session, err = f.source.openSession(ctx)
	if err != nil {
		return err
	}
	if !f.monitor.durable {
		defer f.unpublish(ctx)
	}
	defer f.session.close(ctx)
	existing, resumes, err := f.inspect(ctx)
	if err != nil {
		return err
	}

	group, ctx := errgroup.WithContext(ctx)
	f.watch = &watch{source: f.source, conn: f.session.sql, slot: f.position.Slot, retained: f.monitor.retained}
	f.monitor.watch.Store(f.watch)
	defer f.watch.end()
	group.Go(func() error { return f.watch.run(ctx) })
	group.Go(func() error {
		if !resumes {
			if err := f.stageSnapshot(ctx, existing); err != nil {
				return err
			}
		}
		f.watch.catalog.Store(new(f.position.Catalog))
		if err := f.releaseSnapshot(ctx, !resumes); err != nil {
			return err
		}
		return f.follow(ctx)
	})
	return group.Wait()
}

// inspect returns the slot, and whether the source can go on from its position without a snapshot.
func (f *feed) inspect(ctx context.Context) (_ slot, resumes bool, err error) {
	p, conn := &f.position, f.session.sql
	// Otherwise the tables are read again anyway. A temporary slot has gone with the last reader.
	continues := p.Reload == f.source.reload && f.monitor.durable
	if continues {
		if err := f.session.checkServer(*p); err != nil {
			return slot{}, false, err
		}
	}
	continues = continues && p.Snapshots > 0
	s, err := awaitSlot(ctx, conn, p.Slot)
	if err == nil && continues {
		err = s.checkHas(p.LSN)
	}
	if err == nil {
		err = s.checkFree()
	}
	if err != nil || !continues {
		return s, false, err
	}
	f.tables, err = f.source.describe(ctx, conn, toFollow)
	if err != nil {
		return s, false, err
	}
	p.Catalog, err = p.Catalog.advance(ctx, conn, p.Slot, f.tables)
	if errors.Is(err, errAltered) {
		return s, false, nil
	}
	return s, true, err
}

// hand passes events to the reader, and waits while that is far behind.
func (f *feed) hand(ctx context.Context, events []event, open bool) error {
	select {
	case f.reader.batches <- batch{events, open, f.position}:
		f.wake()
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// unpublishTimeout bounds the delay of a job's end by a server that is away.
const unpublishTimeout = 3 * time.Second

// unpublish drops the publication of a job that cannot be resumed. One that stays retains nothing.
func (f *feed) unpublish(ctx context.Context) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), unpublishTimeout)
	defer cancel()
	conn, err := f.source.connect(ctx)
	if err == nil {
		defer pgserver.Close(ctx, conn)
		_, err = conn.Exec(ctx, "DROP PUBLICATION IF EXISTS "+f.position.Slot)
	}
	if err != nil {
		f.monitor.logger.Warn("cannot drop the publication", "publication", f.position.Slot, "error", err)
	}
}

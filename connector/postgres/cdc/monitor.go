package cdc

import (
	"context"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/weir/weir"
)

// A monitor is the operator that follows the source, in its process. It lends the reader what only
// operators have: a metric, a logger, and a say before each barrier.
type monitor struct {
	ctx      context.Context
	logger   *slog.Logger
	retained weir.Gauge
	durable  bool
	watch    atomic.Pointer[watch]
	// unchecked says that changes have passed since the last barrier.
	unchecked bool
}

func (s *source) newMonitor(scope weir.Scope) *monitor {
	scope.RequireAlignment()
	m := &monitor{logger: scope.Logger(), retained: weir.NewGauge(scope, "retained_wal_bytes"), durable: scope.Durable()}
	// No split is opened before all tasks run.
	scope.OnOpen(func(ctx context.Context) error {
		m.ctx = ctx
		s.monitor.Store(m)
		return nil
	})
	scope.OnClose(func() error {
		s.monitor.CompareAndSwap(m, nil)
		return nil
	})
	return m
}

// Process implements [weir.Transformer].
func (m *monitor) Process(out *weir.Emitter[event], e event) error {
	m.unchecked = m.unchecked || e.Action == apply
	out.Emit(e)
	return nil
}

// BeforeBarrier implements [weir.BarrierListener]. It keeps changes out of a checkpoint if they follow
// DDL that has made the job's rows wrong.
func (m *monitor) BeforeBarrier(*weir.Emitter[event]) error {
	if !m.unchecked {
		return nil
	}
	m.unchecked = false
	return classify(m.watch.Load().checkCatalog(m.ctx))
}

const (
	watchPeriod = time.Second
	// watchTimeout is how long the server may take over a question before it counts as away.
	watchTimeout = 30 * time.Second
)

// A watch keeps an eye on the slot and the catalog, whatever the job and the feed are waiting for.
type watch struct {
	source   *source
	slot     string
	retained weir.Gauge
	// catalog is the latest mark that has been checked. It is nil until a snapshot has been staged.
	catalog atomic.Pointer[catalogMark]
	// following says that the feed has begun to use the slot.
	following atomic.Bool
	commits   commits

	mu   sync.Mutex
	conn *pgx.Conn // nil after the end
}

func (w *watch) run(ctx context.Context) error {
	ticker := time.NewTicker(watchPeriod)
	defer ticker.Stop()
	for {
		select {
		case <-ticker.C:
		case <-ctx.Done():
			return ctx.Err()
		}
		following := w.following.Load()
		s, err := w.lookUpSlot(ctx)
		if err != nil {
			return err
		}
		if following && s.holder == 0 {
			return fmt.Errorf("the server has ended the connection to replication slot %s", w.slot)
		}
		if err := w.checkCatalog(ctx); err != nil {
			return err
		}
	}
}

// ask runs queries, one caller at a time.
func (w *watch) ask(ctx context.Context, do func(context.Context) error) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.conn == nil {
		return fmt.Errorf("the reader of replication slot %s has ended", w.slot)
	}
	ctx, cancel := context.WithTimeout(ctx, watchTimeout)
	defer cancel()
	return do(ctx)
}

// end gives the connection back.
func (w *watch) end() {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.conn = nil
}

func (w *watch) lookUpSlot(ctx context.Context) (s slot, err error) {
	err = w.ask(ctx, func(ctx context.Context) (err error) {
		s, err = lookUpSlot(ctx, w.conn, w.slot)
		return err
	})
	if err == nil {
		w.retained.Set(float64(s.retained))
	}
	return s, err
}

func (w *watch) checkCatalog(ctx context.Context) error {
	return w.ask(ctx, func(ctx context.Context) error {
		old := w.catalog.Load()
		if old == nil {
			return nil
		}
		if err := w.commits.awaitVisible(ctx, w.conn); err != nil {
			return err
		}
		tables, err := w.source.describe(ctx, w.conn, toFollow)
		if err != nil {
			return err
		}
		now, err := old.advance(ctx, w.conn, w.slot, tables)
		w.catalog.Store(&now)
		return err
	})
}

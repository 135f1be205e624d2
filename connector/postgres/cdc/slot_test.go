package cdc_test

import (
	"fmt"
	"log/slog"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/weir/weir"
	"github.com/weir/weir/restart"
	"github.com/weir/weir/storage"
)

func TestSlotMovesOnlyWithCheckpointsAndAlsoWhileTheTablesAreQuiet(t *testing.T) {
	t.Parallel()
	d, v := newDB(t, items+"CREATE TABLE other (n int)"), newView[int64, item]()
	h := d.start(itemsInto(v))
	d.wantItems(v)
	d.exec("INSERT INTO other SELECT generate_series(1, 1000)")
	d.awaitConfirmed()
	d.ok(h.Stop())

	d.cfg.Checkpoints.Interval = time.Hour
	h = d.start(itemsInto(v))
	before := get[string](d, "SELECT pg_current_wal_insert_lsn()::text")
	d.exec("INSERT INTO items VALUES (3, 'c')")
	d.awaitStatusAfter("sent_lsn >= '" + get[string](d, "SELECT pg_current_wal_flush_lsn()::text") + "'")
	if get[bool](d, "SELECT confirmed_flush_lsn > '"+before+"' FROM "+d.slots()) {
		t.Error("the slot has been confirmed past the last checkpoint")
	}
	d.until(func() string { return missingRetained(h, 1) })
}

// awaitStatusAfter returns once the server has heard from the source, later than a condition on its sender came true.
func (d *db) awaitStatusAfter(condition string) {
	d.Helper()
	sender := " FROM pg_stat_replication WHERE pid = (SELECT active_pid FROM " + d.slots() + "))"
	d.await("(SELECT " + condition + sender)
	d.await("(SELECT reply_time > '" + get[string](d, "SELECT now()::text") + "'" + sender)
}

func missingRetained(h *weir.Handle, atLeast float64) string {
	for _, task := range h.Metrics().Tasks {
		for _, op := range task.Operators {
			for _, m := range op.Custom {
				if m.Name == "retained_wal_bytes" && m.Value >= atLeast {
					return ""
				}
			}
		}
	}
	return fmt.Sprintf("no metric has %v bytes of retained WAL", atLeast)
}

func TestServerHearsFromASourceUnderBackPressure(t *testing.T) {
	t.Parallel()
	d, v := newDB(t, items), newView[int64, item]()
	var sink sync.RWMutex
	v.onWrite = func() {
		sink.RLock()
		defer sink.RUnlock()
	}
	h := d.start(itemsInto(v))
	d.wantItems(v)
	func() {
		sink.Lock()
		defer sink.Unlock()
		d.exec("UPDATE items SET name = 'the sink waits with this'")
		d.until(func() string {
			// The queues take more, the faster the job has been.
			d.exec("DO $$ BEGIN FOR i IN 1..500 LOOP UPDATE items SET name = repeat('x', 20000) || i; END LOOP; END $$")
			return get[string](d, "SELECT CASE WHEN wait_event = 'WalSenderWriteData' THEN '' ELSE 'the server does not wait' END "+
				"FROM pg_stat_activity WHERE pid = (SELECT active_pid FROM "+d.slots()+")")
		})
		d.awaitStatusAfter("true")
		retained := get[float64](d, "SELECT (pg_current_wal_lsn() - restart_lsn)::float8 FROM "+d.slots())
		d.until(func() string { return missingRetained(h, retained/2) })
	}()
	d.exec("UPDATE items SET name = 'last'")
	d.wantItems(v)
}

func TestSavepointThatTheSlotHasPassedIsRefused(t *testing.T) {
	t.Parallel()
	d, v := newDB(t, items), newView[int64, item]()
	d.cfg.SavepointDir = t.TempDir()
	h := d.start(itemsInto(v))
	d.wantItems(v)
	old, err := h.Savepoint(t.Context())
	d.ok(err)
	d.exec("INSERT INTO items VALUES (3, 'c')")
	d.awaitConfirmed()
	last, err := h.StopWithSavepoint(t.Context())
	d.ok(err)

	d.cfg.Storage, d.cfg.Restore.Path = storage.Memory(), old
	d.wantEnd(d.start(itemsInto(v)), "has moved on", "resume the newest checkpoint")

	d.cfg.Storage, d.cfg.Restore.Path = storage.Memory(), last
	d.cfg.Checkpoints.Interval = time.Hour // So the slot stays where a second job could take it.
	h = d.start(itemsInto(v))
	d.await("(SELECT reply_time IS NOT NULL FROM pg_stat_replication WHERE pid = (SELECT active_pid FROM " + d.slots() + "))")
	d.cfg.Storage, d.cfg.Restart = storage.Memory(), restart.None{}
	err = d.start(itemsInto(newView[int64, item]())).Wait()
	if !restart.IsOutage(err) || !strings.Contains(err.Error(), "is in use") {
		t.Errorf("a second job on the slot has ended with %v", err)
	}
	if status := h.Status(); status.Err != nil {
		t.Errorf("the first job has been disturbed: %v", status.Err)
	}
}

type lockedLog struct {
	mu sync.Mutex
	strings.Builder
}

func (l *lockedLog) Write(p []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.Builder.Write(p)
}

func TestJobsHaveSlotsOfTheirOwnAndIdleOnesAreNamed(t *testing.T) {
	t.Parallel()
	d, first, second := newDB(t, items), newView[int64, item](), newView[int64, item]()
	h := d.start(itemsInto(first))
	d.wantItems(first)
	d.ok(h.Stop())
	d.await("(SELECT NOT active FROM " + d.slots() + ")")
	idle, firstCfg := d.slot(), d.cfg

	var log lockedLog
	d.cfg.Storage, d.cfg.Logger = storage.Memory(), slog.New(slog.NewTextHandler(&log, nil))
	d.exec("INSERT INTO items VALUES (3, 'c')")
	h = d.start(itemsInto(second))
	d.wantItems(second)
	d.cfg = firstCfg
	d.start(itemsInto(first))
	d.wantItems(first)
	d.ok(h.Stop())
	if !strings.Contains(log.String(), "pg_drop_replication_slot('"+idle+"')") || strings.Contains(log.String(), "secret") {
		t.Errorf("the log must name the idle slot, and not the password:\n%s", log.String())
	}
}

func TestJobWithoutACheckpointFolderLeavesNothingBehind(t *testing.T) {
	t.Parallel()
	d, v := newDB(t, items), newView[int64, item]()
	d.cfg.Storage = nil
	h := d.start(itemsInto(v))
	d.wantItems(v)
	d.exec("SELECT pg_terminate_backend(active_pid) FROM " + d.slots())
	d.exec("DELETE FROM items WHERE id = 1")
	d.wantItems(v)
	d.exec("INSERT INTO items VALUES (3, 'c')")
	d.wantItems(v)
	d.ok(h.Stop())
	d.await("NOT EXISTS (SELECT FROM " + d.slots() + ") AND NOT EXISTS (SELECT FROM pg_publication WHERE starts_with(pubname, 'weir_" + d.name + "'))")
}

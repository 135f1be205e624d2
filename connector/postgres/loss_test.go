package postgres_test

import (
	"log/slog"
	"regexp"
	"sync/atomic"
	"testing"
	"time"

	"github.com/weir/weir"
	"github.com/weir/weir/checkpoint"
	"github.com/weir/weir/connector/postgres"
	"github.com/weir/weir/execution"
	"github.com/weir/weir/internal/testing/testserver"
)

// A feeder is a job that writes the numbers that a test pushes, and takes checkpoints only when asked.
type feeder struct {
	*db
	name, sink, table string
	formerly          []string
	cfg               weir.Config

	inbox  *weir.Inbox[item]
	handle *weir.Handle
	read   atomic.Int64
}

func (d *db) feeder() *feeder {
	return &feeder{db: d, name: `it's a \job`, sink: "out", table: "items", cfg: weir.Config{
		Parallelism:   2,
		CheckpointDir: d.TempDir(),
		SavepointDir:  d.TempDir(),
		Checkpoints:   checkpoint.Config{Interval: time.Hour},
		Logger:        slog.New(slog.DiscardHandler),
	}}
}

// from returns another job, which is restored from a path into a folder of its own.
func (f *feeder) from(path string) *feeder {
	restored := f.feeder()
	restored.cfg.Restore.Path = path
	return restored
}

func (f *feeder) tryStart() error {
	job := weir.NewJob(f.name, f.cfg)
	f.inbox = weir.NewInbox[item](job, "in")
	counted := weir.Map(f.inbox.Stream(), func(row item) item {
		f.read.Add(1)
		return row
	})
	weir.To(counted, f.sink, postgres.Append[item](f.url, f.table)).Formerly(f.formerly...)
	handle, err := job.Start(f.Context())
	if err != nil {
		return err
	}
	f.handle = handle
	f.Cleanup(func() { <-handle.Done() })
	for handle.Status().State != execution.Running {
		select {
		case <-handle.Done():
			return handle.Wait()
		case <-time.After(time.Millisecond):
		}
	}
	return nil
}

func (f *feeder) start() *feeder {
	f.Helper()
	f.ok(f.tryStart())
	return f
}

// tryCommit takes a checkpoint with one row, and returns why the job has ended if that fails.
func (f *feeder) tryCommit(id int) error {
	f.Helper()
	before := f.read.Load()
	_, err := f.inbox.Push(f.Context(), item{ID: id})
	f.ok(err)
	testserver.Eventually(f, "the row to be read", func() bool { return f.read.Load() > before })
	if _, err := f.handle.Checkpoint(f.Context()); err != nil {
		return f.handle.Wait()
	}
	return nil
}

func (f *feeder) commit(ids ...int) *feeder {
	f.Helper()
	for _, id := range ids {
		f.ok(f.tryCommit(id))
	}
	return f
}

func (f *feeder) stop() (savepoint string) {
	f.Helper()
	savepoint, err := f.handle.StopWithSavepoint(f.Context())
	f.ok(err)
	f.ok(f.handle.Wait())
	return savepoint
}

func (f *feeder) end() error {
	f.inbox.Close()
	return f.handle.Wait()
}

func (d *db) wantIDs(ids string) {
	d.Helper()
	d.want("SELECT string_agg(id::text, '-' ORDER BY id) FROM items", "("+ids+")")
}

// backup returns a function that takes the tables back to where they are now.
func (d *db) backup() (restore func()) {
	d.exec("CREATE TABLE old_items AS TABLE items; CREATE TABLE old_commits AS TABLE weir_commits")
	return func() {
		d.exec("TRUNCATE items, weir_commits; INSERT INTO items TABLE old_items; INSERT INTO weir_commits TABLE old_commits")
	}
}

// follow runs the statement that an error offers after some words.
func (d *db) follow(err error, words string) {
	d.Helper()
	offer := regexp.MustCompile(words + ", run: (.*;)").FindStringSubmatch(err.Error())
	if offer == nil {
		d.Fatalf("no statement follows %q in: %v", words, err)
	}
	d.exec(offer[1])
}

const wentBack = "gone back to a backup or a lagging replica"

func TestFailoverUnderARunningJob(t *testing.T) {
	t.Parallel()
	own := testserver.StartPostgres(t)
	d := newDBOn(t, own, items)
	f := d.feeder().start().commit(1)
	failOver := own.Backup(t)
	f.commit(2)
	kept := f.handle.Status().Checkpoints.Latest.ID
	failOver()
	d.connect()
	wantPermanent(t, f.tryCommit(3), wentBack, "after checkpoint 1-1 and up to "+kept.String(), "--rewind")
	wantPermanent(t, f.tryStart(), wentBack)
	d.wantIDs("1")

	// The checkpoint before the last still has the rows.
	f.cfg.Restore.Path, f.cfg.Restore.Rewind = f.cfg.CheckpointDir+"/checkpoints/00000001-00000002", true
	d.ok(f.start().commit(3).end())
	d.wantIDs("1-2-3")
}

func TestLossIsNoticedAtTheEnd(t *testing.T) {
	t.Parallel()
	for damage, want := range map[string]string{
		"":                         wentBack,
		"DELETE FROM weir_commits": "is missing",
		"DROP TABLE weir_commits":  "is missing",
	} {
		d := newDB(t, items)
		f := d.feeder().start().commit(1)
		restore := d.backup()
		f.commit(2)
		restore()
		d.exec(damage)
		wantPermanent(t, f.end(), want)
		wantPermanent(t, f.tryStart(), want)
	}
}

func TestLossBetweenRuns(t *testing.T) {
	t.Parallel()
	for name, next := range map[string]func(f *feeder, savepoint string) *feeder{
		"resumed":  func(f *feeder, _ string) *feeder { return f },
		"restored": (*feeder).from,
		"rescaled and renamed": func(f *feeder, _ string) *feeder {
			f.name, f.sink, f.formerly, f.cfg.Parallelism = "other", "renamed", []string{"out"}, 3
			return f
		},
		"after an idle run": func(f *feeder, _ string) *feeder { return f },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			d := newDB(t, items)
			f := d.feeder().start().commit(1)
			restore := d.backup()
			savepoint := f.commit(2, 3).stop()
			if name == "after an idle run" {
				f.start().stop()
			}
			restore()
			f = next(f, savepoint)
			wantPermanent(t, f.tryStart(), wentBack)
			err := f.tryStart() // a supervisor that starts it again must not get past
			wantPermanent(t, err, wentBack, "after checkpoint 1-1 and up to 1-3")
			d.follow(err, "to go on without them")
			d.ok(f.start().commit(4).end())
			d.wantIDs("1-4")
		})
	}
}

// after marks transactions as following the commit of others.
func after(earlier, later txns) txns {
	last := earlier[len(earlier)-1]
	for i := range later {
		later[i].Previous = weir.CommitID{Job: last.Value.Job, Sink: last.Value.Sink, Lineage: last.ID.Lineage, Checkpoint: last.ID.Checkpoint}
	}
	return later
}

func TestLostCommitThatTheCheckpointHoldsIsRepaired(t *testing.T) {
	t.Parallel()
	d := newDB(t, items)
	sink := begin(d, postgres.Append[item](d.url, "items"))
	first := prepare(d, sink, 1, 1, item{ID: 1})
	d.ok(sink.Commit(t.Context(), first))
	restore := d.backup()
	held := after(first, prepare(d, sink, 1, 2, item{ID: 2}))
	d.ok(sink.Commit(t.Context(), held))
	restore()
	d.ok(sink.Recover(t.Context(), startAt(2, held), held))
	d.wantIDs("1-2")
}

func TestMissingMarker(t *testing.T) {
	t.Parallel()
	for words, committed := range map[string]bool{"if it has them": true, "if the table lacks them": false} {
		d := newDB(t, items)
		sink := begin(d, postgres.Append[item](d.url, "items"))
		first := prepare(d, sink, 1, 1, item{ID: 1})
		d.ok(sink.Commit(t.Context(), first))
		held := after(first, prepare(d, sink, 1, 2, item{ID: 2}, item{ID: 3}))
		if committed {
			d.ok(sink.Commit(t.Context(), held))
		}
		d.exec("DELETE FROM weir_commits")
		wantPermanent(t, sink.Commit(t.Context(), held), "is missing")
		wantPermanent(t, sink.Recover(t.Context(), startAt(2, first), first), "is missing")
		err := sink.Recover(t.Context(), startAt(3, held), held)
		wantPermanent(t, err, `missing from "weir_commits"`, "checkpoint 1-2 holds the last 2 rows")
		d.follow(err, words)
		d.ok(sink.Recover(t.Context(), startAt(4, held), held))
		d.wantIDs("1-2-3")
	}
}

func TestSavepointMovesToANewDatabase(t *testing.T) {
	t.Parallel()
	f := newDB(t, items).feeder().start().commit(1)
	savepoint := f.stop()

	empty := newDB(t, items)
	moved := empty.feeder().from(savepoint).start()
	moved.stop()
	empty.ok(moved.start().commit(2).end())
	empty.wantIDs("2")

	filled := newDB(t, items+"INSERT INTO items VALUES (1)")
	moved = filled.feeder().from(savepoint)
	err := moved.tryStart()
	wantPermanent(t, err, "is missing")
	filled.follow(err, "as it is")
	filled.ok(moved.start().commit(2).end())
	filled.wantIDs("1-2")

	// A job that merely resumes has not asked for a new place.
	f.db = newDB(t, items)
	wantPermanent(t, f.tryStart(), "is missing")
}

package postgres_test

import (
	"context"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/weir/weir"
	"github.com/weir/weir/checkpoint"
	"github.com/weir/weir/connector/postgres"
	"github.com/weir/weir/execution"
	"github.com/weir/weir/restart"
	"github.com/weir/weir/storage"
)

// commitText is the statement on the wire, which "READ COMMITTED" is not.
const commitText = "COMMIT\x00"

func TestLostCommitIsToldFromLostReply(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		trap    trap
		applied string
	}{
		"commit": {cutAt(commitText), "SELECT WHERE NOT EXISTS (SELECT FROM items)"},
		"reply":  {loseReplyTo(commitText), "SELECT FROM items"},
	} {
		t.Run(name, func(t *testing.T) {
			d := newDB(t, items)
			held := prepare(d, begin(d, postgres.Append[item](d.url, "items")), 1, 1, item{1, "a"})
			sink := postgres.Append[item](d.proxy(c.trap, cutAt("FOR UPDATE")), "items")
			wantTransient(t, sink.Commit(t.Context(), held))
			d.await(c.applied)
			// Failing to read the marker must not pass for there being none.
			wantTransient(t, sink.Recover(t.Context(), startAt(2, held), held))
			for epoch := range uint64(3) {
				d.ok(sink.Recover(t.Context(), startAt(3+epoch, held), held))
				d.want("SELECT * FROM items", "(1,a)")
			}
		})
	}
}

func TestJobSettlesALostReply(t *testing.T) {
	t.Parallel()
	d := newDB(t, items)
	sink := postgres.Append[item](d.proxy(notice("payload", func() {}), loseReplyTo(commitText), cutAt("FOR UPDATE")), "items")
	cfg := weir.Config{Restart: restart.FixedDelay{Attempts: 1}, Storage: storage.Memory()}
	wantPermanent(t, run(t, cfg, sink, item{1, "payload"}), "gave up after 1 restarts", "its marker")
	d.ok(run(t, cfg, sink, item{1, "payload"}))
	d.want("SELECT * FROM items", "(1,payload)")
}

func TestFrozenInstance(t *testing.T) {
	t.Parallel()
	for name, text := range map[string]string{"before its transaction": "BEGIN", "in a COPY": "stale", "before COMMIT": commitText} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			d := newDB(t, "CREATE TABLE items (id int PRIMARY KEY, name text)")
			sink := begin(d, postgres.Upsert[item](d.url, "items", "id"))
			held := prepare(d, sink, 1, 1, item{1, "stale"}, item{2, "stale"})

			asleep, wake := context.WithCancel(t.Context())
			frozen, result := make(chan struct{}), make(chan error, 1)
			stale := postgres.Upsert[item](d.proxy(freezeAt(asleep, text, frozen)), "items", "id")
			go func() { result <- stale.Commit(t.Context(), held) }()
			<-frozen

			d.ok(sink.Recover(t.Context(), startAt(2, held), held))
			d.ok(sink.Commit(t.Context(), prepare(d, sink, 2, 1, item{1, "new"})))
			wake()
			if err := <-result; text == "BEGIN" {
				d.ok(err)
			} else {
				wantTransient(t, err)
			}
			d.want("SELECT * FROM items ORDER BY id", "(1,new)", "(2,stale)")
		})
	}
}

func TestStaleInstanceSparesItsSuccessor(t *testing.T) {
	t.Parallel()
	d := newDB(t, items)
	sink := begin(d, postgres.Append[item](d.url, "items"))
	old := prepare(d, sink, 9, 1, item{1, "a"})
	d.ok(sink.Recover(t.Context(), startAt(10, old), old))

	// The successor holds the marker until the stale instance has tried to evict, and again.
	asleep, wake := context.WithCancel(t.Context())
	frozen, result := make(chan struct{}), make(chan error, 1)
	successor := postgres.Append[item](d.proxy(freezeAt(asleep, commitText, frozen)), "items")
	newer := prepare(d, sink, 10, 1, item{2, "b"})
	go func() { result <- successor.Commit(t.Context(), newer) }()
	<-frozen
	url := d.proxy(notice("pg_terminate_backend", func() {}), notice("BEGIN", wake))
	d.ok(postgres.Append[item](url, "items").Commit(t.Context(), old))
	d.ok(<-result)
	d.want("SELECT * FROM items ORDER BY id", "(1,a)", "(2,b)")
}

func TestEvictionSparesANamesakeWithOtherMarkers(t *testing.T) {
	t.Parallel()
	asleep, wake := context.WithCancel(t.Context())
	freeze := func(d *db) ([]weir.Txn[postgres.Txn], <-chan error) {
		held := prepare(d, begin(d, postgres.Append[item](d.url, "items")), 1, 1, item{1, "payload"})
		frozen, result := make(chan struct{}), make(chan error, 1)
		sink := postgres.Append[item](d.proxy(freezeAt(asleep, "payload", frozen)), "items")
		go func() { result <- sink.Commit(t.Context(), held) }()
		<-frozen
		return held, result
	}
	d, other := newDB(t, items), newDB(t, items)
	_, namesake := freeze(other)
	held, stale := freeze(d)
	d.ok(postgres.Append[item](d.url, "items").Recover(t.Context(), startAt(2, held), held))
	wake()
	wantTransient(t, <-stale)
	other.ok(<-namesake)
	other.want("SELECT * FROM items", "(1,payload)")
}

func TestCancelledCommit(t *testing.T) {
	t.Parallel()
	d := newDB(t, items)
	held := prepare(d, begin(d, postgres.Append[item](d.url, "items")), 1, 1, item{1, "payload"})
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	frozen, result := make(chan struct{}), make(chan error, 1)
	url := d.proxy(freezeAt(t.Context(), "payload", frozen))
	go func() { result <- postgres.Append[item](url, "items").Commit(ctx, held) }()
	select {
	case <-frozen:
		cancel()
	case err := <-result:
		t.Fatalf("the commit ended before its rows were sent: %v", err)
	}
	wantTransient(t, <-result)
	d.want("SELECT count(*) FROM items", "(0)")
}

func TestRepeatsAreRefused(t *testing.T) {
	t.Parallel()
	d := newDB(t, items)
	sink := begin(d, postgres.Append[item](d.url, "items"))
	saved, later := prepare(d, sink, 1, 6, item{1, "a"}), prepare(d, sink, 7, 1, item{2, "b"})
	d.ok(sink.Commit(t.Context(), slices.Concat(saved, later)))
	wantPermanent(t, sink.Recover(t.Context(), startAt(8, saved), saved), "checkpoint 7-1", "older 1-6", "old copy")

	branch := startAt(2, saved)
	branch.Lineage, branch.Ancestors = "b", []string{"a"}
	for range 2 {
		wantPermanent(t, sink.Recover(t.Context(), branch, saved), "--rewind")
	}
	branch.Rewound = true
	d.ok(sink.Recover(t.Context(), branch, saved))
	again := prepare(d, sink, 2, 1, item{2, "b"})
	again[0].ID.Lineage = "b"
	d.ok(sink.Commit(t.Context(), again))

	// What "a" went on to commit is no concern of a branch of "b".
	twig := startAt(3, again)
	twig.Lineage, twig.Ancestors = "c", []string{"b", "a"}
	d.ok(sink.Recover(t.Context(), twig, again))
	d.want("SELECT * FROM items ORDER BY id", "(1,a)", "(2,b)", "(2,b)")
}

func TestRenamedSinkRepeatsNothing(t *testing.T) {
	t.Parallel()
	d := newDB(t, items)
	sink := begin(d, postgres.Append[item](d.url, "items"))
	held := prepare(d, sink, 1, 1, item{1, "a"})
	d.ok(sink.Commit(t.Context(), held))
	start := startAt(2, held)
	start.Sink = "renamed"
	d.ok(sink.Recover(t.Context(), start, held))
	d.want("SELECT * FROM items", "(1,a)")
}

func TestSubtaskDoesNotCommitForAll(t *testing.T) {
	t.Parallel()
	d := newDB(t, items)
	sink := begin(d, postgres.Append[item](d.url, "items"))
	held := slices.Concat(prepare(d, sink, 1, 1, item{1, "a"}), prepare(d, sink, 1, 1, item{2, "b"}))
	held[1].ID.Subtask = 1
	wantTransient(t, sink.RecoverSubtasks(t.Context(), startAt(2, held), []int{0}, held[:1]))
	d.ok(sink.Recover(t.Context(), startAt(3, held), held))
	d.want("SELECT * FROM items ORDER BY id", "(1,a)", "(2,b)")
}

func TestTroubleOfTheServerRejectsNoRow(t *testing.T) {
	t.Parallel()
	d := newDB(t, items+`CREATE FUNCTION fail() RETURNS trigger LANGUAGE plpgsql AS $$BEGIN RAISE USING ERRCODE = NEW.name; END$$;
		CREATE TRIGGER fail BEFORE INSERT ON items FOR EACH ROW EXECUTE FUNCTION fail()`)
	sink := begin(d, postgres.Append[item](d.url, "items").RejectTable("rejects"))
	for _, name := range []string{"deadlock_detected", "serialization_failure", "disk_full", "read_only_sql_transaction", "query_canceled"} {
		wantTransient(t, sink.Commit(t.Context(), prepare(d, sink, 1, 1, item{1, name})))
	}
	for _, name := range []string{"insufficient_privilege", "object_not_in_prerequisite_state"} {
		wantPermanent(t, sink.Commit(t.Context(), prepare(d, sink, 1, 1, item{1, name})))
	}
	d.want("SELECT count(*) FROM rejects", "(0)")
}

// This test has the server to itself, since it is not parallel.
func TestServerGoesAwayAndComesBack(t *testing.T) {
	d := newDB(t, items)
	job := weir.NewJob("job", weir.Config{
		Parallelism: 2,
		Checkpoints: checkpoint.Config{Interval: 10 * time.Millisecond},
		Restart:     restart.FixedDelay{Attempts: 1 << 20, Delay: 20 * time.Millisecond},
		Logger:      slog.New(slog.DiscardHandler),
	})
	inbox := weir.NewInbox[item](job, "in")
	// The sink must see to it that the server does not forget a commit.
	weir.To(inbox.Stream(), "out", postgres.Append[item](d.url+"&synchronous_commit=off", "items"))
	h, err := job.Start(t.Context())
	d.ok(err)
	push := func(from int) {
		for id := from; id < from+100; id++ {
			_, err := inbox.Push(t.Context(), item{id, fmt.Sprint(id)})
			d.ok(err)
		}
	}
	push(0)
	d.await("SELECT FROM items")
	push(100)
	server.Crash(t)
	push(200)
	for !slices.ContainsFunc(h.Status().Failures, func(f execution.Failure) bool { return strings.Contains(f.Err.Error(), "cannot connect") }) {
		select {
		case <-h.Done():
			t.Fatal(h.Wait())
		case <-time.After(time.Millisecond):
		}
	}
	server.Start(t)
	inbox.Close()
	d.ok(h.Wait())
	d.connect()
	d.want("SELECT count(*), count(DISTINCT id) FROM items", "(300,300)")
}

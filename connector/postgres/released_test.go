package postgres_test

import (
	"log/slog"
	"os"
	"testing"
	"time"

	"github.com/weir/weir"
	"github.com/weir/weir/connector/postgres"
)

// testdata/released has the checkpoints and the tables of a job of the first release, which
// had stopped because PostgreSQL 14 refused a duration in its second commit. Never regenerate it.
func TestMarkersAndTransactionsOfTheFirstRelease(t *testing.T) {
	t.Parallel()
	type lap struct {
		ID     int
		Name   string
		Took   time.Duration
		Splits []time.Duration
	}
	tables, err := os.ReadFile("testdata/released/database.sql")
	if err != nil {
		t.Fatal(err)
	}
	setUp := func() (d *db, resume func(sink string) error) {
		d = newDB(t, string(tables))
		cfg := weir.Config{CheckpointDir: t.TempDir(), Logger: slog.New(slog.DiscardHandler)}
		d.ok(os.CopyFS(cfg.CheckpointDir, os.DirFS("testdata/released/state")))
		return d, func(sink string) error {
			job := weir.NewJob("job", cfg)
			inbox := weir.NewInbox[lap](job, "in")
			outlet := weir.To(inbox.Stream(), sink, postgres.Append[lap](d.url, "items"))
			if sink != "out" {
				outlet.Formerly("out")
			}
			inbox.Close()
			return job.Run(t.Context())
		}
	}

	for _, sink := range []string{"out", "renamed"} {
		d, resume := setUp()
		restore := d.backup()
		for range 2 {
			d.ok(resume(sink))
			d.want("SELECT * FROM items WHERE id > 1", `(2,"3600000000 us",01:00:00,"{-01:00:00,00:00:01}")`)
		}
		restore()
		wantPermanent(t, resume(sink), wentBack)
	}

	d, resume := setUp()
	d.exec("UPDATE weir_commits SET seq = 2") // the commit has been made, but its reply was lost
	d.ok(resume("out"))
	d.wantIDs("1")

	d, resume = setUp()
	d.exec("DELETE FROM weir_commits")
	wantPermanent(t, resume("out"), "is missing")
}

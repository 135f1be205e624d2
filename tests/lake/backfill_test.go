package lake

import (
	"context"
	"errors"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"

	"github.com/weir/weir"
	"github.com/weir/weir/checkpoint"
	"github.com/weir/weir/connector/archive"
	"github.com/weir/weir/connector/kafka"
	"github.com/weir/weir/internal/testing/testserver"
	"github.com/weir/weir/internal/testing/testutil"
	"github.com/weir/weir/storage"
	"github.com/weir/weir/weirtest"
)

type entry = archive.Entry[order]

func (o *topic) archived() archive.Topic[order] {
	return archive.JSON[order](kafka.Brokers(o.address), "orders").DatedBy(func(o order) time.Time { return o.Placed })
}

func quickJob(name string) *weir.Job { return quickJobIn(name, storage.Memory(), "") }

func quickJobIn(name string, state storage.Storage, savepoints string) *weir.Job {
	return weir.NewJob(name, weir.Config{
		Storage: state, SavepointDir: savepoints, Parallelism: 2, Logger: slog.New(slog.DiscardHandler),
		Checkpoints: checkpoint.Config{Interval: 20 * time.Millisecond},
	})
}

// archive returns a folder with all that the topic has now, in files of about a hundred orders.
func (o *topic) archive() string {
	dir, job := o.t.TempDir(), quickJob("archive")
	weir.To(weir.From(job, "orders", o.archived().Live().End(kafka.Latest())), "archive", archive.NewSink[order](dir).RollSize(2500))
	must(o.t, job.Run(o.t.Context()))
	return dir
}

// forget has the broker delete a partition's records before an offset.
func (o *topic) forget(partition int32, offset int) {
	var offsets kadm.Offsets
	offsets.AddOffset("orders", partition, int64(offset), -1)
	deleted, err := kadm.NewClient(o.client).DeleteRecords(o.t.Context(), offsets)
	must(o.t, errors.Join(err, deleted.Error()))
}

// A sighting is an entry, and how far the watermark was behind it.
type sighting struct {
	Entry  entry
	Behind time.Duration
}

type sighter struct{}

func (sighter) Process(c *weir.Context[string, sighting], e entry) error {
	c.Emit(sighting{e, e.Time.Sub(c.Watermark())})
	return nil
}

func (o *topic) backfill(dir string, n int) ([]sighting, error) {
	return o.backfillOf(o.archived(), dir, n)
}

// backfillOf runs until it has seen n entries, or has failed. It sets aside those of the future.
func (o *topic) backfillOf(source archive.Topic[order], dir string, n int) ([]sighting, error) {
	job := quickJob("backfill")
	orders := weir.From(job, "orders", source.Backfill(dir)).EventTime(entry.EventTime, 10*time.Second)
	weirtest.NewOutput[entry]("future").Collect(orders.SetAsideFuture(time.Hour))
	out := weirtest.NewOutput[sighting]("out")
	// The limit keeps the queues from deciding how far the watermark is behind.
	byShop := weir.KeyBy(orders.RateLimit(5000), func(e entry) string { return e.Value.Shop })
	out.Collect(weir.Process(byShop, "sight", func(*weir.Setup[string, sighting]) sighter { return sighter{} }))
	err := o.runUntil(job, func() bool { return len(out.Committed()) >= n })
	return out.Committed(), err
}

// runUntil runs a job until it has done enough, or has failed.
func (o *topic) runUntil(job *weir.Job, enough func() bool) error {
	ctx, stop := context.WithCancel(o.t.Context())
	var err error
	var running sync.WaitGroup
	running.Go(func() {
		err = job.Run(ctx)
		stop()
	})
	testserver.Eventually(o.t, "the entries", func() bool { return ctx.Err() != nil || enough() })
	stop()
	running.Wait()
	if errors.Is(err, context.Canceled) {
		return nil
	}
	return err
}

func TestBackfillCrossesTheSeamWithOffsetsAndTime(t *testing.T) {
	t.Parallel()
	o := newTopic(t, 1)
	// The archive ends ten minutes earlier in one partition than in the others.
	archived := []int{3000, 2400, 3000}
	for p, n := range archived {
		o.feed(p, n)
	}
	dir := o.archive()
	for p, n := range archived {
		o.forget(int32(p), n)
	}
	o.feedUntil(o.fastest().Add(time.Minute))
	seen, err := o.backfill(dir, o.count())
	must(t, err)

	var got [partitions][]order
	slices.SortFunc(seen, func(a, b sighting) int { return int(a.Entry.Offset - b.Entry.Offset) })
	near := 0
	for _, s := range seen {
		got[s.Entry.Partition] = append(got[s.Entry.Partition], s.Entry.Value)
		if s.Behind <= 0 {
			t.Fatalf("%+v is late", s)
		}
		if s.Behind < 25*time.Minute {
			near++
		}
	}
	testutil.Equal(t, got, o.sent)
	// Without the files' statistics there would be no watermark before the last row group.
	if near < len(seen)/2 {
		t.Errorf("the watermark was near only %d of %d entries", near, len(seen))
	}
}

func TestPartitionWithoutAnArchiveHoldsTimeBack(t *testing.T) {
	t.Parallel()
	o := newTopic(t, 2)
	o.feed(0, 300)
	o.feed(2, 300)
	dir := o.archive()
	o.feedUnevenly(20)
	seen, err := o.backfill(dir, o.count())
	must(t, err)
	testutil.Equal(t, len(seen), o.count())
	if i := slices.IndexFunc(seen, func(s sighting) bool { return s.Behind <= 0 }); i >= 0 {
		t.Errorf("%+v is late", seen[i])
	}
}

func TestArchivedRecordOfTheFutureMakesNoOtherLate(t *testing.T) {
	t.Parallel()
	o := newTopic(t, 5)
	for p, clock := range o.clocks {
		o.feed(p, 50)
		o.clocks[p] = time.Now().AddDate(50, 0, 0)
		o.feed(p, 1)
		o.clocks[p] = clock.Add(50 * time.Second)
	}
	dir := o.archive()
	o.feedUnevenly(50)
	seen, err := o.backfill(dir, o.count()-partitions)
	must(t, err)
	if i := slices.IndexFunc(seen, func(s sighting) bool { return s.Behind <= 0 }); i >= 0 {
		t.Errorf("%+v is late", seen[i])
	}
}

func TestBackfillRefusesWhatDoesNotJoinUp(t *testing.T) {
	t.Parallel()
	o := newTopic(t, 3)
	o.feedUntil(midnight.Add(-9 * time.Minute))
	dir := o.archive()
	o.feedUntil(midnight)

	_, err := newTopic(t, 4).backfill(dir, 1)
	testutil.ErrorContains(t, err, "offset 60", "created anew")

	o.forget(1, 61)
	if seen, err := o.backfill(dir, o.count()); !errors.Is(err, kafka.ErrLost) || len(seen) > 0 {
		t.Errorf("with a gap between archive and topic, the job ends with %v after %d entries", err, len(seen))
	}
	seen, err := o.backfillOf(o.archived().SkipLost(), dir, o.count()-1)
	must(t, err)
	testutil.Equal(t, len(seen), o.count()-1)

	part := testutil.Must(filepath.Glob(filepath.Join(dir, "partition=2", "part-*")))[0]
	must(t, os.WriteFile(filepath.Join(dir, "partition=2", "copy.parquet"), testutil.Must(os.ReadFile(part)), 0o666))
	_, err = o.backfill(dir, 1)
	testutil.ErrorContains(t, err, "copy.parquet", "both cover offset 0 of partition 2")
}

func TestBackfillRefusesAnArchiveThatLacksAFile(t *testing.T) {
	t.Parallel()
	o := newTopic(t, 6)
	// The markers leave gaps between the files, in which nothing is lost.
	dir, state := t.TempDir(), storage.Memory()
	for range 3 {
		o.feedInTransaction(0, 5)
		o.archiveOneFile(dir, state, 5)
	}
	seen, err := o.backfill(dir, o.count())
	must(t, err)
	testutil.Equal(t, len(seen), o.count())

	files := testutil.Must(filepath.Glob(filepath.Join(dir, "partition=0", "part-*")))
	testutil.Equal(t, len(files), 3)
	for i, lacking := range []string{"from offset 5 to 10", "from offset 0 to 10"} {
		must(t, os.Remove(files[1-i]))
		_, err = o.backfill(dir, 1)
		testutil.ErrorContains(t, err, kafka.ErrLost.Error(), lacking, "SkipLost")
	}
	seen, err = o.backfillOf(o.archived().SkipLost(), dir, 5)
	must(t, err)
	testutil.Equal(t, len(seen), 5)
}

func TestBackfillRefusesTheGapBeforeAFreshStart(t *testing.T) {
	t.Parallel()
	o := newTopic(t, 8)
	dir, later := t.TempDir(), t.TempDir()
	o.feed(0, 5)
	o.archiveOneFile(dir, storage.Memory(), 5)
	o.feed(0, 5)
	o.forget(0, 8)
	// A fresh start needs a folder of its own.
	o.archiveOneFile(later, storage.Memory(), 2)
	part := testutil.Must(filepath.Glob(filepath.Join(later, "partition=0", "part-*")))[0]
	must(t, os.Rename(part, filepath.Join(dir, "partition=0", filepath.Base(part))))
	_, err := o.backfill(dir, 1)
	testutil.ErrorContains(t, err, kafka.ErrLost.Error(), "from offset 5 to 7")
}

// archiveOneFile resumes the job that keeps an archive, and has it publish the next n orders. Only the
// savepoint ends their file, since a checkpoint may fall between any two of them.
func (o *topic) archiveOneFile(dir string, state storage.Storage, n int64) {
	job := quickJobIn("archive", state, o.t.TempDir())
	var read atomic.Int64
	orders := weir.Filter(weir.From(job, "orders", o.archived().Live()), func(entry) bool {
		read.Add(1)
		return true
	})
	weir.To(orders, "archive", archive.NewSink[order](dir).RollAge(time.Hour))
	running := testutil.Must(job.Start(o.t.Context()))
	testserver.Eventually(o.t, "the orders", func() bool {
		select {
		case <-running.Done():
			o.t.Fatalf("the job ended after %d orders: %v", read.Load(), running.Wait())
		default:
		}
		return read.Load() == n
	})
	_, err := running.StopWithSavepoint(o.t.Context())
	must(o.t, err)
	must(o.t, running.Wait())
}

func TestDeletedCommitMarkerIsNoLoss(t *testing.T) {
	t.Parallel()
	o := newTopic(t, 7)
	o.feedInTransaction(0, 5)
	dir := o.archive()
	o.forget(0, 6)
	o.feedInTransaction(0, 1)
	seen, err := o.backfill(dir, o.count())
	must(t, err)
	testutil.Equal(t, len(seen), o.count())

	o.forget(0, 7)
	_, err = o.backfill(dir, o.count())
	testutil.ErrorContains(t, err, kafka.ErrLost.Error())
}

package chaos

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"os"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/weir/weir"
	"github.com/weir/weir/checkpoint"
	"github.com/weir/weir/execution"
	"github.com/weir/weir/internal/base/threshold"
	"github.com/weir/weir/internal/checkpoint/store"
	"github.com/weir/weir/internal/task/fault"
	"github.com/weir/weir/internal/task/message"
	"github.com/weir/weir/internal/testing/chaos"
	"github.com/weir/weir/internal/testing/testcluster"
	"github.com/weir/weir/internal/testing/testserver"
	"github.com/weir/weir/restart"
	"github.com/weir/weir/statebackend/pebble"
	"github.com/weir/weir/storage"
)

// TestRandomJobsInACluster has real connections, so it runs in real time. A seed gives the
// job and the faults, but not their exact moments.
func TestRandomJobsInACluster(t *testing.T) {
	var struck, rescaled atomic.Int64
	results := forEachSeed(t, scaled(60), func(t *testing.T, seed uint64) result {
		c := newClusterRig(t, seed)
		c.run()
		struck.Add(int64(len(c.struck)))
		rescaled.Add(int64(len(c.widths) - 1))
		return c.result
	})
	var total result
	for _, r := range results {
		total.checkpoints += r.checkpoints
		total.withInFlight += r.withInFlight
		total.regional += r.regional
	}
	n := len(results)
	t.Logf("%d seeds: %d faults, %d other parallelisms, %d checkpoints (%d with records in flight), %d regional failovers",
		n, struck.Load(), rescaled.Load(), total.checkpoints, total.withInFlight, total.regional)
	if !t.Failed() && n >= scaled(60) && struck.Load() < int64(n) {
		t.Error("the seeds have exercised too little")
	}
}

// A clusterRig is also the injector of its workers.
type clusterRig struct {
	*rig
	fault.None
	t       *testing.T
	random  *rand.Rand
	cluster *testcluster.Cluster
	job     *weir.Handle
	workers []*testcluster.Worker
	present []*testcluster.Worker
	struck  []string
	widths  map[int]bool

	batch  int
	limits *threshold.Set
	// A task that has taken the last of the steps left waits for the next fault.
	stepsLeft atomic.Int64
	due       chan chan error
	// finding has the first failure that no fault explains, after which the job might restart for long.
	finding chan error
}

func newClusterRig(t *testing.T, seed uint64) *clusterRig {
	c := &clusterRig{rig: &rig{topology: randomTopology(seed)}, t: t, random: rand.New(rand.NewPCG(seed, 3)), due: make(chan chan error, 1), widths: map[int]bool{}}
	c.finding = make(chan error, 1)
	c.batch = 1 + c.random.IntN(8)
	c.limits = chaos.Plan(seed, chaos.Engine).Thresholds
	objects := storage.Memory()
	for _, s := range c.sinks {
		c.ledgers = append(c.ledgers, &ledger{buffers: s.buffers, disturb: noFault, txns: map[weir.TxnID]*txn{}, durable: func() (checkpoint.ID, error) {
			ids, err := store.New(objects, checkpoint.Config{}, "").Checkpoints(context.Background())
			return append(ids, checkpoint.ID{})[0], err
		}})
	}
	cfg := weir.Config{
		Storage: objects, Schedule: c.schedule, ScratchDir: t.TempDir(), DisableChaining: c.random.IntN(4) == 0, Parallelism: c.random.IntN(5),
		Restart: restart.FixedDelay{Attempts: 1000, Delay: time.Millisecond}, Listeners: []execution.Listener{c.watch}, Codecs: soundCodecs,
	}
	if !c.staged {
		cfg.Checkpoints = checkpoint.Config{Interval: 3 * time.Millisecond, Alignment: []checkpoint.Alignment{checkpoint.Aligned, checkpoint.Unaligned}[c.random.IntN(2)]}
	}
	if c.atLeastOnce {
		cfg.Checkpoints.Alignment = checkpoint.AtLeastOnce
	}
	if c.random.IntN(5) == 0 {
		cfg.Backend, cfg.StateMemory = pebble.New(), 4<<10
	}
	if os.Getenv("WEIR_CHAOS_LOG") != "" {
		cfg.Logger = slog.New(slog.NewTextHandler(t.Output(), nil))
	}
	probe := weir.NewJob("probe", cfg)
	c.build(probe)
	if _, err := probe.Plan(); err != nil {
		cfg.Parallelism, cfg.DisableChaining = 0, false
	}
	c.cluster = &testcluster.Cluster{TB: t, Config: cfg, Build: c.build, Settle: 2 * time.Millisecond}
	return c
}

func (c *clusterRig) Batch() int { return c.batch }

func (c *clusterRig) Thresholds() *threshold.Set { return c.limits }

func (c *clusterRig) Task(ctx context.Context, _ message.TaskID, step fault.Step) error {
	if step == fault.Close || c.stepsLeft.Add(-1) != 0 {
		return nil
	}
	verdict := make(chan error, 1)
	c.due <- verdict
	select {
	case err := <-verdict:
		return err
	case <-ctx.Done():
		return nil
	}
}

// watch takes the breaks that the rig causes for explained.
func (c *clusterRig) watch(s execution.Status) {
	if restart.IsOutage(s.Err) || errors.Is(s.Err, execution.ErrNoSlots) {
		s.Err = nil
	}
	explained := c.unexplained == nil
	c.rig.watch(s)
	if explained && c.unexplained != nil {
		c.finding <- c.unexplained
	}
	if s.State == execution.Running {
		c.widths[len(s.Attempts)] = true
	}
}

func (c *clusterRig) startWorker() {
	w := c.cluster.Work(fault.With(c.t.Context(), c), 1+c.random.IntN(2))
	c.workers = append(c.workers, w)
	c.present = append(c.present, w)
}

// dismiss returns a worker that is no longer to be counted on.
func (c *clusterRig) dismiss() *testcluster.Worker {
	i := c.random.IntN(len(c.present))
	w := c.present[i]
	c.present = slices.Delete(c.present, i, i+1)
	if len(c.present) == 0 || c.random.IntN(2) == 0 {
		c.startWorker()
	}
	return w
}

// strike returns what the task that waits is to fail with. That has gone on by the time of later.
func (c *clusterRig) strike() (later func(), verdict error) {
	anyWorker := c.present[c.random.IntN(len(c.present))]
	kinds := []struct {
		name string
		do   func()
	}{
		{"a task fails", func() { verdict = chaos.ErrInjected }},
		{"a worker joins", c.startWorker},
		{"a worker leaves", func() { c.dismiss().Leave() }},
		{"a worker is killed", func() { c.dismiss().Kill() }},
		{"a worker's connection breaks", anyWorker.Control.Reset},
		{"links break", anyWorker.Records.Reset},
		{"the leader is replaced", func() { later = c.replaceLeader }},
	}
	kind := kinds[c.random.IntN(len(kinds))]
	c.struck = append(c.struck, kind.name)
	kind.do()
	return later, verdict
}

func (c *clusterRig) replaceLeader() {
	_ = c.job.Stop() // an earlier fault may keep it from a last checkpoint
	c.Statuses = append(c.Statuses, c.job.Status())
	if c.job.Status().State != execution.Finished {
		c.job = c.cluster.Lead(nil)
	}
}

func (c *clusterRig) run() {
	c.stepsLeft.Store(1 + c.random.Int64N(100))
	c.job = c.cluster.Lead(nil)
	for range 2 + c.random.IntN(2) {
		c.startWorker()
	}
	err := chaos.Within(testserver.Patience, func() error {
		if err := c.attend(); err != nil {
			return err
		}
		return c.verify()
	})
	if err != nil {
		c.t.Fatalf("%v\n\n%v\nsettings: %+v\nfaults: %q", err, c.topology, c.cluster.Config, c.struck)
	}
}

func (c *clusterRig) attend() error {
	const faults = 6
	defer c.stepsLeft.Store(0)
	for look := time.Tick(300 * time.Millisecond); ; {
		select {
		case waiting := <-c.due:
			later, verdict := c.strike()
			waiting <- verdict
			if later != nil {
				later()
			}
			if len(c.struck) < faults {
				c.stepsLeft.Store(1 + c.random.Int64N(200))
			}
		case <-look:
			if errors.Is(c.job.Status().Err, execution.ErrNoSlots) && len(c.present) < 8 {
				c.startWorker()
			}
		case err := <-c.finding:
			return err
		case <-c.job.Done():
			return nil
		}
	}
}

// verify first runs the finished job once more, which discards what lost workers have
// prepared since the last start.
func (c *clusterRig) verify() error {
	if err := c.job.Wait(); err != nil {
		return err
	}
	c.Statuses = append(c.Statuses, c.job.Status())
	for _, w := range c.workers {
		w.Leave()
		if err := w.Wait(); err != nil {
			return err
		}
	}
	if err := c.cluster.Lead(nil).Wait(); err != nil {
		return err
	}
	if left, err := os.ReadDir(c.cluster.Config.ScratchDir); err != nil || len(left) > 0 {
		return errors.Join(err, fmt.Errorf("scratch files are left: %v", left))
	}
	folder := store.New(c.cluster.Config.Storage, checkpoint.Config{}, "")
	ids, err := folder.Checkpoints(c.t.Context())
	if err == nil {
		c.Last, err = folder.Read(c.t.Context(), ids[0])
	}
	if err != nil {
		return err
	}
	return c.check()
}

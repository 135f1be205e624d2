// Package testcluster runs a coordinator and workers inside a test, each with a job of its
// own, and with real connections between them.
package testcluster

import (
	"cmp"
	"context"
	"log/slog"
	"sync"
	"testing"
	"time"

	"github.com/weir/weir"
	"github.com/weir/weir/execution"
	"github.com/weir/weir/internal/cluster/remote"
	"github.com/weir/weir/internal/testing/testserver"
)

// A Cluster is what all its processes have alike.
type Cluster struct {
	TB     testing.TB
	Config weir.Config
	Build  func(*weir.Job)
	// Settle is as in [remote.CoordinatorConfig]. Timeout defaults to more than any test takes.
	Settle, Timeout time.Duration

	gate *testserver.Proxy // leads to the newest coordinator
}

func (c *Cluster) job() (*weir.Job, remote.Config) {
	if c.gate == nil {
		c.gate = testserver.StartProxy(c.TB, "")
	}
	cfg := c.Config
	cfg.Logger = cmp.Or(cfg.Logger, slog.New(slog.DiscardHandler))
	job := weir.NewJob("test", cfg)
	c.Build(job)
	return job, remote.Config{Bind: "127.0.0.1:0", Timeout: cmp.Or(c.Timeout, time.Hour)}
}

func (c *Cluster) must(err error) {
	c.TB.Helper()
	if err != nil {
		c.TB.Fatal(err)
	}
}

// Coordinate starts a coordinator, which lets go of its workers when its job ends. elect
// may be nil.
func (c *Cluster) Coordinate(elect func(context.Context) (context.Context, bool)) *weir.Handle {
	c.TB.Helper()
	job, cfg := c.job()
	pool, err := remote.Coordinate(job, remote.CoordinatorConfig{Config: cfg, Settle: c.Settle, Elect: elect})
	c.must(err)
	h, err := job.Start(c.TB.Context())
	c.must(err)
	c.gate.Aim(pool.Addr().String())
	var closing sync.WaitGroup
	closing.Go(func() {
		<-h.Done()
		pool.Close(h.Status().State == execution.Finished)
	})
	c.TB.Cleanup(closing.Wait)
	return h
}

// A Worker is one that runs.
type Worker struct {
	*remote.Agent
	// Control is its way to the coordinator, and Records that of other workers to it.
	Control, Records *testserver.Proxy
	// Leave is what SIGTERM does.
	Leave func()
	// Wait returns what its run has.
	Wait func() error
}

// Work starts a worker, which leaves when ctx ends.
func (c *Cluster) Work(ctx context.Context, slots int) *Worker {
	c.TB.Helper()
	job, cfg := c.job()
	w := &Worker{Control: testserver.StartProxy(c.TB, c.gate.Address()), Records: testserver.StartProxy(c.TB, "")}
	var err error
	w.Agent, err = remote.NewAgent(job, remote.WorkerConfig{Config: cfg, Advertise: w.Records.Address(), Coordinators: []string{w.Control.Address()}, Slots: slots})
	c.must(err)
	w.Records.Aim(w.Addr().String())
	ctx, w.Leave = context.WithCancel(ctx)
	ended := make(chan error, 1)
	go func() { ended <- w.Run(ctx) }()
	w.Wait = sync.OnceValue(func() error { return <-ended })
	c.TB.Cleanup(func() {
		w.Leave()
		w.Control.Cut(false)
		_ = w.Wait() // a test that cares has asked
	})
	return w
}

// Kill ends a worker without a word to anyone.
func (w *Worker) Kill() {
	for _, p := range []*testserver.Proxy{w.Control, w.Records} {
		p.Aim("")
		p.Reset()
	}
}

// Package testcluster runs a leader and workers inside a test, each with a job of its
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

// A Cluster holds the settings that all its processes share.
type Cluster struct {
	TB     testing.TB
	Config weir.Config
	Build  func(*weir.Job)
	// Settle is as in [remote.LeaderConfig]. Timeout defaults to more than any test takes.
	Settle, Timeout time.Duration

	gate *testserver.Proxy // gate forwards to the newest leader.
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

// Lead starts a leader, which lets go of its workers when its job ends. elect
// may be nil.
func (c *Cluster) Lead(elect func(context.Context) (context.Context, bool)) *weir.Handle {
	c.TB.Helper()
	job, cfg := c.job()
	pool, err := remote.Lead(job, remote.LeaderConfig{Config: cfg, Settle: c.Settle, Elect: elect})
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

// A Worker is a running worker.
type Worker struct {
	*remote.Agent
	// Control carries its connection to the leader, and Records those from other workers.
	Control, Records *testserver.Proxy
	// Leave asks the worker to end, as SIGTERM does.
	Leave func()
	// Wait waits for the worker to end, and returns its error.
	Wait func() error
}

// Work starts a worker, which leaves when ctx ends.
func (c *Cluster) Work(ctx context.Context, slots int) *Worker {
	c.TB.Helper()
	job, cfg := c.job()
	w := &Worker{Control: testserver.StartProxy(c.TB, c.gate.Address()), Records: testserver.StartProxy(c.TB, "")}
	var err error
	w.Agent, err = remote.NewAgent(job, remote.WorkerConfig{Config: cfg, Advertise: w.Records.Address(), Leaders: []string{w.Control.Address()}, Slots: slots})
	c.must(err)
	w.Records.Aim(w.Addr().String())
	ctx, w.Leave = context.WithCancel(ctx)
	ended := make(chan error, 1)
	go func() { ended <- w.Run(ctx) }()
	w.Wait = sync.OnceValue(func() error { return <-ended })
	c.TB.Cleanup(func() {
		w.Leave()
		w.Control.Cut(false)
		_ = w.Wait() // A test that cares about the error has called Wait itself.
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

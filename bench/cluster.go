package main

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"os/exec"
	"path/filepath"
	"time"

	"github.com/weir/weir"
	"github.com/weir/weir/execution"
	"github.com/weir/weir/internal/cluster/remote"
	"github.com/weir/weir/internal/testing/testcert"
)

// The scenarios here use the internals of package cluster directly, since importing that would link
// Kubernetes too.

// The leader tells its workers where it is, and where the checkpoints and certificates are.
const (
	addressVariable = "WEIR_BENCH_LEADER"
	folderVariable  = "WEIR_BENCH_FOLDER"
)

func clusterCost(s settings) (any, error) {
	return contrasted(s, s, "count-cluster", func(r report) float64 { return r.Seconds })
}

func (p *probe) clusterJob(dir string) (*weir.Job, remote.Config) {
	cfg := p.config(filepath.Join(dir, "state"))
	cfg.Logger = slog.New(slog.NewTextHandler(os.Stderr, &slog.HandlerOptions{Level: slog.LevelError}))
	cfg.Listeners = []execution.Listener{func(s execution.Status) {
		if s.State == execution.Running {
			p.startClock.Do(func() { p.started = now() })
		}
	}}
	p.name = "count-cluster"
	return p.job(count, cfg), remote.Config{Bind: "127.0.0.1:0", Security: testcert.In(dir), Timeout: time.Minute}
}

// coordinateCount runs count-mem in a worker process for each subtask, with mutual TLS.
func coordinateCount(s settings) (any, error) {
	return inTempDir(func(dir string) (r report, err error) {
		self, err := os.Executable()
		if err := errors.Join(err, testcert.Write(dir)); err != nil {
			return r, err
		}
		p := newProbe(s)
		job, cfg := p.clusterJob(dir)
		pool, err := remote.Lead(job, remote.LeaderConfig{Config: cfg, Settle: time.Minute})
		if err != nil {
			return r, err
		}
		ctx, cancel := context.WithCancelCause(context.Background())
		defer cancel(nil)
		used := make(chan time.Duration, s.parallelism)
		for range s.parallelism {
			worker := exec.CommandContext(ctx, self, "count-worker", fmt.Sprint("-keys=", s.keys), fmt.Sprint("-parallelism=", s.parallelism), fmt.Sprint(s.size))
			worker.Env = append(os.Environ(), launchedVariable+"=worker", addressVariable+"="+pool.Addr().String(), folderVariable+"="+dir)
			go func() {
				if _, err := output(worker); err != nil {
					cancel(err)
					used <- 0
					return
				}
				used <- worker.ProcessState.UserTime() + worker.ProcessState.SystemTime()
			}()
		}
		if err = job.Run(ctx); err != nil {
			cancel(err)
		}
		p.lastRow = time.Now()
		r = p.report()
		pool.Close(true)
		for range s.parallelism {
			r.CPUSeconds += seconds(<-used)
		}
		return r, context.Cause(ctx)
	})
}

func workOnCount(s settings) (any, error) {
	dir := os.Getenv(folderVariable)
	if dir == "" {
		return nil, errors.New("count-worker is for count-cluster to start")
	}
	job, cfg := newProbe(s).clusterJob(dir)
	agent, err := remote.NewAgent(job, remote.WorkerConfig{Config: cfg, Leaders: []string{os.Getenv(addressVariable)}, Slots: 1})
	if err != nil {
		return nil, err
	}
	return agent.Name(), agent.Run(context.Background())
}

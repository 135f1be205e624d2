package main

import (
	"context"
	"errors"
	"log/slog"
	"os"
	"path/filepath"
	"runtime/debug"
	"runtime/pprof"
	"strings"
	"time"

	"github.com/weir/weir"
	"github.com/weir/weir/checkpoint"
	"github.com/weir/weir/execution"
	"github.com/weir/weir/restart"
)

// never is an interval that leaves only the checkpoints asked for, and the last.
const never = 1000 * time.Hour

// config takes the backend and the alignment from the scenario's name.
func (s settings) config(dir string) weir.Config {
	cfg := weir.Config{
		CheckpointDir: dir,
		Checkpoints:   checkpoint.Config{Interval: s.interval},
		Parallelism:   s.parallelism,
		Restart:       restart.None{},
	}
	switch s.name[strings.LastIndex(s.name, "-")+1:] {
	case "disk":
		cfg.Backend = s.backend
		cfg.ScratchDir = filepath.Join(dir, "scratch")
		cfg.StateMemory = s.stateMemory
	case "debloated":
		cfg.Checkpoints.Alignment = checkpoint.Auto
	case "unaligned":
		cfg.Checkpoints.Alignment = checkpoint.Unaligned
	}
	if strings.HasPrefix(s.name, "recover") {
		cfg.Restart = restart.FixedDelay{Attempts: 1}
		cfg.Logger = slog.New(slog.DiscardHandler) // the failure is planned
	}
	return cfg
}

func (p *probe) job(w workload, cfg weir.Config) *weir.Job {
	cfg.Listeners = append(cfg.Listeners, func(s execution.Status) {
		if s.Checkpoints.Completed > len(p.checkpoints) {
			p.checkpoints = append(p.checkpoints, s.Checkpoints.Latest)
		}
	})
	job := weir.NewJob(p.name, cfg)
	w(job, p)
	return job
}

func inTempDir[T any](f func(dir string) (T, error)) (result T, err error) {
	dir, err := os.MkdirTemp("", "weir-bench-")
	if err != nil {
		return result, err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(dir)) }()
	return f(dir)
}

// run runs a workload once, to its end.
func (p *probe) run(w workload) (report, error) {
	return inTempDir(func(dir string) (report, error) { return p.runWith(w, p.config(dir)) })
}

func (p *probe) runWith(w workload, cfg weir.Config) (report, error) {
	if p.profile != "" {
		f, err := os.Create(p.profile)
		if err != nil {
			return report{}, err
		}
		defer f.Close()
		defer pprof.StopCPUProfile()
		p.onStart = func() { _ = pprof.StartCPUProfile(f) } // fails only if one is running
	}
	job, err := p.job(w, cfg).Start(context.Background())
	if err != nil {
		return report{}, err
	}
	var queries int64
	var held peaks
	switch {
	case p.name == "count-queried":
		queries, err = p.query(job)
	case p.name == "count-watched":
		err = scrape(job)
	case cfg.Backend != nil:
		held = watchPeaks(job, cfg.ScratchDir)
	}
	if err := errors.Join(err, job.Wait()); err != nil {
		return report{}, err
	}
	r := p.report()
	r.Queries = queries
	r.peaks = held
	return r, nil
}

// warmUp runs a workload once for each probe, and then forgets the memory that took.
func warmUp(w workload, probes ...*probe) error {
	for _, p := range probes {
		p.profile = ""
		if _, err := p.run(w); err != nil {
			return err
		}
		debug.FreeOSMemory()
	}
	return resetPeakRSS()
}

func (s settings) sized(size int64) settings {
	s.size = max(1, size)
	return s
}

func throughput(w workload) func(settings) (any, error) {
	return func(s settings) (any, error) {
		third := s.sized(s.size / 3)
		if err := warmUp(w, newProbe(third), newProbe(third)); err != nil {
			return nil, err
		}
		return newProbe(s).run(w)
	}
}

// loading returns a probe that gives every key an event before the clock starts.
func loading(s settings) *probe {
	p := newProbe(s)
	p.load = s.keys
	return p
}

func bigDisk(s settings) (any, error) {
	small := s.sized(min(s.keys, 200_000))
	small.keys = small.size
	if err := warmUp(big, loading(small)); err != nil {
		return nil, err
	}
	return loading(s).run(big)
}

// await polls until a running job has got somewhere.
func await(job *weir.Handle, reached func() bool) error {
	for tick := time.Tick(5 * time.Millisecond); !reached(); {
		select {
		case <-job.Done():
			return errors.Join(errors.New("the job ended early"), job.Wait())
		case <-tick:
		}
	}
	return nil
}

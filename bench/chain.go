package main

import (
	"context"
	"errors"
	"math"
	"os"
	"runtime/debug"
	"time"

	"github.com/weir/weir"
	"github.com/weir/weir/execution"
	"github.com/weir/weir/savepoint"
)

type chainReport struct {
	Workload       string  `json:"workload"`
	Keys           int64   `json:"keys"`
	ChainBytes     int64   `json:"chain_bytes"`
	SavepointBytes int64   `json:"savepoint_bytes"`
	FromChain      float64 `json:"from_chain_ms"`
	FromSavepoint  float64 `json:"from_savepoint_ms"`
	Ratio          float64 `json:"ratio"`
}

// restoreChain resumes, in turn, the largest chain that steady changes lead to, and a savepoint of
// the same state that a job has been restored from before. So neither start has files to copy. Its
// size is the number of changes in each checkpoint.
func restoreChain(s settings) (any, error) {
	s.interval = never
	return inTempDir(func(dir string) (any, error) {
		r := chainReport{Workload: s.name, Keys: s.keys}
		chain, flat := dir+"/chain", dir+"/flat"
		path, err := r.build(s, dir, chain)
		if err != nil {
			return nil, err
		}
		if _, err := savepoint.Install(context.Background(), path, flat, false); err != nil {
			return nil, err
		}
		var times [2][]float64
		for range s.runs {
			for i, checkpoints := range []string{chain, flat} {
				took, err := timeToRun(s, checkpoints)
				if err != nil {
					return nil, err
				}
				times[i] = append(times[i], milliseconds(took))
			}
		}
		r.FromChain = median(times[0])
		r.FromSavepoint = median(times[1])
		r.Ratio = round(r.FromChain/r.FromSavepoint, 2)
		return r, nil
	})
}

// build takes checkpoints until the chain has been round once, and leaves a copy of the largest in chain.
func (r *chainReport) build(s settings, dir, chain string) (savepointPath string, err error) {
	const checkpoints = 140
	ctx := context.Background()
	p := loading(s.sized(math.MaxInt64))
	cfg := s.config(dir + "/live")
	cfg.Checkpoints.Retain = 1
	cfg.SavepointDir = dir
	err = withLoaded(p, intUsers, cfg, func(job *weir.Handle) error {
		r.SavepointBytes = job.Status().Checkpoints.Latest.Size
		for range checkpoints {
			end := p.limit.Add(s.size)
			if err := await(job, func() bool { return p.emitted.Load() == end }); err != nil {
				return err
			}
			if _, err := job.Checkpoint(ctx); err != nil {
				return err
			}
			if size := job.Status().Checkpoints.Latest.Size; size > r.ChainBytes {
				r.ChainBytes = size
				if err := errors.Join(os.RemoveAll(chain), clone(chain, cfg.CheckpointDir)); err != nil {
					return err
				}
			}
		}
		savepointPath, err = job.Savepoint(ctx)
		return err
	})
	return savepointPath, err
}

// timeToRun returns how long a job takes to resume a copy of a checkpoint folder.
func timeToRun(s settings, checkpoints string) (time.Duration, error) {
	return inTempDir(func(dir string) (time.Duration, error) {
		if err := clone(dir, checkpoints); err != nil {
			return 0, err
		}
		debug.FreeOSMemory()
		p := newProbe(s.sized(math.MaxInt64))
		p.limit.Store(0)
		began := time.Now()
		job, err := p.job(intUsers, s.config(dir)).Start(context.Background())
		if err != nil {
			return 0, err
		}
		err = await(job, func() bool { return job.Status().State == execution.Running })
		took := time.Since(began)
		return took, errors.Join(err, job.Stop())
	})
}

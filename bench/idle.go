package main

import (
	"context"
	"errors"
	"time"
)

type idleReport struct {
	Workload    string  `json:"workload"`
	Seconds     float64 `json:"seconds"`
	Checkpoints int     `json:"checkpoints"`
	CorePercent float64 `json:"percent_of_a_core"`
}

// idle measures count once its input has gone quiet. Its size is in seconds.
func idle(s settings) (any, error) {
	return inTempDir(func(dir string) (r idleReport, err error) {
		p := newProbe(s.sized(s.keys + int64(s.parallelism)))
		p.limit.Store(s.keys)
		job, err := p.job(count, s.config(dir)).Start(context.Background())
		if err != nil {
			return r, err
		}
		defer func() { err = errors.Join(err, job.Stop()) }()
		if err := await(job, func() bool { return p.emitted.Load() == s.keys }); err != nil {
			return r, err
		}
		if _, err := job.Checkpoint(context.Background()); err != nil {
			return r, err
		}
		before, from := job.Status().Checkpoints.Completed, now()
		time.Sleep(time.Duration(s.size) * time.Second)
		to := now()
		elapsed := to.at.Sub(from.at)
		share := (to.cpu - from.cpu).Seconds() / elapsed.Seconds()
		return idleReport{s.name, seconds(elapsed), job.Status().Checkpoints.Completed - before, round(100*share, 3)}, nil
	})
}

package main

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"time"

	"github.com/weir/weir/storage"
	"github.com/weir/weir/storage/s3"
)

type resumeReport struct {
	Workload        string `json:"workload"`
	Keys            int64  `json:"keys"`
	StateBytes      int64  `json:"state_bytes"`
	EventsPerSecond int64  `json:"events_per_second"`
	Checkpoints     int    `json:"checkpoints"`
	// FirstRow and AllRunning count from the start of the job: until one subtask has had a row, and
	// until all have.
	FirstRow   float64 `json:"first_row_ms"`
	AllRunning float64 `json:"running_ms"`
}

// resumeDisk builds big-disk's state and stops. Then it runs the events in a job that resumes with
// none of that state in memory: not in the page cache, or with -checkpoints not even on this disk.
func resumeDisk(s settings) (any, error) {
	return inTempDir(func(dir string) (any, error) {
		cfg := s.config(dir)
		if s.checkpoints != "" {
			cfg.CheckpointDir = s.checkpoints + "/" + rand.Text()
			cfg.Schemes = []storage.Scheme{s3.New(s3.Options{})}
		}
		p := loading(s)
		p.limit.Store(0)
		job, err := p.job(big, cfg).Start(context.Background())
		if err != nil {
			return nil, err
		}
		err = await(job, func() bool { return p.loaded.Load() == p.load })
		if err := errors.Join(err, job.Stop(), dropFromPageCache(dir)); err != nil {
			return nil, err
		}

		var first firstRows
		p = newProbe(s)
		p.onOpen = first.watch
		began := time.Now()
		r, err := p.runWith(big, cfg)
		if err != nil {
			return nil, err
		}
		if lost := p.loaded.Load(); lost > 0 || len(first.times) != s.parallelism {
			return nil, fmt.Errorf("%d subtasks had rows and %d keys had no state", len(first.times), lost)
		}
		return resumeReport{
			Workload: s.name, Keys: s.keys, StateBytes: r.CheckpointMaxBytes, EventsPerSecond: r.EventsPerSecond, Checkpoints: r.Checkpoints,
			FirstRow:   milliseconds(first.times[0].Sub(began)),
			AllRunning: milliseconds(first.times[s.parallelism-1].Sub(began)),
		}, nil
	})
}

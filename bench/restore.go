package main

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"time"
)

type restoreReport struct {
	Workload        string  `json:"workload"`
	Keys            int64   `json:"keys"`
	LoadSeconds     float64 `json:"load_seconds"`
	StateBytes      int64   `json:"state_bytes"`
	ChangedKeys     int64   `json:"changed_keys"`
	CheckpointBytes int64   `json:"checkpoint_bytes"`
	Checkpoint      float64 `json:"checkpoint_ms"`
	Restore         resumed `json:"restore"`
	To3             resumed `json:"rescale_2_to_3"`
	To1             resumed `json:"rescale_2_to_1"`
}

// resumed times a start, until every subtask has had a row, and until the job
// has taken a checkpoint of its own and ended.
type resumed struct {
	Running  float64 `json:"running_ms"`
	Ended    float64 `json:"ended_ms"`
	checksum uint64
}

// resumedEvents are enough to give every subtask a row.
const resumedEvents = 1000

// restoreDisk builds big-disk's state, changes a hundredth of it, and resumes the
// checkpoint of that at three parallelisms. Its size is the number of keys.
func restoreDisk(s settings) (any, error) {
	r := restoreReport{Workload: s.name, Keys: s.size, ChangedKeys: s.size / 100}
	s.keys = r.Keys
	s.size = r.ChangedKeys + resumedEvents
	s.interval = never
	return inTempDir(func(dir string) (any, error) {
		if err := r.build(s, dir); err != nil {
			return nil, err
		}
		for parallelism, result := range map[int]*resumed{2: &r.Restore, 3: &r.To3, 1: &r.To1} {
			var err error
			*result, err = resume(s, dir, parallelism)
			if err != nil {
				return nil, err
			}
		}
		if r.To3.checksum != r.Restore.checksum || r.To1.checksum != r.Restore.checksum {
			return nil, errors.New("the output after a restore depends on the parallelism")
		}
		return r, nil
	})
}

func (r *restoreReport) build(s settings, dir string) (err error) {
	ctx := context.Background()
	p := loading(s)
	began := time.Now()
	p.limit.Store(0)
	job, err := p.job(big, s.config(dir)).Start(ctx)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, job.Stop()) }()
	if err := await(job, func() bool { return p.loaded.Load() == p.load }); err != nil {
		return err
	}
	r.LoadSeconds = seconds(time.Since(began))

	// Compactions that the load has left to do would be charged to the change.
	// So it waits, in steps that are longer than one takes, until a checkpoint uploads little.
	quiet := time.Duration(s.keys) * 250 * time.Nanosecond
	for settled := false; !settled; {
		time.Sleep(quiet)
		if _, err := job.Checkpoint(ctx); err != nil {
			return err
		}
		latest := job.Status().Checkpoints.Latest
		settled = latest.Uploaded <= latest.Size/1000 || job.Status().Checkpoints.Completed >= 20
	}

	p.limit.Store(r.ChangedKeys)
	if err := await(job, func() bool { return p.emitted.Load() == r.ChangedKeys }); err != nil {
		return err
	}
	_, err = job.Checkpoint(ctx)
	latest := job.Status().Checkpoints.Latest
	r.StateBytes = latest.Size
	r.CheckpointBytes = latest.Uploaded
	r.Checkpoint = milliseconds(latest.Duration)
	return err
}

func resume(s settings, checkpoints string, parallelism int) (resumed, error) {
	return inTempDir(func(dir string) (resumed, error) {
		if err := clone(dir, checkpoints); err != nil {
			return resumed{}, err
		}
		var first firstRows
		p, cfg := newProbe(s), s.config(dir)
		p.onOpen = first.watch
		cfg.Parallelism = parallelism
		began := time.Now()
		if err := p.job(big, cfg).Run(context.Background()); err != nil {
			return resumed{}, err
		}
		if lost := p.loaded.Load(); lost > 0 || len(first.times) != parallelism {
			return resumed{}, fmt.Errorf("at parallelism %d, %d subtasks had rows and %d keys had no state", parallelism, len(first.times), lost)
		}
		return resumed{milliseconds(first.times[parallelism-1].Sub(began)), milliseconds(time.Since(began)), p.checksum}, nil
	})
}

// clone copies a checkpoint folder. Large files never change, so it links them:
// writing copies out would slow the run that follows.
func clone(to, from string) error {
	return fs.WalkDir(os.DirFS(from), ".", func(name string, d fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		source, target := filepath.Join(from, name), filepath.Join(to, name)
		info, err := d.Info()
		switch {
		case err != nil:
			return err
		case d.IsDir():
			return os.MkdirAll(target, 0o700)
		case info.Size() > 64<<10:
			return os.Link(source, target)
		}
		data, err := os.ReadFile(source)
		if err != nil {
			return err
		}
		return os.WriteFile(target, data, 0o600)
	})
}

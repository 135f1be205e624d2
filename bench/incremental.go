package main

import (
	"context"
	"errors"
	"runtime/debug"
	"strconv"
	"time"

	"github.com/weir/weir"
	"github.com/weir/weir/checkpoint"
)

// users has a value for each of many string keys, which every event replaces.
func users[V any](value func(i int64) V) workload {
	return func(job *weir.Job, p *probe) {
		name := func(i int64) string { return "user-" + strconv.FormatUint(p.key(i), 10) }
		out := weir.ProcessFunc(weir.KeyBy(generate(job, p, itself[int64]), name), "users",
			func(c *weir.Context[string, uint64], v weir.Value[V], i int64) error {
				v.Set(value(i + p.load))
				if i < 0 {
					p.loaded.Add(1)
				} else {
					c.Emit(uint64(i))
				}
				return nil
			})
		checksum(out, p, mix)
	}
}

var (
	intUsers   = users(itself[int64])
	sliceUsers = users(func(i int64) []int64 { return []int64{i, i, i} })
	mapUsers   = users(func(i int64) map[string]int64 { return map[string]int64{"a": i, "b": i} })
)

// withLoaded calls f once a job has given every key its value, and has checkpointed that.
func withLoaded(p *probe, w workload, cfg weir.Config, f func(*weir.Handle) error) (err error) {
	p.limit.Store(0)
	job, err := p.job(w, cfg).Start(context.Background())
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, job.Stop()) }()
	if err := await(job, func() bool { return p.loaded.Load() == p.load }); err != nil {
		return err
	}
	if _, err := job.Checkpoint(context.Background()); err != nil {
		return err
	}
	return f(job)
}

type incrementalReport struct {
	Workload    string  `json:"workload"`
	Keys        int64   `json:"keys"`
	Checkpoints int     `json:"checkpoints"`
	StateBytes  int64   `json:"state_bytes"`
	MeanBytes   int64   `json:"checkpoint_mean_bytes"`
	MaxBytes    int64   `json:"checkpoint_max_bytes"`
	MeanPause   float64 `json:"pause_mean_ms"`
	MaxPause    float64 `json:"pause_max_ms"`
	CorePercent float64 `json:"percent_of_a_core"`
	PeakRSS     int64   `json:"peak_rss_mib"`
}

// incrementalIntervals is the number of checkpoint intervals that are measured.
const incrementalIntervals = 15

// incremental measures the checkpoints of a large state of which little changes. Its size is the
// number of changes in each interval.
func incremental(w workload) func(settings) (any, error) {
	return func(s settings) (any, error) {
		const stepsPerInterval = 10
		changes := s.size
		p := loading(s.sized(changes*incrementalIntervals + int64(s.parallelism)))
		r := incrementalReport{Workload: s.name, Keys: s.keys}
		return inTempDir(func(dir string) (any, error) {
			err := withLoaded(p, w, s.config(dir), func(job *weir.Handle) error {
				debug.FreeOSMemory() // A collection that the load has set off is not the checkpoints' doing.
				r.StateBytes = job.Status().Checkpoints.Latest.Size
				from := now()
				for step := range int64(incrementalIntervals * stepsPerInterval) {
					p.limit.Store((step + 1) * changes / stepsPerInterval)
					time.Sleep(s.interval / stepsPerInterval)
				}
				to := now()
				r.CorePercent = round(100*(to.cpu-from.cpu).Seconds()/to.at.Sub(from.at).Seconds(), 1)
				r.PeakRSS = peakRSS() >> 20
				return r.sumUp(job.Status().Checkpoints.History, from.at)
			})
			return r, err
		})
	}
}

func (r *incrementalReport) sumUp(history []checkpoint.Report, since time.Time) error {
	var bytes int64
	var pauses time.Duration
	for _, c := range history {
		if c.Started.Before(since) {
			continue
		}
		var pause time.Duration
		for _, task := range c.Tasks {
			pause = max(pause, task.Snapshot)
		}
		r.Checkpoints++
		bytes += c.Uploaded
		pauses += pause
		r.MaxBytes = max(r.MaxBytes, c.Uploaded)
		r.MaxPause = max(r.MaxPause, milliseconds(pause))
	}
	if r.Checkpoints == 0 {
		return errors.New("no checkpoint was taken while the state changed")
	}
	r.MeanBytes = bytes / int64(r.Checkpoints)
	r.MeanPause = milliseconds(pauses / time.Duration(r.Checkpoints))
	return nil
}

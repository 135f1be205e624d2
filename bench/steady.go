package main

import (
	"context"
	"encoding/json"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"time"

	"github.com/weir/weir"
)

// The steady workloads give every key a few events and never see it again. They
// print what the job holds after each tenth of the events, which must not grow.
var steadyWorkloads = map[string]func(*weir.Job, *probe){
	"steady-window": steadyWindow, "steady-window-disk": steadyWindow,
	"steady-ttl": steadyTTL, "steady-ttl-disk": steadyTTL,
}

const (
	steadyEvents = 40_000_000
	// steadyMemory is too little for the live keys, so Pebble has to work.
	steadyMemory = 16 << 20
)

// newKeys has 250,000 new keys in every 10 s of event time. The splits are read
// as fast as they can be, like a backfill, so without Align one would run ahead.
func newKeys(job *weir.Job, p *probe) weir.KeyedStream[uint64, event] {
	return byKey(timed(job, p, func(i, _ uint64) uint64 { return i / 4 }).Align(time.Second))
}

func steadyWindow(job *weir.Job, p *probe) {
	checksum(countEvents(newKeys(job, p).Tumbling(10*time.Second)), p, func(r weir.Result[uint64, uint64]) uint64 { return hash(r.Key, r.Value) })
}

func steadyTTL(job *weir.Job, p *probe) {
	firsts := weir.ProcessFunc(newKeys(job, p), "first", func(c *weir.Context[uint64, uint64], seen weir.Value[bool], e event) error {
		if !seen.Get() {
			seen.Set(true)
			c.Emit(e.Key)
		}
		return nil
	}, weir.TTL(10*time.Second))
	checksum(firsts, p, mix)
}

// A sample is the most that was seen during one tenth of a run.
type sample struct {
	Events  int64 `json:"events"`
	HeapMiB int64 `json:"heap_mib"`
	DiskMiB int64 `json:"disk_mib"` // checkpoints and scratch
}

func steady(name string, events int64) (err error) {
	dir, err := os.MkdirTemp("", "weir-bench-")
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(dir)) }()
	cfg := config(name, dir)
	if strings.HasSuffix(name, "-disk") {
		cfg.StateMemory = steadyMemory
	}
	job := weir.NewJob(name, cfg)
	steadyWorkloads[name](job, &probe{size: size{events: events}})
	running, err := job.Start(context.Background())
	if err != nil {
		return err
	}

	var tenths [10]sample
	for tick := time.Tick(100 * time.Millisecond); ; {
		select {
		case <-running.Done():
			return errors.Join(running.Wait(), json.NewEncoder(os.Stdout).Encode(tenths))
		case <-tick:
		}
		if operators := running.Status().Operators; len(operators) > 0 {
			var mem runtime.MemStats
			runtime.ReadMemStats(&mem)
			s := &tenths[min(9, operators[0].Read*10/events)]
			*s = sample{operators[0].Read, max(s.HeapMiB, int64(mem.HeapInuse>>20)), max(s.DiskMiB, folderSize(dir)>>20)}
		}
	}
}

// folderSize skips the files that vanish while it looks.
func folderSize(dir string) (size int64) {
	_ = filepath.WalkDir(dir, func(_ string, d fs.DirEntry, err error) error {
		if err == nil {
			if info, err := d.Info(); err == nil && !d.IsDir() {
				size += info.Size()
			}
		}
		return nil
	})
	return size
}

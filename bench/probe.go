package main

import (
	"fmt"
	"math"
	"runtime/debug"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/weir/weir/checkpoint"
)

// size is the events of a run, and the keys that are loaded before the clock starts.
type size struct{ events, load int64 }

// A probe collects what source and sink observe of one run.
type probe struct {
	size
	loaded  atomic.Int64 // keys
	onStart func()

	startLoad, startClock, endSource sync.Once
	loadStarted, sourceEnded         time.Time
	started                          moment

	mu             sync.Mutex
	rows, checksum uint64
	lastRow        time.Time
}

type moment struct {
	at      time.Time
	cpu, gc time.Duration
}

func now() moment {
	var gc debug.GCStats
	debug.ReadGCStats(&gc)
	cpu, _ := usage()
	return moment{time.Now(), cpu, gc.PauseTotal}
}

func (p *probe) start() {
	p.startClock.Do(func() {
		if p.onStart != nil {
			p.onStart()
		}
		p.started = now()
	})
}

// report has the fields of the Flink side's line, in its order.
type report struct {
	Workload           string  `json:"workload"`
	Events             int64   `json:"events"`
	Seconds            float64 `json:"seconds"`
	EventsPerSecond    int64   `json:"events_per_second"`
	Rows               uint64  `json:"rows"`
	Checksum           string  `json:"checksum"`
	Checkpoints        int     `json:"checkpoints"`
	PeakRSS            int64   `json:"peak_rss_mib"`
	SecondsToLastRow   float64 `json:"seconds_to_last_row"`
	CPUSeconds         float64 `json:"cpu_seconds"`
	JITSeconds         float64 `json:"jit_seconds"` // Go has no JIT
	GCSeconds          float64 `json:"gc_seconds"`  // pauses only; the rest is in cpu_seconds
	CheckpointMedian   *int64  `json:"checkpoint_median_ms"`
	CheckpointMaxBytes int64   `json:"checkpoint_max_bytes"`
	LoadSeconds        float64 `json:"load_seconds,omitempty"`
}

func seconds(d time.Duration) float64 { return math.Round(d.Seconds()*1000) / 1000 }

func (p *probe) report(workload string, checkpoints []checkpoint.Record) report {
	end := now()
	elapsed := end.at.Sub(p.started.at)
	_, rss := usage()
	r := report{
		Workload:         workload,
		Events:           p.events,
		Seconds:          seconds(elapsed),
		EventsPerSecond:  int64(float64(p.events) / elapsed.Seconds()),
		Rows:             p.rows,
		Checksum:         fmt.Sprintf("%016x", p.checksum),
		PeakRSS:          rss >> 20,
		SecondsToLastRow: seconds(p.lastRow.Sub(p.started.at)),
		CPUSeconds:       seconds(end.cpu - p.started.cpu),
		GCSeconds:        seconds(end.gc - p.started.gc),
	}
	if p.load > 0 {
		r.LoadSeconds = seconds(p.started.at.Sub(p.loadStarted))
	}
	var underLoad []int64
	for _, c := range checkpoints {
		r.CheckpointMaxBytes = max(r.CheckpointMaxBytes, c.Size)
		if c.Started.Before(p.started.at) {
			continue
		}
		if r.Checkpoints++; c.Started.Before(p.sourceEnded) {
			underLoad = append(underLoad, c.Acknowledged.Milliseconds())
		}
	}
	if slices.Sort(underLoad); len(underLoad) > 0 {
		r.CheckpointMedian = &underLoad[len(underLoad)/2]
	}
	return r
}

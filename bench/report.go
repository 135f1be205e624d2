package main

import (
	"fmt"
	"math"
	"slices"
	"time"
)

// report has the fields of the Flink side's line, in its order, and then weir's own.
type report struct {
	Workload           string   `json:"workload"`
	Events             int64    `json:"events"`
	Seconds            float64  `json:"seconds"`
	EventsPerSecond    int64    `json:"events_per_second"`
	Rows               uint64   `json:"rows"`
	Checksum           string   `json:"checksum"`
	Checkpoints        int      `json:"checkpoints"`
	Queries            int64    `json:"queries_per_second,omitzero"`
	PeakRSS            int64    `json:"peak_rss_mib"`
	SecondsToLastRow   float64  `json:"seconds_to_last_row"`
	CPUSeconds         float64  `json:"cpu_seconds"`
	JITSeconds         float64  `json:"jit_seconds"` // Go has no JIT
	GCSeconds          float64  `json:"gc_seconds"`  // pauses only; the rest is in cpu_seconds
	CheckpointMedian   *float64 `json:"checkpoint_median_ms"`
	CheckpointMaxBytes int64    `json:"checkpoint_max_bytes"`
	LoadSeconds        float64  `json:"load_seconds,omitempty"`
	Startup            float64  `json:"startup_ms,omitempty"`
	Recover            float64  `json:"recover_ms,omitempty"`
	RecoverAll         float64  `json:"recover_all_ms,omitempty"`

	Allocations float64 `json:"allocations_per_event"`
	// BarrierGap is the longest time without the start of a checkpoint.
	BarrierGap   float64 `json:"longest_barrier_gap_ms,omitempty"`
	Job          float64 `json:"job_ms,omitempty"`
	SourceWaited bool    `json:"source_waited,omitempty"`
	peaks
}

func (p *probe) report() report {
	end := now()
	elapsed := end.at.Sub(p.started.at)
	r := report{
		Workload:        p.name,
		Events:          p.size,
		Seconds:         seconds(elapsed),
		EventsPerSecond: int64(float64(p.size) / elapsed.Seconds()),
		Rows:            p.rows,
		Checksum:        fmt.Sprintf("%016x", p.checksum),
		PeakRSS:         peakRSS() >> 20,
		CPUSeconds:      seconds(end.cpu - p.started.cpu),
		GCSeconds:       seconds(end.gc - p.started.gc),
		SourceWaited:    p.waited.Load(),
	}
	if !p.lastRow.IsZero() {
		r.SecondsToLastRow = seconds(p.lastRow.Sub(p.started.at))
	}
	if p.load > 0 {
		r.LoadSeconds = seconds(p.started.at.Sub(p.loadStarted))
	}
	if events := p.done.events - p.halfway.events; events > 0 {
		r.Allocations = round(float64(p.done.objects-p.halfway.objects)/float64(events), 6)
	}
	var underLoad []float64
	lastBarrier := p.started.at
	for _, c := range p.checkpoints {
		r.CheckpointMaxBytes = max(r.CheckpointMaxBytes, c.Size)
		if c.Started.Before(p.started.at) {
			continue
		}
		r.Checkpoints++
		if lastBarrier.Before(p.sourceEnded) {
			r.BarrierGap = max(r.BarrierGap, milliseconds(c.Started.Sub(lastBarrier)))
		}
		lastBarrier = c.Started
		if c.Started.Before(p.sourceEnded) {
			underLoad = append(underLoad, milliseconds(c.Acknowledged))
		}
	}
	// Of two values in the middle, this takes the higher, as the Flink side does.
	slices.Sort(underLoad)
	if len(underLoad) > 0 {
		r.CheckpointMedian = &underLoad[len(underLoad)/2]
	}
	return r
}

func round(x float64, places int) float64 {
	return math.Round(x*math.Pow10(places)) / math.Pow10(places)
}

func seconds(d time.Duration) float64      { return round(d.Seconds(), 4) }
func milliseconds(d time.Duration) float64 { return round(d.Seconds()*1000, 2) }

func median(values []float64) float64 {
	v := slices.Sorted(slices.Values(values))
	return (v[(len(v)-1)/2] + v[len(v)/2]) / 2
}

package main

import (
	"math"
	"slices"
	"time"

	"github.com/weir/weir"
	"github.com/weir/weir/checkpoint"
)

// pacedRate leaves the cores room, so that a delay is the engine's and not a
// wait for the processor.
const pacedRate = 1_000_000

// A stamped is an event with its times on the probe's clock. The events of the load have none.
type stamped struct {
	Key       uint64
	Due, Sent time.Duration
}

// A span is a time during which a record was on its way to a subtask, and none arrived.
type span struct{ from, to time.Duration }

// latencyStep is the width of a histogram's buckets.
const latencyStep = 10 * time.Microsecond

// A stopwatch counts by key, as count does, and times the records of one subtask.
type stopwatch struct {
	probe *probe
	count weir.Value[int64]

	last, slowest time.Duration
	latencies     []int64 // a histogram, whose last bucket is open
	pauses        []span
	_             [64]byte // keeps the subtasks on separate cache lines
}

func (s *stopwatch) Process(c *weir.Context[uint64, pair], e stamped) error {
	if e.Due < 0 {
		s.probe.loaded.Add(1)
	} else {
		s.observe(e, s.probe.clock())
	}
	n := s.count.Get() + 1
	s.count.Set(n)
	c.Emit(pair{e.Key, uint64(n)})
	return nil
}

func (s *stopwatch) observe(e stamped, now time.Duration) {
	s.slowest = max(s.slowest, now-e.Due)
	s.latencies[min(int((now-e.Due)/latencyStep), len(s.latencies)-1)]++
	// Until the record was sent, the subtask only lacked input.
	if from := max(s.last, e.Sent); now-from > 100*time.Microsecond {
		s.pauses = append(s.pauses, span{from, now})
	}
	s.last = now
}

// paced loads every key, and then feeds a keyed operator on a schedule.
func paced(s settings) (*probe, report, []stopwatch, error) {
	p := loading(s)
	p.rate = pacedRate
	watches := make([]stopwatch, s.parallelism)
	for i := range watches {
		watches[i] = stopwatch{probe: p, latencies: make([]int64, time.Second/latencyStep)}
	}
	r, err := p.run(func(job *weir.Job, p *probe) {
		events := generate(job, p, func(i int64) stamped {
			if i < 0 {
				return stamped{Key: p.key(i), Due: -1}
			}
			return stamped{p.key(i), time.Duration(i) * (time.Second / pacedRate), p.clock()}
		})
		keyed := weir.KeyBy(events, func(e stamped) uint64 { return e.Key })
		checksum(weir.Process(keyed, "count", func(setup *weir.Setup[uint64, pair]) *stopwatch {
			subtask, _ := setup.Subtask()
			watches[subtask].count = weir.NewValue[int64](setup, "count")
			return &watches[subtask]
		}), p, hashPair)
	})
	return p, r, watches, err
}

type latencyReport struct {
	report
	P50 float64 `json:"p50_ms"`
	P99 float64 `json:"p99_ms"`
	Max float64 `json:"max_ms"`
}

func latency(s settings) (any, error) {
	_, r, watches, err := paced(s)
	at := func(q float64) float64 { return milliseconds(quantile(watches, int64(math.Ceil(q*float64(s.size))))) }
	return latencyReport{r, at(0.5), at(0.99), at(1)}, err
}

// quantile returns a latency within which at least the given number of records came.
func quantile(watches []stopwatch, records int64) (slowest time.Duration) {
	for _, w := range watches {
		slowest = max(slowest, w.slowest)
	}
	for bucket := range len(watches[0].latencies) - 1 {
		for i := range watches {
			records -= watches[i].latencies[bucket]
		}
		if records <= 0 {
			return min(slowest, time.Duration(bucket+1)*latencyStep)
		}
	}
	return slowest
}

type pauseReport struct {
	report
	During  float64 `json:"pause_ms"`
	Between float64 `json:"pause_between_checkpoints_ms"`
}

func pause(s settings) (any, error) {
	p, r, watches, err := paced(s)
	during, between := longestPauses(watches, p.started.at, p.checkpoints)
	return pauseReport{r, milliseconds(during), milliseconds(between)}, err
}

// longestPauses returns the longest pause that overlaps a checkpoint, and the longest that does
// not.
func longestPauses(watches []stopwatch, start time.Time, checkpoints []checkpoint.Report) (during, between time.Duration) {
	for _, w := range watches {
		for _, gap := range w.pauses {
			longest := &between
			if slices.ContainsFunc(checkpoints, func(c checkpoint.Report) bool {
				from := c.Started.Sub(start)
				return gap.to >= from && gap.from <= from+c.Duration
			}) {
				longest = &during
			}
			*longest = max(*longest, gap.to-gap.from)
		}
	}
	return during, between
}

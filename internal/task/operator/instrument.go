package operator

import (
	"fmt"
	"math"
	"slices"
	"sync/atomic"

	"github.com/weir/weir/internal/task/message"
	"github.com/weir/weir/restart"
)

// The kinds of instrument.
const (
	CounterKind   = "counter"
	GaugeKind     = "gauge"
	HistogramKind = "histogram"
)

// An Instrument is one subtask's copy of a user's metric. Its methods may be called
// concurrently.
type Instrument struct {
	Name, Kind string
	Bounds     []float64

	value  atomic.Uint64 // value holds the bits of a float64.
	counts []atomic.Uint64
}

// Instrument declares a metric of the operator. bounds are those of a histogram's buckets.
func (l *Local) Instrument(name, kind string, bounds []float64) *Instrument {
	in := &Instrument{Name: name, Kind: kind, Bounds: slices.Clone(bounds)}
	if kind == HistogramKind {
		in.counts = make([]atomic.Uint64, len(bounds)+1)
	}
	if l.opened {
		l.Env.Fail(restart.Permanent(fmt.Errorf("metric %q is declared after the operator has started", name)))
	} else {
		l.Env.Instruments = append(l.Env.Instruments, in)
	}
	return in
}

// Set replaces the value.
func (in *Instrument) Set(v float64) { in.value.Store(math.Float64bits(v)) }

// Add adds to the value.
func (in *Instrument) Add(v float64) {
	for {
		old := in.value.Load()
		if in.value.CompareAndSwap(old, math.Float64bits(math.Float64frombits(old)+v)) {
			return
		}
	}
}

// Observe adds to a histogram.
func (in *Instrument) Observe(v float64) {
	bucket, _ := slices.BinarySearch(in.Bounds, v)
	in.counts[bucket].Add(1)
	in.Add(v)
}

// Read returns the metric's current value.
func (in *Instrument) Read() message.Reading {
	r := message.Reading{Name: in.Name, Kind: in.Kind, Value: math.Float64frombits(in.value.Load()), Bounds: in.Bounds}
	for i := range in.counts {
		r.Counts = append(r.Counts, in.counts[i].Load())
	}
	return r
}

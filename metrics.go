package weir

import (
	"fmt"
	"math"
	"regexp"
	"slices"

	"github.com/weir/weir/internal/task/operator"
)

// A Counter is a metric that only rises. Like the other metrics, each subtask has its own,
// which starts at zero with every attempt, and may be used from any goroutine.
type Counter struct{ in *operator.Instrument }

// NewCounter declares a counter. A metric's name is made of lower-case letters, digits and
// underscores. Operators may share one, if it is of the same kind in all.
func NewCounter(s Scope, name string) Counter {
	return Counter{s.base().local.Instrument(name, operator.CounterKind, nil)}
}

// Add adds n.
func (c Counter) Add(n uint64) { made(c.in).Add(float64(n)) }

// A Gauge is a metric that goes up and down.
type Gauge struct{ in *operator.Instrument }

// NewGauge declares a gauge.
func NewGauge(s Scope, name string) Gauge {
	return Gauge{s.base().local.Instrument(name, operator.GaugeKind, nil)}
}

// Set sets the value.
func (g Gauge) Set(v float64) { made(g.in).Set(v) }

// Add adds v, which may be negative.
func (g Gauge) Add(v float64) { made(g.in).Add(v) }

// A Histogram is a metric that counts values in buckets.
type Histogram struct{ in *operator.Instrument }

// NewHistogram declares a histogram whose buckets end at bounds, which must rise. One more bucket
// takes all values above them.
func NewHistogram(s Scope, name string, bounds ...float64) Histogram {
	return Histogram{s.base().local.Instrument(name, operator.HistogramKind, bounds)}
}

// Observe counts a value.
func (h Histogram) Observe(v float64) { made(h.in).Observe(v) }

func made(in *operator.Instrument) *operator.Instrument {
	mustBeMade(in != nil)
	return in
}

var metricName = regexp.MustCompile(`^[a-z][a-z0-9_]*$`)

// checkMetrics finds the metrics of an operator that could not be exported.
func (j *Job) checkMetrics(n *node) (errs []error) {
	for _, in := range n.instruments {
		if !metricName.MatchString(in.Name) {
			errs = append(errs, fmt.Errorf("metric %q needs a name of lower-case letters, digits and underscores, that starts with a letter", in.Name))
		}
		if in.Kind == operator.HistogramKind && !validBounds(in.Bounds) {
			errs = append(errs, fmt.Errorf("histogram %q needs finite bounds that rise", in.Name))
		}
		for _, other := range j.nodes[:n.id+1] {
			for _, o := range other.instruments {
				if o == in {
					break
				}
				twins := other != n && o.Name == in.Name && o.Kind == in.Kind
				if !twins && slices.ContainsFunc(seriesOf(in), func(series string) bool { return slices.Contains(seriesOf(o), series) }) {
					errs = append(errs, fmt.Errorf("%s %q clashes with %s %q of operator %q", in.Kind, in.Name, o.Kind, o.Name, other.Name))
				}
			}
		}
	}
	return errs
}

// validBounds reports whether there are bounds, and they are finite and rise.
func validBounds(bounds []float64) bool {
	last := math.Inf(-1)
	for _, bound := range bounds {
		if math.IsNaN(bound) || math.IsInf(bound, 1) || bound <= last {
			return false
		}
		last = bound
	}
	return len(bounds) > 0
}

// seriesOf returns the names that a metric takes up in Prometheus.
func seriesOf(in *operator.Instrument) []string {
	switch name := in.Name; in.Kind {
	case operator.CounterKind:
		return []string{name, name + "_total"}
	case operator.HistogramKind:
		return []string{name, name + "_bucket", name + "_sum", name + "_count"}
	default:
		return []string{name}
	}
}

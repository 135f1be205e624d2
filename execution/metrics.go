package execution

import (
	"slices"
	"sync"
	"time"

	"github.com/weir/weir/checkpoint"
	"github.com/weir/weir/graph"
	"github.com/weir/weir/internal/launch"
	"github.com/weir/weir/internal/message"
	"github.com/weir/weir/internal/operator"
)

// Metrics are what a job's tasks have measured. They count from the start of each task's
// attempt, so records that are processed again count again; [Status] has exact totals,
// and the figures of checkpoints and restarts.
type Metrics struct {
	Time time.Time
	// Graph is the one that runs now.
	Graph *Graph
	// Tasks are in the order of its vertices.
	Tasks []TaskMetrics
}

// TaskMetrics are those of one subtask of a chain.
type TaskMetrics struct {
	// Vertex is the name of the chain.
	Vertex  string
	Subtask int
	// Attempt is zero for a task that has not started.
	Attempt int
	Total   Times[time.Duration]
	// Recent gives shares, from 0 to 1, of about the last three seconds. In those, Rate
	// records came to the task each second.
	Recent Times[float64]
	Rate   float64
	// Operators are in the order of the chain.
	Operators []OperatorMetrics
}

// Times divide the time of a task. It is busy also while it waits for its own async calls,
// idle without input, and blocked while what comes after it cannot take more.
type Times[T time.Duration | float64] struct{ Busy, Idle, Blocked T }

// OperatorMetrics are those of one subtask of an operator.
type OperatorMetrics struct {
	Name string
	// In counts the records that it has taken, or a source has read. Out counts a record
	// once for each operator or subtask that it was passed to.
	In, Out           int64
	Late, DeadLetters int64
	// Busy is its share, from 0 to 1, of the task's recent busy time. It is sampled.
	Busy float64
	// Watermark is that of its input, and WatermarkLag how far that is behind the wall clock.
	// Both are zero before time has begun, and after it has ended.
	Watermark    time.Time
	WatermarkLag time.Duration
	// Keyed says that it has keyed state, which the next four are about.
	Keyed bool
	// StateMemory estimates the bytes of the state that is cached, or with the memory backend
	// of all but maps. StateStored is its size in the task's last checkpoint.
	StateMemory, StateStored int64
	// CacheMisses are the records and timers for which a backend on disk was read, and
	// CacheHits the others.
	CacheHits, CacheMisses int64
	// Unread is the number of records that a source has yet to read, if its readers tell.
	Unread *int64
	// Custom are the operator's own metrics, in the order in which it declares them.
	Custom []CustomMetric
}

// A CustomMetric is one that an operator has declared.
type CustomMetric struct {
	Name string
	// Kind is "counter", "gauge" or "histogram".
	Kind string
	// Value is for a histogram the sum of what it has observed.
	Value float64
	// Counts has, for each of a histogram's Bounds, the observations up to it and above the
	// one before, and then those above all.
	Bounds []float64
	Counts []uint64
}

// An observatory holds what Metrics and Diagnose need, so that they work however busy the
// scheduler is, and after the end.
type observatory struct {
	// ending keeps an attempt's last sample from being taken during a look, which would
	// then find its counts higher than later looks do, or the task gone.
	ending sync.RWMutex
	mu     sync.Mutex
	view
}

// A view's slices are replaced, never changed.
type view struct {
	graph      *Graph
	tasks      []observed
	sources    []sourceTime
	checkpoint checkpointProgress
	commits    []string // the sinks that are in one
	// full is the sink that last paused the sources, and fullAt when.
	full   graph.NodeID
	fullAt time.Time
}

type observed struct {
	id      message.TaskID
	attempt int
	worker  launch.Runner
	last    *message.Sample // from when it was ended
}

type checkpointProgress struct {
	id      checkpoint.ID // zero if none is under way
	started time.Time
	acked   []bool // by task
	// complete is when its commits began, if they have.
	complete time.Time
	// aligned says that its barriers wait for queued records, which another setting would change.
	aligned bool
}

func (o *observatory) update(change func(*view)) {
	o.mu.Lock()
	defer o.mu.Unlock()
	change(&o.view)
}

// committing notes that a sink is, until done is called.
func (o *observatory) committing(sink string) (done func()) {
	o.update(func(v *view) { v.commits = append(slices.Clip(v.commits), sink) })
	return func() {
		o.update(func(v *view) {
			v.commits = slices.DeleteFunc(slices.Clone(v.commits), func(s string) bool { return s == sink })
		})
	}
}

// look returns the view, and a sample of each task.
func (o *observatory) look() (view, []message.Sample) {
	o.ending.RLock()
	defer o.ending.RUnlock()
	o.mu.Lock()
	v := o.view
	o.mu.Unlock()
	samples := make([]message.Sample, len(v.graph.Vertices))
	for i, t := range v.tasks {
		samples[i] = t.sample(v.checkpoint.id)
	}
	return v, samples
}

func (t observed) sample(checkpoint checkpoint.ID) message.Sample {
	switch {
	case t.last != nil:
		return *t.last
	case t.worker != nil:
		return t.worker.Sample(t.id, t.attempt, checkpoint)
	}
	return message.Sample{}
}

// publishView shows the era's tasks and its checkpoint.
func (e *era) publishView() {
	tasks, p := make([]observed, len(e.tasks)), &e.pending
	for i := range e.tasks {
		tasks[i] = e.observed(i)
	}
	var progress checkpointProgress
	if p.open || !p.committing.IsZero() {
		progress = checkpointProgress{p.id, p.started, make([]bool, len(tasks)), p.committing, p.aligned}
		for i, parts := range p.parts {
			progress.acked[i] = parts != nil
		}
	}
	e.observatory.update(func(v *view) { v.graph, v.tasks, v.checkpoint = e.graph, tasks, progress })
}

func (e *era) observed(task int) observed {
	t := &e.tasks[task]
	o := observed{id: t.id, attempt: t.attempt, last: t.last}
	if t.slot != nil {
		o.worker = e.workers[t.slot.worker]
	}
	return o
}

// keepSamples takes the last of tasks that are about to end.
func (e *era) keepSamples(tasks []int) {
	e.observatory.ending.Lock()
	defer e.observatory.ending.Unlock()
	for _, i := range tasks {
		last := e.observed(i).sample(checkpoint.ID{})
		last.Recent, last.Rate = [3]float64{}, 0
		e.tasks[i].last = &last
	}
	e.publishView()
}

// Metrics may be called at any time, also after the end.
func (s *Scheduler) Metrics() Metrics {
	v, samples := s.observatory.look()
	m := Metrics{Time: s.Clock.Now(), Graph: v.graph, Tasks: make([]TaskMetrics, len(samples))}
	for i, sample := range samples {
		vertex, t := v.graph.jobVertex(i), &m.Tasks[i]
		*t = TaskMetrics{Vertex: vertex.Name, Subtask: v.graph.Vertices[i].Subtask, Total: timesOf(sample.Total), Recent: timesOf(sample.Recent), Rate: sample.Rate}
		if i < len(v.tasks) {
			t.Attempt = v.tasks[i].attempt
		}
		for n, id := range vertex.Nodes {
			node := v.graph.Job.Stream.Nodes[id]
			op := OperatorMetrics{Name: node.Name, Keyed: node.MemoryWeight > 0}
			if n < len(sample.Operators) {
				op.fill(sample.Operators[n], m.Time)
			}
			t.Operators = append(t.Operators, op)
		}
	}
	return m
}

func timesOf[T time.Duration | float64](by [3]T) Times[T] {
	return Times[T]{by[message.Busy], by[message.Idle], by[message.Blocked]}
}

func (m *OperatorMetrics) fill(s message.OperatorSample, now time.Time) {
	m.In, m.Out, m.Late, m.DeadLetters, m.Busy = s.In, s.Out, s.Counts.Late, s.Counts.DeadLetters, s.Share
	m.StateMemory, m.StateStored, m.CacheHits, m.CacheMisses = s.StateMemory, s.StateStored, s.CacheHits, s.CacheMisses
	if s.Watermark != operator.NoTime && s.Watermark != operator.EndOfTime {
		m.Watermark = time.UnixMilli(s.Watermark).UTC()
		m.WatermarkLag = now.Sub(m.Watermark)
	}
	if s.KnowsUnread {
		m.Unread = &s.Unread
	}
	for _, r := range s.Readings {
		m.Custom = append(m.Custom, CustomMetric(r))
	}
}

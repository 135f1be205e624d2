package scheduler

import (
	"slices"
	"sync"
	"time"

	"github.com/weir/weir/checkpoint"
	"github.com/weir/weir/execution"
	"github.com/weir/weir/graph"
	"github.com/weir/weir/internal/execution/launch"
	"github.com/weir/weir/internal/task/message"
	"github.com/weir/weir/internal/task/operator"
)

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
	graph      *topology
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
func (s *Scheduler) Metrics() execution.Metrics {
	v, samples := s.observatory.look()
	m := execution.Metrics{Time: s.Clock.Now(), Graph: v.graph.Graph, Tasks: make([]execution.TaskMetrics, len(samples))}
	for i, sample := range samples {
		vertex, t := v.graph.jobVertex(i), &m.Tasks[i]
		*t = execution.TaskMetrics{Vertex: vertex.Name, Subtask: v.graph.Vertices[i].Subtask, Total: timesOf(sample.Total), Recent: timesOf(sample.Recent), Rate: sample.Rate}
		if i < len(v.tasks) {
			t.Attempt = v.tasks[i].attempt
		}
		for n, id := range vertex.Nodes {
			node := v.graph.Job.Stream.Nodes[id]
			op := execution.OperatorMetrics{Name: node.Name, Keyed: node.MemoryWeight > 0}
			if n < len(sample.Operators) {
				fill(&op, sample.Operators[n], m.Time)
			}
			t.Operators = append(t.Operators, op)
		}
	}
	return m
}

func timesOf[T time.Duration | float64](by [3]T) execution.Times[T] {
	return execution.Times[T]{Busy: by[message.Busy], Idle: by[message.Idle], Blocked: by[message.Blocked]}
}

func fill(m *execution.OperatorMetrics, s message.OperatorSample, now time.Time) {
	m.In = s.In
	m.Out = s.Out
	m.Late = s.Counts.Late
	m.DeadLetters = s.Counts.DeadLetters
	m.Busy = s.Share
	m.StateMemory = s.StateMemory
	m.StateStored = s.StateStored
	m.CacheHits = s.CacheHits
	m.CacheMisses = s.CacheMisses
	if s.Watermark != operator.NoTime && s.Watermark != operator.EndOfTime {
		m.Watermark = time.UnixMilli(s.Watermark).UTC()
		m.WatermarkLag = now.Sub(m.Watermark)
	}
	if s.KnowsUnread {
		m.Unread = &s.Unread
	}
	for _, r := range s.Readings {
		m.Custom = append(m.Custom, execution.CustomMetric(r))
	}
}

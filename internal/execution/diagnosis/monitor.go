// Package diagnosis reports a job's metrics, and finds what holds the job back. It works from a
// view that the scheduler publishes, and from samples that it asks the workers for. So it answers
// however busy the scheduler is, and also after the job's end.
package diagnosis

import (
	"slices"
	"sync"
	"time"

	"github.com/benbjohnson/clock"

	"github.com/weir/weir/checkpoint"
	"github.com/weir/weir/graph"
	"github.com/weir/weir/internal/execution/topology"
	"github.com/weir/weir/internal/task/message"
)

// A Monitor holds the metrics view of a job. Its methods may be called concurrently.
type Monitor struct {
	clock clock.Clock
	// sampling keeps an attempt's last sample from being taken while a reader samples. That reader
	// would find the counts higher than later ones do, or the task gone.
	sampling sync.RWMutex
	mu       sync.Mutex
	view     view
}

// A view is what the scheduler has published. Its slices are replaced, and never changed.
type view struct {
	graph      *topology.Graph
	tasks      []Task
	sources    []SourceTime
	checkpoint Checkpoint
	// committing names the sinks that are in a commit.
	committing []string
	// pausedBy is the sink for which the sources were last paused, and pausedAt is when.
	pausedBy graph.NodeID
	pausedAt time.Time
}

// A Sampler is a worker, as far as metrics go.
type Sampler interface {
	Sample(id message.TaskID, attempt int, checkpoint checkpoint.ID) message.Sample
}

// A Task is the latest attempt at a task.
type Task struct {
	Attempt int
	// Worker is nil if the task has never started.
	Worker Sampler
	// last is the sample that was taken when the attempt was ended.
	last *message.Sample
}

// A Checkpoint is the progress of the one that is under way.
type Checkpoint struct {
	// ID is zero if none is.
	ID      checkpoint.ID
	Started time.Time
	// Acked says which tasks have stored their parts.
	Acked []bool
	// Complete is when its commits began, if they have.
	Complete time.Time
	// Aligned says that its barriers wait for queued records, which another setting would change.
	Aligned bool
}

// A SourceTime is how far the splits of a source have come.
type SourceTime struct {
	Node    graph.NodeID
	Highest int64
	// Lowest is the watermark of the source, or the end of time if nothing holds that back.
	Lowest int64
	// HasSplit says that a split holds it back. Owner is the subtask that has this Split, or -1.
	HasSplit bool
	Split    string
	Owner    int
	// MovedAt is when its watermark last changed. It is zero if it has none, or has ended.
	MovedAt   time.Time
	HasMaxLag bool
}

// NewMonitor returns the monitor of a job whose tasks have not started.
func NewMonitor(clk clock.Clock, g *topology.Graph) *Monitor {
	return &Monitor{clock: clk, view: view{graph: g}}
}

func (m *Monitor) update(change func(*view)) {
	m.mu.Lock()
	defer m.mu.Unlock()
	change(&m.view)
}

// Publish takes the attempts at all tasks of a graph, and keeps the slice.
func (m *Monitor) Publish(g *topology.Graph, tasks []Task, c Checkpoint) {
	m.update(func(v *view) {
		// The number of an attempt never repeats in a job.
		for i := range min(len(tasks), len(v.tasks)) {
			if tasks[i].Attempt == v.tasks[i].Attempt && g == v.graph {
				tasks[i].last = v.tasks[i].last
			}
		}
		v.graph = g
		v.tasks = tasks
		v.checkpoint = c
	})
}

// PublishSources takes the times of all sources, and keeps the slice.
func (m *Monitor) PublishSources(times []SourceTime) { m.update(func(v *view) { v.sources = times }) }

// MarkPaused records that the sources are paused from now on, for a sink whose buffers are full.
func (m *Monitor) MarkPaused(sink graph.NodeID) {
	m.update(func(v *view) {
		v.pausedBy = sink
		v.pausedAt = m.clock.Now()
	})
}

// MarkCommitting records that the sink is in a commit, so that the diagnosis can name it. Call done
// when the commit ends.
func (m *Monitor) MarkCommitting(sink string) (done func()) {
	m.update(func(v *view) { v.committing = append(slices.Clip(v.committing), sink) })
	return func() {
		m.update(func(v *view) {
			v.committing = slices.DeleteFunc(slices.Clone(v.committing), func(s string) bool { return s == sink })
		})
	}
}

// KeepSamples takes the last samples of published attempts that are about to end, since their
// workers will then forget them.
func (m *Monitor) KeepSamples(tasks []int) {
	m.sampling.Lock()
	defer m.sampling.Unlock()
	v := m.current()
	kept := slices.Clone(v.tasks)
	for _, task := range tasks {
		last := v.sample(task, checkpoint.ID{})
		last.Recent = [3]float64{}
		last.Rate = 0
		kept[task].last = &last
	}
	m.update(func(v *view) { v.tasks = kept })
}

func (m *Monitor) current() view {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.view
}

// sample returns the view, and a sample of each task.
func (m *Monitor) sample() (view, []message.Sample) {
	m.sampling.RLock()
	defer m.sampling.RUnlock()
	v := m.current()
	samples := make([]message.Sample, len(v.graph.Vertices))
	for task := range v.tasks {
		samples[task] = v.sample(task, v.checkpoint.ID)
	}
	return v, samples
}

func (v *view) sample(task int, id checkpoint.ID) message.Sample {
	t := v.tasks[task]
	switch {
	case t.last != nil:
		return *t.last
	case t.Worker != nil:
		return t.Worker.Sample(v.graph.ID(task), t.Attempt, id)
	}
	return message.Sample{}
}

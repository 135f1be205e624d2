package diagnosis

import (
	"time"

	"github.com/weir/weir/execution"
	"github.com/weir/weir/internal/task/message"
	"github.com/weir/weir/internal/task/operator"
)

// Metrics returns what the tasks have measured.
func (m *Monitor) Metrics() execution.Metrics {
	v, samples := m.sample()
	all := execution.Metrics{Time: m.clock.Now(), Graph: v.graph.Graph, Tasks: make([]execution.TaskMetrics, len(samples))}
	for i, sample := range samples {
		vertex, t := v.graph.JobVertex(i), &all.Tasks[i]
		*t = execution.TaskMetrics{Vertex: vertex.Name, Subtask: v.graph.Vertices[i].Subtask, Total: timesOf(sample.Total), Recent: timesOf(sample.Recent), Rate: sample.Rate}
		if i < len(v.tasks) {
			t.Attempt = v.tasks[i].Attempt
		}
		for n, id := range vertex.Nodes {
			node := v.graph.Job.Stream.Nodes[id]
			op := execution.OperatorMetrics{Name: node.Name, Keyed: node.MemoryWeight > 0}
			if n < len(sample.Operators) {
				fill(&op, sample.Operators[n], all.Time)
			}
			t.Operators = append(t.Operators, op)
		}
	}
	return all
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
	m.StateDownloading = s.StateDownloading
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

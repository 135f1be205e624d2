package scheduler

import (
	"slices"
	"time"

	"github.com/weir/weir/checkpoint"
	"github.com/weir/weir/graph"
	"github.com/weir/weir/internal/checkpoint/snapshot"
	"github.com/weir/weir/internal/task/message"
)

const (
	// Publishing takes time for each task, so doing it for each event would take their square. It is
	// done once there is an event for every tasksPerEvent tasks, or else after publishDelay.
	tasksPerEvent = 64
	publishDelay  = 100 * time.Millisecond
)

// A publisher shows a run to other goroutines: in the status, the metrics view, and the addresses
// for queries. It is the checkpoint driver's observer.
type publisher struct {
	run *run
	// baseCounts are those that the run has resumed, by node.
	baseCounts []snapshot.Counts
	// behind counts the events that have not been published, but will be by due.
	behind int
	due    time.Time
}

// publish shows the tasks and the checkpoint as they are now.
func (p *publisher) publish() {
	r, status := p.run, p.run.job.status
	p.behind = 0
	p.due = time.Time{}
	r.job.queries.Publish(r.graph, r.tasks.Addresses())
	p.publishMetricsView()
	counts := slices.Clone(p.baseCounts)
	r.tasks.AddCounts(counts)
	status.setCounts(r.graph.Job, counts)
	status.Attempts = r.tasks.Attempts()
	status.publish()
}

func (p *publisher) publishMetricsView() {
	r := p.run
	r.job.monitor.Publish(r.graph, r.tasks.Monitored(), r.checkpoints.Progress())
}

// note counts an event, unless it is of a kind that comes many times a second and changes no status.
func (p *publisher) note(event message.Event) {
	switch event.Body.(type) {
	case message.Progress, message.LoopActive, message.Probed:
	default:
		p.behind++
	}
}

func (p *publisher) publishIfBehind() {
	if p.behind*tasksPerEvent >= len(p.run.graph.Vertices) {
		p.publish()
	}
}

// step publishes what has waited long enough. It returns when to call it again, or zero.
func (p *publisher) step(now time.Time) (next time.Time) {
	switch {
	case p.behind == 0:
	case p.due.IsZero():
		p.due = now.Add(publishDelay)
	case !now.Before(p.due):
		p.publish()
	}
	return p.due
}

func (p *publisher) CheckpointTriggered() { p.publishMetricsView() }

func (p *publisher) CheckpointEnded(report checkpoint.Report) {
	s := p.run.job
	if report.Err == nil {
		s.checkpointed = true
		s.policy.Checkpointed()
	}
	s.status.Checkpoints = withReport(s.status.Checkpoints, report)
	p.publish()
	s.status.announce()
}

func (p *publisher) CheckpointCommitted(took time.Duration) {
	status := p.run.job.status
	status.Checkpoints = withCommit(status.Checkpoints, took)
	p.publishMetricsView()
	status.publish()
}

func (p *publisher) SourcesPaused(forSink graph.NodeID) { p.run.job.monitor.MarkPaused(forSink) }

package scheduler

import (
	"fmt"
	"runtime"
	"runtime/metrics"
	"slices"
	"time"

	"github.com/weir/weir/execution"
	"github.com/weir/weir/graph"
	"github.com/weir/weir/internal/task/message"
	"github.com/weir/weir/internal/task/operator"
)

// From these on, something is worth a finding.
const (
	saturated      = 0.8 // of a task's recent time busy
	pressed        = 0.2 // or blocked
	skewed         = 2.5 // times the mean rate of its siblings
	starved        = 0.5 // of their time idle, or else the siblings' rates are not what they are sent
	leastRate      = 10  // records a second, below which that may be chance
	heldBack       = 10 * time.Second
	slowCheckpoint = time.Second
	settled        = time.Second // in an attempt, before which its shares say little
)

// Diagnose returns what holds the job back now. It may be called at any time.
func (s *Scheduler) Diagnose() []execution.Finding {
	status := s.Status()
	var findings []execution.Finding
	for _, stuck := range status.Stuck {
		where := fmt.Sprintf("%q", stuck.Operator)
		if stuck.Subtask >= 0 {
			where = fmt.Sprintf("subtask %d of %s", stuck.Subtask, where)
		}
		findings = append(findings, execution.Finding{Trouble: execution.StuckCall, Operator: stuck.Operator, Subtask: stuck.Subtask,
			Text: fmt.Sprintf("A call in %s has not returned for %v.", where, rough(s.Clock.Since(stuck.Since)))})
	}
	if status.State != execution.Running && status.State != execution.Stopping {
		return findings
	}
	waiting := []metrics.Sample{{Name: "/sched/goroutines/runnable:goroutines"}}
	metrics.Read(waiting)
	c := chart{now: s.Clock.Now(), program: s.Program, stuck: status.Stuck, cores: runtime.GOMAXPROCS(0), runnable: int(waiting[0].Value.Uint64())}
	if s.Cluster != nil {
		c.runnable = 0 // these are not the cores that run the tasks
	}
	c.view, c.samples = s.observatory.look()
	return slices.Concat(findings, c.bottlenecks(), c.skews(), c.heldWatermarks(), c.slowCheckpoint())
}

// A chart is all that a diagnosis goes by.
type chart struct {
	view
	samples []message.Sample
	now     time.Time
	program *operator.Program
	stuck   []execution.Stuck
	// runnable goroutines wait for one of the cores.
	cores, runnable int
}

func (c *chart) name(node graph.NodeID) string { return c.graph.Job.Stream.Nodes[node].Name }

func (c *chart) subtasks(vertex graph.VertexID) []message.Sample {
	return c.samples[c.graph.first[vertex]:][:c.graph.Job.Vertices[vertex].Parallelism]
}

// age returns how long an attempt has run.
func age(s message.Sample) time.Duration { return s.Total[0] + s.Total[1] + s.Total[2] }

// mean returns the share that subtasks have spent on an activity.
func mean(subtasks []message.Sample, a message.Activity) (share float64) {
	for _, s := range subtasks {
		share += s.Recent[a] / float64(len(subtasks))
	}
	return share
}

// most returns the subtask that has spent the most on an activity, and its share.
func (c *chart) most(vertex graph.VertexID, a message.Activity) (subtask int, share float64) {
	for i, s := range c.subtasks(vertex) {
		if s.Recent[a] > share && age(s) >= settled {
			subtask, share = i, s.Recent[a]
		}
	}
	return subtask, share
}

// busiest returns the operator of a task that has recently taken the most of its time.
func (c *chart) busiest(vertex graph.VertexID, subtask int) (node graph.NodeID, share float64) {
	nodes := c.graph.Job.Vertices[vertex].Nodes
	node = nodes[0]
	for i, op := range c.subtasks(vertex)[subtask].Operators {
		if op.Share > share {
			node, share = nodes[i], op.Share
		}
	}
	return node, share
}

func percent(share float64) string { return fmt.Sprintf("%.0f%%", 100*share) }

func rough(d time.Duration) time.Duration {
	if d < time.Minute {
		return d.Round(100 * time.Millisecond)
	}
	return d.Round(time.Second)
}

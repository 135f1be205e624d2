package diagnosis

import (
	"fmt"
	"runtime"
	"runtime/metrics"
	"slices"
	"time"

	"github.com/weir/weir/execution"
	"github.com/weir/weir/graph"
	"github.com/weir/weir/internal/task/message"
)

// These are the thresholds of the findings.
const (
	// A task is saturated from this share of its recent time busy, and pressed from this share blocked.
	saturated = 0.8
	pressed   = 0.2
	// A subtask is skewed from this multiple of its siblings' mean rate. They must be idle for the
	// starved share of their time, or else their rates are not what they are sent. Below leastRate
	// records a second, a difference may be chance.
	skewed    = 2.5
	starved   = 0.5
	leastRate = 10
	// A watermark is held back once it is this far behind the newest split, and has stood for quietTime.
	heldBack       = 10 * time.Second
	slowCheckpoint = time.Second
	// A source is quiet once its watermark has stood for this long, with its tasks idle.
	quietTime = 10 * time.Second
	// An attempt's shares say little until it has run this long.
	settled = time.Second
)

// Diagnose returns what holds the job back now. inProcess says that its tasks run in this process.
func (m *Monitor) Diagnose(status execution.Status, inProcess bool) []execution.Finding {
	now := m.clock.Now()
	var findings []execution.Finding
	for _, stuck := range status.Stuck {
		where := fmt.Sprintf("%q", stuck.Operator)
		if stuck.Subtask >= 0 {
			where = fmt.Sprintf("subtask %d of %s", stuck.Subtask, where)
		}
		findings = append(findings, execution.Finding{Trouble: execution.StuckCall, Operator: stuck.Operator, Subtask: stuck.Subtask,
			Text: fmt.Sprintf("A call in %s has not returned for %v.", where, rough(now.Sub(stuck.Since)))})
	}
	if status.State != execution.Running && status.State != execution.Stopping {
		return findings
	}
	e := evidence{now: now, stuck: status.Stuck, cores: runtime.GOMAXPROCS(0)}
	if inProcess {
		waiting := []metrics.Sample{{Name: "/sched/goroutines/runnable:goroutines"}}
		metrics.Read(waiting)
		e.runnable = int(waiting[0].Value.Uint64())
	}
	e.view, e.samples = m.sample()
	awaiting := e.awaitingWatermarks()
	held := e.heldWatermarks(awaiting)
	return slices.Concat(findings, e.bottlenecks(), e.skews(), held, e.quietInputs(awaiting, held), e.slowCheckpoint())
}

// evidence is all that a diagnosis goes by.
type evidence struct {
	view
	samples []message.Sample
	now     time.Time
	stuck   []execution.Stuck
	// runnable counts the goroutines that wait for one of the cores.
	cores, runnable int
}

func (e *evidence) name(node graph.NodeID) string { return e.graph.Job.Stream.Nodes[node].Name }

func (e *evidence) subtasks(vertex graph.VertexID) []message.Sample {
	return e.samples[e.graph.Task(vertex, 0):][:e.graph.Job.Vertices[vertex].Parallelism]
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
func (e *evidence) most(vertex graph.VertexID, a message.Activity) (subtask int, share float64) {
	for i, s := range e.subtasks(vertex) {
		if s.Recent[a] > share && age(s) >= settled {
			subtask, share = i, s.Recent[a]
		}
	}
	return subtask, share
}

// busiest returns the operator of a task that has recently taken the most of its time.
func (e *evidence) busiest(vertex graph.VertexID, subtask int) (node graph.NodeID, share float64) {
	nodes := e.graph.Job.Vertices[vertex].Nodes
	node = nodes[0]
	for i, op := range e.subtasks(vertex)[subtask].Operators {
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

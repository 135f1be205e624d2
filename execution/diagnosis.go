package execution

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/weir/weir/graph"
	"github.com/weir/weir/internal/message"
	"github.com/weir/weir/internal/operator"
	"github.com/weir/weir/internal/snapshot"
)

// A Trouble is a kind of [Finding].
type Trouble string

// The troubles.
const (
	// Bottleneck is an operator that sets the job's pace.
	Bottleneck Trouble = "bottleneck"
	// HeldWatermark is a split that keeps event time behind that of the others.
	HeldWatermark Trouble = "watermark"
	// SlowCheckpoint is what the checkpoint under way waits for.
	SlowCheckpoint Trouble = "checkpoint"
	// Skew is a subtask that gets far more records than its siblings.
	Skew Trouble = "skew"
	// Hang is a call that does not return.
	Hang Trouble = "stuck"
)

// A Finding names one thing that holds a job back.
type Finding struct {
	Trouble Trouble
	// Text says it all, in a sentence or two.
	Text string
	// Operator is empty if none is to blame. Subtask counts from zero, and is -1 if no single
	// one is.
	Operator string
	Subtask  int
	// Split is set for a held watermark, if a split holds it.
	Split string
	// Sender and SenderSubtask name the channel that a checkpoint waits for, if it does.
	Sender        string
	SenderSubtask int
}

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
func (s *Scheduler) Diagnose() []Finding {
	status := s.Status()
	var findings []Finding
	for _, stuck := range status.Stuck {
		where := fmt.Sprintf("%q", stuck.Operator)
		if stuck.Subtask >= 0 {
			where = fmt.Sprintf("subtask %d of %s", stuck.Subtask, where)
		}
		findings = append(findings, Finding{Trouble: Hang, Operator: stuck.Operator, Subtask: stuck.Subtask,
			Text: fmt.Sprintf("A call in %s has not returned for %v.", where, rough(s.Clock.Since(stuck.Since)))})
	}
	if status.State != Running && status.State != Stopping {
		return findings
	}
	c := chart{now: s.Clock.Now(), program: s.Program, stuck: status.Stuck}
	c.view, c.samples = s.observatory.look()
	return slices.Concat(findings, c.bottlenecks(), c.skews(), c.heldWatermarks(), c.slowCheckpoint())
}

// A chart is all that a diagnosis goes by.
type chart struct {
	view
	samples []message.Sample
	now     time.Time
	program *operator.Program
	stuck   []Stuck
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

// bottlenecks prefers a saturated chain that holds others back to a source that only
// reads as fast as it can.
func (c *chart) bottlenecks() []Finding {
	var holding, reading, inTurns []Finding
	job, sourcesBlocked := c.graph.Job, false
	for id, v := range job.Vertices {
		vertex := graph.VertexID(id)
		if _, blocked := c.most(vertex, message.Blocked); len(v.Inputs) == 0 && blocked >= pressed {
			sourcesBlocked = true
		}
		subtask, busy := c.most(vertex, message.Busy)
		node, share := c.busiest(vertex, subtask)
		held, most, piped := c.feeder(v)
		if busy < saturated {
			subtasks := c.subtasks(vertex)
			if each := mean(subtasks, message.Busy); most >= saturated && each*float64(len(subtasks)) >= saturated && mean(subtasks, message.Blocked) < pressed {
				inTurns = append(inTurns, Finding{Trouble: Bottleneck, Operator: c.name(node), Subtask: -1,
					Text: fmt.Sprintf("%q is the bottleneck: its subtasks are busy only %s of the time, but %q waits for one after another %s of the time.", c.name(node), percent(each), held, percent(most))})
			}
			continue
		}
		f := Finding{Trouble: Bottleneck, Operator: c.name(node), Subtask: subtask}
		f.Text = fmt.Sprintf("%q is the bottleneck: its subtask %d is busy %s of the time", f.Operator, subtask, percent(busy))
		if len(v.Nodes) > 1 && share > 0 {
			f.Text += fmt.Sprintf(", %s of that in this operator", percent(share))
		}
		if most >= pressed {
			f.Text += fmt.Sprintf(", and %q waits for it %s of the time.", held, percent(most))
			holding = append(holding, f)
		} else if f.Text += "."; !piped {
			reading = append(reading, f)
		}
	}
	switch {
	case len(holding) > 0:
		return holding
	case sourcesBlocked && !c.fullAt.IsZero() && (c.now.Sub(c.fullAt) < heldBack || !c.checkpoint.id.IsZero()):
		return []Finding{{Trouble: Bottleneck, Operator: c.name(c.full), Subtask: -1,
			Text: fmt.Sprintf("%q is the bottleneck: its buffers fill faster than they are committed, so the sources are paused.", c.name(c.full))}}
	case len(reading) > 0:
		return reading
	}
	return inTurns
}

// feeder returns the most blocked of the operators that feed a chain through channels, if any do.
func (c *chart) feeder(v graph.Vertex) (name string, blocked float64, piped bool) {
	job := c.graph.Job
	for _, set := range v.Inputs {
		if in := job.DataSets[set]; in.Shuffle == graph.Pipelined {
			piped = true
			if _, share := c.most(in.Producer, message.Blocked); share > blocked {
				name, blocked = c.name(job.Stream.Edges[in.Edge].From), share
			}
		}
	}
	return name, blocked, piped
}

func (c *chart) skews() (findings []Finding) {
	for id, v := range c.graph.Job.Vertices {
		subtasks, total, top := c.subtasks(graph.VertexID(id)), 0.0, 0
		for i, s := range subtasks {
			if total += s.Rate; s.Rate > subtasks[top].Rate {
				top = i
			}
		}
		// Skew that a forward edge only passes on has its cause further up, and a global edge is meant to.
		causes := slices.ContainsFunc(v.Inputs, func(set int) bool {
			in := c.graph.Job.DataSets[set]
			return in.Pattern == graph.AllToAll && in.Shuffle == graph.Pipelined && c.graph.Job.Stream.Edges[in.Edge].Partitioner != graph.Global
		})
		rate := subtasks[top].Rate
		if !causes || len(subtasks) == 1 || rate < leastRate || rate < skewed*(total-rate)/float64(len(subtasks)-1) {
			continue
		}
		if age(subtasks[top]) < settled || mean(slices.Concat(subtasks[:top], subtasks[top+1:]), message.Idle) < starved {
			continue
		}
		f := Finding{Trouble: Skew, Operator: c.name(v.Nodes[0]), Subtask: top}
		f.Text = fmt.Sprintf("%q is skewed: its subtask %d gets %s of the records, where an even share is %s.", f.Operator, top, percent(rate/total), percent(1/float64(len(subtasks))))
		if c.graph.weight(v) > 0 {
			f.Text += " Look for a hot key."
		}
		findings = append(findings, f)
	}
	return findings
}

// heldWatermarks compares the splits that lead to each operator with windows or event-time timers.
func (c *chart) heldWatermarks() (findings []Finding) {
	if c.graph.Job.Staged {
		return nil // time stands still at a blocking edge, whatever the splits do
	}
	stream := c.graph.Job.Stream
	for id, n := range stream.Nodes {
		if !slices.ContainsFunc(c.program.Nodes[id].Signature.States, func(s snapshot.State) bool {
			return s.Kind == snapshot.TimerState || s.Kind == snapshot.ScheduleState
		}) {
			continue
		}
		upstream := stream.Upstream(graph.NodeID(id))
		sources := slices.DeleteFunc(slices.Clone(c.sources), func(s sourceTime) bool { return !upstream[s.node] })
		if len(sources) == 0 {
			continue
		}
		slowest := slices.MinFunc(sources, func(a, b sourceTime) int { return cmp.Compare(a.lowest, b.lowest) })
		newest := slices.MaxFunc(sources, func(a, b sourceTime) int { return cmp.Compare(a.highest, b.highest) }).highest
		name := c.name(slowest.node)
		if operator.Plus(slowest.lowest, heldBack.Milliseconds()) > newest || slices.ContainsFunc(findings, func(f Finding) bool { return f.Operator == name }) {
			continue
		}
		f := Finding{Trouble: HeldWatermark, Operator: name, Subtask: slowest.owner, Split: slowest.split}
		who, why := fmt.Sprintf("Split %q of %q", f.Split, name), "it has given no watermark yet. If it is just quiet, use IdleAfter"
		switch {
		case !slowest.hasSplit:
			who, why = fmt.Sprintf("Source %q", name), "it has nothing to read. If it is just quiet, use IdleAfter"
		case slowest.owner < 0:
			why = "it waits for a subtask to read it"
		case slowest.lowest != operator.NoTime:
			at := time.UnixMilli(slowest.lowest).UTC()
			why = fmt.Sprintf("it is at %s, %v behind the newest split", at.Format(time.RFC3339), rough(time.UnixMilli(newest).Sub(at)))
		}
		f.Text = fmt.Sprintf("%s holds back the watermark of %q: %s.", who, n.Name, why)
		findings = append(findings, f)
	}
	return findings
}

// slowCheckpoint blames the first task that has not taken its snapshot, since those after it
// wait for it, and else one that has not stored it.
func (c *chart) slowCheckpoint() []Finding {
	p := c.checkpoint
	if p.id.IsZero() || c.now.Sub(p.started) < slowCheckpoint {
		return nil
	}
	f, what := Finding{Trouble: SlowCheckpoint, Subtask: -1}, "the checkpoint storage, to write its metadata"
	task := slices.Index(p.acked, false)
	for i, s := range slices.Backward(c.samples) {
		if !p.acked[i] && s.Timing.Taken.IsZero() {
			task = i
		}
	}
	switch {
	case !p.complete.IsZero() && c.now.Sub(p.complete) < slowCheckpoint:
		return nil
	case !p.complete.IsZero():
		f.Text = fmt.Sprintf("Checkpoint %v is complete, but its commits, savepoints and clean-up have taken %v so far, and the next waits for them.", p.id, rough(c.now.Sub(p.complete)))
		return []Finding{f}
	case task >= 0:
		v, s := c.graph.Vertices[task], c.samples[task]
		head := c.graph.jobVertex(task).Nodes[0]
		busiest, _ := c.busiest(v.JobVertex, v.Subtask)
		why := "which has not got round to it"
		stuck, hangs := c.stuckIn(task)
		switch {
		case !s.Timing.Taken.IsZero():
			why = "which is uploading its state"
		case hangs:
			head, why = stuck, "which is stuck in a call"
		case !s.Timing.Snapshot.IsZero():
			head, why = busiest, "which is taking its snapshot"
		case s.Awaited != nil:
			edge := c.edge(s.Awaited.Vertex, v.JobVertex)
			f.Sender, f.SenderSubtask = c.name(edge.From), s.Awaited.Subtask
			ahead := "one batch"
			if s.Queued > 1 {
				ahead = fmt.Sprintf("about %d batches", s.Queued)
			}
			why = fmt.Sprintf("where the barrier from subtask %d of %q is queued behind %s", f.SenderSubtask, f.Sender, ahead)
			if blocked := s.Recent[message.Blocked]; blocked >= pressed {
				why += fmt.Sprintf(". That subtask of %q is blocked by what comes after it %s of the time", c.name(head), percent(blocked))
			}
			// A record that is being processed cannot be passed.
			if p.aligned && s.Queued > 1 && edge.Partitioner.Overtakable() {
				why += ". Unaligned checkpoints would pass the queue"
			}
		default:
			head = busiest
		}
		f.Operator, f.Subtask = c.name(head), v.Subtask
		what = fmt.Sprintf("subtask %d of %q, %s", f.Subtask, f.Operator, why)
	}
	f.Text = fmt.Sprintf("Checkpoint %v has taken %v, and waits for %s.", p.id, rough(c.now.Sub(p.started)), what)
	return []Finding{f}
}

// stuckIn returns the operator in which a task's present attempt is stuck, if it is.
func (c *chart) stuckIn(task int) (_ graph.NodeID, ok bool) {
	for _, node := range c.graph.jobVertex(task).Nodes {
		if slices.ContainsFunc(c.stuck, func(s Stuck) bool {
			return s.Operator == c.name(node) && s.Subtask == c.graph.Vertices[task].Subtask && c.now.Sub(s.Since) <= age(c.samples[task])
		}) {
			return node, true
		}
	}
	return 0, false
}

// edge returns one by which a chain feeds another.
func (c *chart) edge(from, to graph.VertexID) graph.Edge {
	job := c.graph.Job
	i := slices.IndexFunc(job.DataSets, func(set graph.DataSet) bool { return set.Producer == from && set.Consumer == to })
	return job.Stream.Edges[job.DataSets[i].Edge]
}

func percent(share float64) string { return fmt.Sprintf("%.0f%%", 100*share) }

func rough(d time.Duration) time.Duration {
	if d < time.Minute {
		return d.Round(100 * time.Millisecond)
	}
	return d.Round(time.Second)
}

// Package deployment keeps the attempts at a run's tasks. It deploys them into slots, sends them
// commands, tells their events from stale ones, and cancels them.
package deployment

import (
	"errors"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/weir/weir/execution"
	"github.com/weir/weir/graph"
	"github.com/weir/weir/internal/checkpoint/snapshot"
	"github.com/weir/weir/internal/execution/eventloop"
	"github.com/weir/weir/internal/execution/guard"
	"github.com/weir/weir/internal/execution/launch"
	"github.com/weir/weir/internal/execution/slots"
	"github.com/weir/weir/internal/execution/topology"
	"github.com/weir/weir/internal/task/fault"
	"github.com/weir/weir/internal/task/message"
	"github.com/weir/weir/internal/task/shuffle"
)

// Config is what the tasks of one run are deployed with.
type Config struct {
	Graph *topology.Graph
	// Runners are the workers, and Offers are their slots. Without offers there is one worker,
	// which has all the slots that the job can use.
	Runners []launch.Runner
	Offers  []graph.Worker
	// Homes is nil unless the workers are those of a cluster.
	Homes       slots.Homes
	StateMemory int64
	// NextAttempt returns the number and the seed of a deployment. No number repeats in a job.
	NextAttempt func() (number int, seed uint64)
	// BeforeEnd is told of attempts while their workers still know them.
	BeforeEnd func(tasks []int)
	Guard     *guard.Guard
	Loop      *eventloop.Loop
	Faults    fault.Injector
}

// Tasks are the tasks of one run, by their indexes in its graph.
type Tasks struct {
	cfg     Config
	runners []launch.Runner
	slots   *slots.Tracker
	tasks   []task

	// These two are for a staged job. mayStart says that more tasks may be able to start, and
	// retiring counts the finished regions that have yet to end.
	mayStart bool
	retiring int
}

// A task is the scheduler's side of one subtask.
type task struct {
	id      message.TaskID
	attempt int
	state   execution.State
	// cancelled says that the attempt has been given up, so its messages are stale.
	cancelled bool
	// retired says the same of one that has finished, with its region, in a staged job.
	retired bool
	// slot is where it runs or last ran. It is nil until the task first starts.
	slot *slots.Slot
	// result is its part of the last checkpoint, once a task of a staged job has finished.
	result message.Finished
	counts tally
}

// live reports whether the task has an attempt that messages are for.
func (t *task) live() bool { return !t.cancelled && t.state != execution.Waiting }

// New returns the tasks of a graph, all waiting.
func New(cfg Config) *Tasks {
	d := &Tasks{cfg: cfg, runners: slices.Clone(cfg.Runners), slots: slots.NewTracker(cfg.Graph, cfg.Offers, cfg.Homes)}
	for i := range cfg.Graph.Vertices {
		d.tasks = append(d.tasks, task{id: cfg.Graph.ID(i), state: execution.Waiting})
	}
	return d
}

// Start deploys attempts at the tasks whose turn it is, from the first checkpoint of the epoch, and
// returns them. placed is called once they have their slots, before any of them runs. stalled says
// that some tasks lack slots, and that no other task will free one.
func (d *Tasks) Start(first *snapshot.Metadata, placed func()) (started []int, stalled bool) {
	d.mayStart = false
	started, err := d.slots.Start()
	if len(started) == 0 {
		return nil, err != nil && d.slots.Stalled()
	}
	attempt, seed := d.cfg.NextAttempt()
	assigned := make([][]message.Assignment, len(d.runners))
	for n, memory := range d.slots.DivideMemory(d.cfg.StateMemory, started) {
		t := &d.tasks[started[n]]
		t.attempt = attempt
		t.state = execution.Starting
		t.cancelled = false
		t.slot = d.slots.SlotOf(started[n])
		t.counts.rewind()
		assigned[t.slot.Worker] = append(assigned[t.slot.Worker], message.Assignment{TaskID: t.id, StateMemory: memory})
	}
	placed()

	deployment := message.Deployment{Attempt: attempt, Graph: d.cfg.Graph.Job, Seed: seed, Restore: first, Placement: d.placement()}
	// All workers know their tasks before any starts, so that no channel finds its other end missing.
	var starts []func()
	for w, runner := range d.runners {
		if len(assigned[w]) > 0 {
			deployment.Tasks = assigned[w]
			starts = append(starts, runner.Deploy(d.cfg.Loop.Context(), deployment))
		}
	}
	for _, start := range starts {
		start()
	}
	for _, task := range started {
		d.tellReadable(task)
	}
	return started, false
}

// placement says where each task runs, or last ran. One that never has is in worker 0.
func (d *Tasks) placement() message.Placement {
	p := message.Placement{Tasks: make([][]int, len(d.cfg.Graph.Job.Vertices))}
	for _, w := range d.slots.Workers() {
		p.Workers = append(p.Workers, w.Name)
	}
	for _, t := range d.tasks {
		worker := 0
		if t.slot != nil {
			worker = t.slot.Worker
		}
		p.Tasks[t.id.Vertex] = append(p.Tasks[t.id.Vertex], worker)
	}
	return p
}

// Send sends a command to a task, unless it has no live attempt.
func (d *Tasks) Send(task int, body message.CommandBody) {
	if t := &d.tasks[task]; t.live() {
		d.cfg.Faults.Command(message.Command{Attempt: t.attempt, Task: t.id, Body: body}, d.runners[t.slot.Worker].Send)
	}
}

// Broadcast sends a command to all tasks.
func (d *Tasks) Broadcast(body message.CommandBody) {
	for task := range d.tasks {
		d.Send(task, body)
	}
}

// Receive returns the task that an event comes from, or false if the event is stale. It notes what
// the event says of the task's state and counts.
func (d *Tasks) Receive(event message.Event) (task int, ok bool) {
	task, ok = d.cfg.Graph.Find(event.Task)
	if !ok {
		return 0, false
	}
	t := &d.tasks[task]
	if event.Attempt != t.attempt || !t.live() || t.retired {
		return 0, false
	}
	switch body := event.Body.(type) {
	case message.Running:
		t.state = execution.Running
	case message.Failed:
		t.state = execution.Failed
	case message.Counted:
		t.counts.report(body.Counts)
	case message.Finished:
		t.state = execution.Finished
		if d.cfg.Graph.Job.Staged {
			d.finishStaged(task, body)
		}
	}
	return task, true
}

// All returns the indexes of all tasks.
func (d *Tasks) All() []int { return d.where(func(*task) bool { return true }) }

// Cancelled returns the tasks whose attempts have been given up.
func (d *Tasks) Cancelled() []int { return d.where(func(t *task) bool { return t.cancelled }) }

func (d *Tasks) where(match func(*task) bool) (tasks []int) {
	for i := range d.tasks {
		if match(&d.tasks[i]) {
			tasks = append(tasks, i)
		}
	}
	return tasks
}

// AllAre reports whether every task has a live attempt in one of the states.
func (d *Tasks) AllAre(states ...execution.State) bool {
	return !slices.ContainsFunc(d.tasks, func(t task) bool { return t.cancelled || !slices.Contains(states, t.state) })
}

// IsRunning reports whether a task has restored its state, and has neither finished nor been given up.
func (d *Tasks) IsRunning(task int) bool {
	return !d.tasks[task].cancelled && d.tasks[task].state == execution.Running
}

// LostWith returns, in order, the tasks that must restart because one has failed with cause.
func (d *Tasks) LostWith(failed int, cause error) []int {
	roots := []int{failed}
	if lost, ok := errors.AsType[*shuffle.Lost](cause); ok {
		producer := d.cfg.Graph.Job.DataSets[lost.Partition.DataSet].Producer
		roots = append(roots, d.cfg.Graph.Task(producer, lost.Partition.Producer))
	}
	return d.slots.Rerun(roots...)
}

// SparesAny reports whether any live task is not among the lost ones, which are given in order.
func (d *Tasks) SparesAny(lost []int) bool {
	for task := range d.tasks {
		if _, isLost := slices.BinarySearch(lost, task); !isLost && d.tasks[task].live() {
			return true
		}
	}
	return false
}

// Cancel gives up attempts. wait blocks until they have ended.
func (d *Tasks) Cancel(tasks []int) (wait func()) {
	d.slots.Lose(tasks)
	for _, task := range tasks {
		t := &d.tasks[task]
		t.cancelled = true
		if t.state == execution.Starting || t.state == execution.Running {
			t.state = execution.Stopped
		}
	}
	return d.end(tasks)
}

// end has the workers end attempts. One that does not end is left behind, which fails the job.
func (d *Tasks) end(tasks []int) (wait func()) {
	d.cfg.BeforeEnd(tasks)
	ids := make([][]message.TaskID, len(d.runners))
	for _, task := range tasks {
		if t := &d.tasks[task]; t.slot != nil {
			ids[t.slot.Worker] = append(ids[t.slot.Worker], t.id)
		}
	}
	var waits []func() error
	for w, runner := range d.runners {
		if len(ids[w]) > 0 {
			waits = append(waits, runner.Cancel(ids[w], d.cfg.Guard.Patience()))
		}
	}
	return func() {
		// The workers' patience must run out side by side.
		var waiting errgroup.Group
		for _, wait := range waits {
			waiting.Go(wait)
		}
		if err := waiting.Wait(); err != nil {
			d.cfg.Guard.LeaveBehind(err)
		}
	}
}

// Reset makes cancelled tasks ready to start again, once their attempts have ended. In a staged job
// they then wait for their turn like any others.
func (d *Tasks) Reset(tasks []int) {
	d.ReleaseOutput(tasks)
	d.slots.Reset(tasks)
	if !d.cfg.Graph.Job.Staged {
		return
	}
	d.mayStart = true
	for _, task := range tasks {
		t := &d.tasks[task]
		t.state = execution.Waiting
		t.cancelled = false
		t.retired = false
		t.counts.rewind()
	}
}

package scheduler

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/weir/weir/execution"
	"github.com/weir/weir/internal/task/message"
)

// A task is the scheduler's side of one subtask.
type task struct {
	id      message.TaskID
	attempt int
	state   execution.State
	// gone says that the attempt has been cancelled, so its messages are stale.
	gone bool
	// retired says the same of one that has finished, with its region, in a staged job.
	retired bool
	slot    *slot // nil until it first starts
	// result is its part of the last checkpoint, once a task of a staged job has finished.
	result message.Finished
	last   *message.Sample // once the attempt has ended
	tally
}

func (e *era) makeTasks() {
	e.index, e.stages, e.deployed = map[message.TaskID]int{}, newStages(e.graph, e.Workers), e.Clock.Now()
	if e.Cluster != nil {
		e.stages.homes = e.homes
		e.stages.memoryEach = true
	}
	for i, v := range e.graph.Vertices {
		id := message.TaskID{Vertex: v.JobVertex, Subtask: v.Subtask}
		e.tasks = append(e.tasks, task{id: id, state: execution.Waiting})
		e.index[id] = i
		if src := e.sourceAt(id.Vertex); src != nil {
			src.lose(id.Subtask) // until it starts
		}
	}
	for _, l := range e.Graph.Stream.Loops {
		e.loops = append(e.loops, newLoop(e.graph, l))
	}
}

// live reports whether the task has an attempt that messages are for.
func (t *task) live() bool { return !t.gone && t.state != execution.Waiting }

func (e *era) allTasks() []int { return e.tasksWhere(func(int) bool { return true }) }

func (e *era) tasksWhere(match func(task int) bool) (tasks []int) {
	for i := range e.tasks {
		if match(i) {
			tasks = append(tasks, i)
		}
	}
	return tasks
}

func (e *era) allTasksAre(states ...execution.State) bool {
	return !slices.ContainsFunc(e.tasks, func(t task) bool { return t.gone || !slices.Contains(states, t.state) })
}

// startTasks starts attempts at the tasks whose turn it is, from the first checkpoint
// of the epoch. Those that lack a slot will get one, unless workers have been lost.
func (e *era) startTasks() {
	tasks, err := e.stages.start()
	if len(tasks) == 0 {
		if err != nil && e.Cluster != nil && e.outcome == "" && e.stages.stalled() {
			e.outcome = execution.Starting // with a graph that fits
		}
		return
	}
	e.attempts++
	assigned := make([][]message.Assignment, len(e.workers))
	for n, memory := range e.stages.divide(e.StateMemory, tasks) {
		t := &e.tasks[tasks[n]]
		t.attempt = e.attempts
		t.state = execution.Starting
		t.gone = false
		t.slot = e.stages.of[tasks[n]]
		t.last = nil
		t.rewind()
		e.homes.note(e.graph, tasks[n], e.stages.workers[t.slot.worker].Name)
		assigned[t.slot.worker] = append(assigned[t.slot.worker], message.Assignment{TaskID: t.id, StateMemory: memory})
	}
	e.publishTasks()
	d := message.Deployment{Attempt: e.attempts, Graph: e.Graph, Seed: e.random.Uint64(), Restore: e.first, Placement: e.placement()}
	var starts []func()
	for w, worker := range e.workers {
		d.Tasks = assigned[w]
		if len(d.Tasks) > 0 {
			starts = append(starts, worker.Deploy(e.ctx, d))
		}
	}
	for _, start := range starts {
		start()
	}
	for _, i := range tasks {
		e.brief(i)
	}
}

// placement says where each task runs, or last ran. One that never has is in worker 0.
func (e *era) placement() message.Placement {
	p := message.Placement{Tasks: make([][]int, len(e.Graph.Vertices))}
	for _, w := range e.stages.workers {
		p.Workers = append(p.Workers, w.Name)
	}
	for _, t := range e.tasks {
		p.Tasks[t.id.Vertex] = append(p.Tasks[t.id.Vertex], cmp.Or(t.slot, new(slot)).worker)
	}
	return p
}

// brief brings a new attempt together with what the scheduler keeps for it.
func (e *era) brief(task int) {
	id := e.tasks[task].id
	if src := e.sourceAt(id.Vertex); src != nil {
		src.replace(id.Subtask)
		if e.draining {
			e.send(id, message.Drain{})
		}
	}
	if l := e.loopOf(task); l != nil {
		l.reset(e.Clock.Now())
	}
	e.tellReadable(task)
}

// checkDeployment gives up on attempts that are stuck before they run, where no
// checkpoint can time out on them, and on any in a staged job. A restore that moves may take any time. It
// returns when to look again.
func (e *era) checkDeployment(now time.Time) (next time.Time) {
	for _, stuck := range e.stuck() {
		if !stuck.Since.Before(e.deployed) && now.Sub(stuck.Since) >= e.Checkpoints.Timeout {
			err := fmt.Errorf("a call to %v has taken more than %v", stuck, e.Checkpoints.Timeout)
			if !e.staged {
				err = fmt.Errorf("tasks do not start: %w", err)
			}
			e.fail(err)
		}
	}
	return now.Add(e.Watchdog.Timeout)
}

// cancel gives up attempts, and returns what waits for their end.
func (e *era) cancel(tasks []int) (wait func()) {
	for _, i := range tasks {
		t := &e.tasks[i]
		t.gone = true
		if t.state == execution.Starting || t.state == execution.Running {
			t.state = execution.Stopped
		}
	}
	return e.end(tasks)
}

// end has the workers end attempts, and returns what waits for that. One that does not
// end is left behind, which fails the job.
func (e *era) end(tasks []int) (wait func()) {
	e.keepSamples(tasks)
	ids := make([][]message.TaskID, len(e.workers))
	for _, i := range tasks {
		if t := &e.tasks[i]; t.slot != nil {
			ids[t.slot.worker] = append(ids[t.slot.worker], t.id)
		}
	}
	var waits []func() error
	for w, worker := range e.workers {
		if len(ids[w]) > 0 {
			waits = append(waits, worker.Cancel(ids[w], e.patience()))
		}
	}
	return func() {
		// The workers' patience must run out side by side.
		var waiting errgroup.Group
		for _, wait := range waits {
			waiting.Go(wait)
		}
		if err := waiting.Wait(); err != nil {
			_ = e.leaveBehind(err)
		}
	}
}

func (e *era) send(to message.TaskID, body message.CommandBody) {
	if t := &e.tasks[e.index[to]]; t.live() {
		e.Faults.Command(message.Command{Attempt: t.attempt, Task: to, Body: body}, e.workers[t.slot.worker].Send)
	}
}

func (e *era) handleEvents(events []message.Event) {
	for _, event := range events {
		if i, ok := e.index[event.Task]; ok && event.Attempt == e.tasks[i].attempt && e.tasks[i].live() && !e.tasks[i].retired && e.outcome == "" {
			e.handle(i, event.Body)
		}
		if shown(event) {
			e.unshown++
		}
	}
	// Publishing takes time for each task, so doing it for each event would take their square.
	const tasksPerEvent = 64
	if e.unshown*tasksPerEvent >= len(e.tasks) {
		e.publishTasks()
	}
}

// show publishes what has waited long enough, and returns when to look again, or zero.
func (e *era) show(now time.Time) time.Time {
	switch {
	case e.unshown == 0:
	case e.showAt.IsZero():
		e.showAt = now.Add(100 * time.Millisecond)
	case !now.Before(e.showAt):
		e.publishTasks()
	}
	return e.showAt
}

// shown is false for events that come many times a second, and change no status.
func shown(event message.Event) bool {
	switch event.Body.(type) {
	case message.Progress, message.LoopActive, message.Probed:
		return false
	}
	return true
}

func (e *era) handle(i int, body message.EventBody) {
	t := &e.tasks[i]
	src := e.sourceAt(t.id.Vertex)
	switch body := body.(type) {
	case message.Running:
		t.state = execution.Running
	case message.Finished:
		t.state = execution.Finished
		if src != nil {
			src.finish(t.id.Subtask)
		}
		if e.staged {
			e.finishStaged(i, body)
		}
	case message.Full:
		e.relieve(body)
	case message.LoopActive:
		e.loopOf(i).active = true
	case message.Probed:
		e.loopOf(i).report(e.Clock.Now(), i, body)
	case message.Failed:
		t.state = execution.Failed
		e.taskFailed(i, body.Err)
	case message.Progress:
		if body.SplitRequest {
			src.dealAt = time.Time{}
		}
		// What a source lists next may depend on a checkpoint of the splits so far.
		if src.progress(t.id.Subtask, body) {
			e.coordinator.Request()
		}
	case message.Counted:
		t.report(body.Counts)
	case message.Ack:
		if e.coordinator.Ack(e.Clock.Now(), body.ID, i) {
			e.pending.parts[i], e.pending.timings[i] = body.Parts, body.Timing
			t.report(countsOf(body.Parts))
		}
	case message.Decline:
		e.coordinator.Decline(e.Clock.Now(), body.ID, body.Err)
	}
}

func (e *era) publishTasks() {
	e.unshown, e.showAt = 0, time.Time{}
	e.status.Attempts = make([]execution.Attempt, len(e.tasks))
	for i, t := range e.tasks {
		a := &e.status.Attempts[i]
		*a = (execution.Attempt{Vertex: e.graph.jobVertex(i).Name, Subtask: t.id.Subtask, Number: t.attempt, State: t.state})
		if t.slot != nil {
			a.Worker = e.stages.workers[t.slot.worker].Name
			a.Slot = t.slot.number
		}
	}
	e.publishLocations()
	e.publishView()
	e.publishCounts()
}

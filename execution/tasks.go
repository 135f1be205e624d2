package execution

import (
	"fmt"
	"slices"
	"time"

	"github.com/weir/weir/internal/message"
)

// A task is the scheduler's side of one subtask.
type task struct {
	id      message.TaskID
	attempt int
	state   State
	// gone says that the attempt has been cancelled, so its messages are stale.
	gone bool
	tally
}

// makeTasks returns the indexes of the era's new tasks.
func (e *era) makeTasks() []int {
	e.index = map[message.TaskID]int{}
	for i, v := range e.graph.Vertices {
		id := message.TaskID{Vertex: v.JobVertex, Subtask: v.Subtask}
		e.tasks, e.index[id] = append(e.tasks, task{id: id}), i
	}
	return e.allTasks()
}

func (e *era) allTasks() []int { return e.tasksWhere(func(int) bool { return true }) }

func (e *era) tasksWhere(match func(task int) bool) (tasks []int) {
	for i := range e.tasks {
		if match(i) {
			tasks = append(tasks, i)
		}
	}
	return tasks
}

func (e *era) allTasksAre(states ...State) bool {
	return !slices.ContainsFunc(e.tasks, func(t task) bool { return t.gone || !slices.Contains(states, t.state) })
}

// deploy starts new attempts from the first checkpoint of the epoch.
func (e *era) deploy(tasks []int) {
	e.attempts, e.deployed = e.attempts+1, e.Clock.Now()
	d := message.Deployment{Attempt: e.attempts, Graph: e.Graph, Seed: e.random.Uint64(), Restore: e.first}
	for _, i := range tasks {
		t := &e.tasks[i]
		t.attempt, t.state, t.gone = d.Attempt, Starting, false
		t.rewind()
		d.Tasks = append(d.Tasks, t.id)
	}
	e.publishTasks()
	e.worker.Deploy(e.ctx, d)
}

// checkDeployment gives up on attempts that are stuck before they run, where no
// checkpoint can time out on them. A restore that moves may take any time. It
// returns when to look again.
func (e *era) checkDeployment(now time.Time) (next time.Time) {
	for _, stuck := range e.Dog.Stuck() {
		if !stuck.Since.Before(e.deployed) && now.Sub(stuck.Since) >= e.Checkpoints.Timeout {
			e.fail(fmt.Errorf("tasks do not start: a call to %v has taken more than %v", stuck, e.Checkpoints.Timeout))
		}
	}
	return now.Add(e.Dog.Timeout)
}

// cancel ends attempts, and returns what waits for them.
func (e *era) cancel(tasks []int) (wait func() error) {
	var ids []message.TaskID
	for _, i := range tasks {
		t := &e.tasks[i]
		if t.gone, ids = true, append(ids, t.id); t.state == Starting || t.state == Running {
			t.state = Stopped
		}
	}
	return e.worker.Cancel(ids)
}

func (e *era) send(to message.TaskID, body message.CommandBody) {
	if t := &e.tasks[e.index[to]]; !t.gone {
		e.Faults.Command(message.Command{Attempt: t.attempt, Task: to, Body: body}, e.worker.Send)
	}
}

func (e *era) handleEvents(events []message.Event) {
	for _, event := range events {
		if i, ok := e.index[event.Task]; ok && event.Attempt == e.tasks[i].attempt && !e.tasks[i].gone && e.outcome == "" {
			e.handle(i, event.Body)
		}
	}
	// A source may report its progress many times a second, and that is not shown.
	if slices.ContainsFunc(events, func(event message.Event) bool { _, ok := event.Body.(message.Progress); return !ok }) {
		e.publishTasks()
	}
}

func (e *era) handle(i int, body message.EventBody) {
	t := &e.tasks[i]
	src := e.sourceAt(t.id.Vertex)
	switch body := body.(type) {
	case message.Running:
		t.state = Running
	case message.Finished:
		if t.state = Finished; src != nil {
			src.finish(t.id.Subtask)
		}
	case message.Failed:
		t.state = Failed
		e.taskFailed(i, body.Err)
	case message.Progress:
		// What a source lists next may depend on a checkpoint of the splits so far.
		if src.progress(t.id.Subtask, body) {
			e.coordinator.Request()
		}
	case message.Counted:
		t.report(body.Counts)
	case message.Ack:
		if e.coordinator.Ack(e.Clock.Now(), body.ID, i) {
			e.pending.parts[i] = body.Parts
			t.report(countsOf(body.Parts))
		}
	case message.Decline:
		e.coordinator.Decline(e.Clock.Now(), body.ID, body.Err)
	}
}

func (e *era) publishTasks() {
	e.status.Attempts = make([]Attempt, len(e.tasks))
	for i, t := range e.tasks {
		e.status.Attempts[i] = Attempt{e.Graph.Vertices[t.id.Vertex].Name, t.id.Subtask, t.attempt, t.state}
	}
	e.publishCounts()
}

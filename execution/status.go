package execution

import (
	"time"

	"github.com/weir/weir/checkpoint"
)

// State is where a job, or one attempt at a task, stands.
type State string

// A job goes from Starting to Running, by way of Restarting back to Running any
// number of times, and ends as Finished, Stopped or Failed. A task is Waiting, Starting,
// Running, Finished, Stopped or Failed.
const (
	// Standby waits for another instance to end, before Starting.
	Standby State = "standby"
	// Waiting is a task of a staged job that lacks its input, or a slot.
	Waiting    State = "waiting"
	Starting   State = "starting"
	Running    State = "running"
	Restarting State = "restarting"
	// Stopping is taking the last checkpoint.
	Stopping State = "stopping"
	// Finished has processed all input. A finished job has committed all output.
	Finished State = "finished"
	// Stopped was asked to end, and can be resumed.
	Stopped State = "stopped"
	Failed  State = "failed"
)

// Status is a job at one moment. Its slices must not be changed.
type Status struct {
	Job string
	// ID is the one that the job was given, if any.
	ID    string
	State State
	// Restarts counts those after failures in this run.
	Restarts int
	// Err is the latest failure, also if the job has recovered from it.
	Err error
	// Failures are the last 100 that were followed by a restart, oldest first.
	Failures []Failure
	// Stuck are the calls that have not returned in the time that Config.StuckAfter allows.
	Stuck []Stuck
	// Resumed is the checkpoint that the latest start resumed; zero if none.
	Resumed     checkpoint.ID
	Checkpoints checkpoint.Stats
	// Operators are in the order of the stream graph.
	Operators []OperatorStatus
	// Attempts are the current ones, in the order of [Graph.Vertices].
	Attempts []Attempt
}

// A Failure is one incident, however many tasks it has brought down.
type Failure struct {
	Time time.Time
	// Err is the root cause. That of a panic has its stack.
	Err error
	// Tasks is the number of subtasks in the regions that it restarted at first.
	Tasks int
}

// Stuck describes a call that does not return.
type Stuck struct {
	Operator string
	// Subtask counts from zero. It is -1 for a call outside the tasks, such as a commit.
	Subtask int
	Since   time.Time
	Stack   string
}

// OperatorStatus counts an operator's records over the whole life of the job's
// state. A restart takes the counts back to the checkpoint, so they end exact.
type OperatorStatus struct {
	Name, Description string
	// Read counts a source's input, rejected records too. Written counts a sink's.
	Read, Written int64
	// Late records came after their window had closed.
	Late int64
	// DeadLetters were rejected by a source or a sink, or failed in a function.
	DeadLetters int64
	// Future records were set aside for a timestamp too far ahead.
	Future int64
}

// An Attempt is one try at running one subtask.
type Attempt struct {
	Vertex  string
	Subtask int
	// Number is 1 at first, and rises with each start or restart of any task.
	// It is 0 for a task that has not started yet.
	Number int
	State  State
	// Worker and Slot say where it runs, or ran.
	Worker string
	Slot   int
}

// A Listener is told the job's status whenever its state changes, it restarts
// or a checkpoint ends. Calls come in order, and the job waits for each, so a
// listener must not wait for the job.
type Listener func(Status)

// Package coordinator decides when a job takes checkpoints, and keeps them in its storage.
package coordinator

import (
	"fmt"
	"time"

	"github.com/weir/weir/checkpoint"
)

// retryPause keeps a wanted checkpoint that fails at once from spinning.
const retryPause = 100 * time.Millisecond

// A Coordinator leads the checkpoints of a job's tasks, one at a time. It is a
// state machine: its caller owns clock, tasks and storage, reports what they
// do, and carries out the commands from [Coordinator.Ready].
//
//	idle ─Trigger→ collecting ─Write→ writing ─Commit→ settling → idle
//	                   └─────────────────┴──────Abort────┘
type Coordinator struct {
	cfg   checkpoint.Config
	phase phase

	current checkpoint.Report
	last    bool // current ends the job
	acked   []bool
	missing int

	completed checkpoint.ID
	failures  int       // in a row
	due       time.Time // of the next periodic checkpoint
	notBefore time.Time
	wanted    bool
	ending    bool
	suspended bool
	commands  []Command
}

type phase uint8

const (
	idle phase = iota
	collecting
	writing
	settling
	over
)

// An Action is the kind of a [Command].
type Action uint8

const (
	// Trigger has the sources inject barriers. Each task then answers with
	// [Coordinator.Ack] or [Coordinator.Decline].
	Trigger Action = iota
	// Write has the metadata written, and is answered by [Coordinator.Written].
	Write
	// Commit has the sinks commit a complete checkpoint and old ones removed. It
	// is answered by [Coordinator.Settled].
	Commit
	// Abort has the tasks drop a failed checkpoint and its files removed. It is
	// answered by [Coordinator.Settled].
	Abort
	// Fail restarts the job: too many checkpoints have failed.
	Fail
	// End ends the job: its last checkpoint is committed.
	End
)

// A Command is work for the coordinator's caller.
type Command struct {
	Action     Action
	Checkpoint checkpoint.Report
	// Completed is the newest checkpoint that was complete before this one.
	Completed checkpoint.ID
	// Last says that the job ends with this checkpoint.
	Last bool
}

// New returns a coordinator for this many tasks, which have resumed
// first, the first checkpoint of their epoch.
func New(cfg checkpoint.Config, first checkpoint.ID, tasks int, now time.Time) *Coordinator {
	cfg = cfg.WithDefaults()
	return &Coordinator{cfg: cfg, current: checkpoint.Report{ID: first}, completed: first, acked: make([]bool, tasks), due: now.Add(cfg.Interval)}
}

// Ready returns the commands that have come up since the last call.
func (c *Coordinator) Ready() []Command {
	commands := c.commands
	c.commands = nil
	return commands
}

func (c *Coordinator) command(a Action) {
	c.commands = append(c.commands, Command{Action: a, Checkpoint: c.current, Completed: c.completed, Last: c.last})
}

// Request asks for a checkpoint as soon as the minimum pause allows.
func (c *Coordinator) Request() { c.wanted = true }

// RequestLast asks for the checkpoint that ends the job. It does not wait for
// the minimum pause.
func (c *Coordinator) RequestLast() { c.ending = true }

// Ending reports whether the last checkpoint has been asked for.
func (c *Coordinator) Ending() bool { return c.ending }

// Suspend starts no checkpoint until Resume, because some tasks are gone. One that
// waits for them is aborted, which does not count as a failure.
func (c *Coordinator) Suspend(now time.Time, cause error) {
	c.suspended = true
	if c.phase == collecting {
		c.abort(now, fmt.Errorf("%w: %w", checkpoint.ErrAbandoned, cause))
		c.failures--
	}
}

// Idle reports whether no checkpoint is under way, nor the work that follows one.
func (c *Coordinator) Idle() bool { return c.phase == idle }

// Resume goes on in the epoch that began with first.
func (c *Coordinator) Resume(first checkpoint.ID) {
	c.suspended = false
	c.current = checkpoint.Report{ID: first}
}

// Deadline returns when [Coordinator.Tick] has something to do, if ever.
func (c *Coordinator) Deadline() (time.Time, bool) {
	switch {
	case c.phase == collecting:
		return c.current.Started.Add(c.cfg.Timeout), true
	case c.phase != idle || c.suspended:
		return time.Time{}, false
	case c.ending && c.failures == 0:
		return time.Time{}, true
	case c.wanted || c.ending || c.due.Before(c.notBefore):
		return c.notBefore, true
	default:
		return c.due, true
	}
}

// Tick tells the time.
func (c *Coordinator) Tick(now time.Time) {
	if deadline, ok := c.Deadline(); !ok || now.Before(deadline) {
		return
	}
	if c.phase == collecting {
		c.abort(now, fmt.Errorf("%w after %v, waiting for %d of %d tasks", checkpoint.ErrTimeout, c.cfg.Timeout, c.missing, len(c.acked)))
		return
	}
	c.current = checkpoint.Report{ID: checkpoint.ID{Epoch: c.current.ID.Epoch, Seq: c.current.ID.Seq + 1}, Started: now}
	c.phase, c.last, c.wanted, c.due = collecting, c.ending, false, now.Add(c.cfg.Interval)
	clear(c.acked)
	c.missing = len(c.acked)
	c.command(Trigger)
}

// Ack reports that a task, counted from zero, has stored its part. It returns
// false for an answer that is repeated or too late, which must not be used.
func (c *Coordinator) Ack(now time.Time, id checkpoint.ID, task int) bool {
	if c.phase != collecting || id != c.current.ID || c.acked[task] {
		return false
	}
	c.acked[task] = true
	c.missing--
	if c.missing == 0 {
		c.phase, c.current.Acknowledged = writing, now.Sub(c.current.Started)
		c.command(Write)
	}
	return true
}

// Decline reports that a task could not store its part.
func (c *Coordinator) Decline(now time.Time, id checkpoint.ID, cause error) {
	if c.phase == collecting && id == c.current.ID {
		c.abort(now, cause)
	}
}

// Written reports how the write of the metadata went.
func (c *Coordinator) Written(now time.Time, err error) {
	if err != nil {
		c.abort(now, err)
		return
	}
	c.phase, c.current.Duration = settling, now.Sub(c.current.Started)
	c.command(Commit)
	c.completed, c.failures = c.current.ID, 0
}

func (c *Coordinator) abort(now time.Time, cause error) {
	c.phase, c.current.Duration, c.current.Err = settling, now.Sub(c.current.Started), cause
	c.failures++
	c.command(Abort)
}

// Settled reports that a Commit or an Abort has been carried out.
func (c *Coordinator) Settled(now time.Time) {
	c.phase, c.notBefore = idle, now.Add(c.cfg.MinPause)
	switch {
	case c.failures > max(0, c.cfg.TolerableFailures):
		c.phase = over
		c.command(Fail)
	case c.failures > 0 && (c.wanted || c.ending):
		c.notBefore = now.Add(max(c.cfg.MinPause, retryPause))
	case c.current.Err == nil && c.last:
		c.phase = over
		c.command(End)
	}
}

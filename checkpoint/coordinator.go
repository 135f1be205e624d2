package checkpoint

import (
	"fmt"
	"time"
)

// A Coordinator leads the checkpoints of a job, one at a time. Every job has one in its
// scheduler, so a program that only runs jobs never makes its own.
//
// It is a state machine without I/O. Its caller owns the clock, the tasks and the storage, reports
// what they do, and carries out the commands that [Coordinator.Ready] returns. It is not safe for
// concurrent use.
//
//	idle ─Trigger→ collecting ─Write→ writing ─Commit→ settling → idle
//	                   └─────────────────┴──────Abort────┘
//
// # The protocol
//
// Trigger. When a checkpoint is due, each source task stores its positions and sends a barrier
// down all its channels. A barrier divides a stream into the records that the checkpoint covers
// and those that it does not.
//
// Align. A task waits until the barrier has come on all its input channels, and meanwhile holds
// back the channels that are ahead. An unaligned checkpoint instead stores the records that are
// still queued, as channel state. See [Alignment].
//
// Snapshot. The task fixes its state, has its sinks prepare their transactions, and passes the
// barrier on. It uploads the state in the background, and then acknowledges
// ([Coordinator.Ack]) or declines ([Coordinator.Decline]). Messages about checkpoints may be lost,
// repeated or late, so each names its checkpoint, and stale ones are ignored.
//
// Write. With the last acknowledgement the caller joins the tasks' parts into metadata, and
// writes that as one object, which is never replaced. The checkpoint is complete from the moment
// that the object is durable, and every later start resumes it or a newer one. The caller
// reports the outcome with [Coordinator.Written].
//
// Commit. Only now do the sinks commit, so no output is ever seen that a restart would produce
// again. The transactions are part of the checkpoint, and every restore commits them once more,
// which has no effect if they were committed already. So a crash between the write and the
// commit loses nothing. Checkpoints beyond [Config.Retain] are then deleted, and
// [Coordinator.Settled] lets the next one start.
//
// Abort. A checkpoint fails if a task declines, the timeout passes, tasks are lost or the write
// fails. That aborts no transaction: its transactions and changes of state join the next
// checkpoint. Tasks learn which ones they may forget from the next barrier, which names the
// newest complete checkpoint, so they depend on no notice that could be lost. After more than
// [Config.TolerableFailures] in a row, the job restarts.
//
// A write that reports an error may have succeeded all the same. Its files are therefore kept
// until a later checkpoint is complete, and its transactions are committed only by that one, or
// by a restart that finds the metadata.
//
// # Epochs
//
// Every start, and every failover of some regions, claims a new epoch in the storage. It writes
// its restore point as that epoch's first checkpoint before any sink commits or aborts. An [ID]
// therefore never repeats, and metadata of an earlier epoch that lands late is never resumed. An
// instance that finds a higher epoch after a write has been replaced, and ends with [ErrFenced]
// before it commits.
//
// # The end of a job
//
// A task that has processed all its input stays to pass barriers on. A job ends, whether it has
// finished or is stopped, with a last checkpoint that commits the tail of its output. See
// [Coordinator.RequestLast].
type Coordinator struct {
	cfg      Config
	phase    phase
	commands []Command

	// current is the checkpoint that is under way, or else the one that ended last.
	current Report
	// currentIsLast says that the job ends with it.
	currentIsLast bool
	acked         []bool
	missingAcks   int

	completed           ID
	consecutiveFailures int

	// due is the time of the next periodic checkpoint, and notBefore the end of the minimum pause.
	due, notBefore time.Time
	// interval is the time from one periodic checkpoint to the next, which is shorter after Hurry.
	interval      time.Duration
	requested     bool
	lastRequested bool
	suspended     bool
}

type phase uint8

const (
	idle phase = iota
	collecting
	writing
	settling
	over
)

// retryPause keeps a requested checkpoint that fails at once from spinning.
const retryPause = 100 * time.Millisecond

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
	// Fail restarts the job, because too many checkpoints have failed.
	Fail
	// End ends the job, because its last checkpoint is committed.
	End
)

// A Command is work for the coordinator's caller.
type Command struct {
	Action     Action
	Checkpoint Report
	// Completed is the newest checkpoint that was complete before this one.
	Completed ID
	// Last says that the job ends with this checkpoint.
	Last bool
}

// NewCoordinator returns a coordinator for this many tasks. They have resumed first, the first
// checkpoint of their epoch.
func NewCoordinator(cfg Config, first ID, tasks int, now time.Time) *Coordinator {
	cfg = cfg.WithDefaults()
	return &Coordinator{
		cfg:       cfg,
		current:   Report{ID: first},
		completed: first,
		acked:     make([]bool, tasks),
		due:       now.Add(cfg.Interval),
		interval:  cfg.Interval,
	}
}

// Ready returns the commands that have come up since the last call.
func (c *Coordinator) Ready() []Command {
	commands := c.commands
	c.commands = nil
	return commands
}

func (c *Coordinator) command(a Action) {
	c.commands = append(c.commands, Command{Action: a, Checkpoint: c.current, Completed: c.completed, Last: c.currentIsLast})
}

// Hurry is for a job that resumes, whose output is overdue. The next periodic checkpoint comes after a
// sixteenth of the interval, and each wait from then on is twice as long, up to the whole interval.
func (c *Coordinator) Hurry(now time.Time) {
	c.interval = max(c.cfg.Interval/16, 1)
	c.due = now.Add(c.interval)
}

// Request asks for a checkpoint as soon as the minimum pause allows.
func (c *Coordinator) Request() { c.requested = true }

// RequestLast asks for the checkpoint that ends the job. It does not wait for
// the minimum pause.
func (c *Coordinator) RequestLast() { c.lastRequested = true }

// Ending reports whether the last checkpoint has been asked for.
func (c *Coordinator) Ending() bool { return c.lastRequested }

// Idle reports whether no checkpoint is under way, nor the work that follows one.
func (c *Coordinator) Idle() bool { return c.phase == idle }

// Suspend starts no checkpoint until Resume, because some tasks are gone. One that
// waits for them is aborted, which does not count as a failure.
func (c *Coordinator) Suspend(now time.Time, cause error) {
	c.suspended = true
	if c.phase == collecting {
		c.abort(now, fmt.Errorf("%w: %w", ErrAbandoned, cause))
		c.consecutiveFailures--
	}
}

// Resume goes on in the epoch that began with first.
func (c *Coordinator) Resume(first ID) {
	c.suspended = false
	c.current = Report{ID: first}
}

// Deadline returns when [Coordinator.Tick] has something to do, if ever. The time may have passed.
func (c *Coordinator) Deadline() (time.Time, bool) {
	switch {
	case c.phase == collecting:
		return c.current.Started.Add(c.cfg.Timeout), true
	case c.phase != idle || c.suspended:
		return time.Time{}, false
	case c.lastRequested && c.consecutiveFailures == 0:
		return time.Time{}, true
	case c.requested || c.lastRequested || c.due.Before(c.notBefore):
		return c.notBefore, true
	default:
		return c.due, true
	}
}

// Tick tells the time. It triggers a checkpoint that is due, and aborts one that has timed out.
func (c *Coordinator) Tick(now time.Time) {
	deadline, ok := c.Deadline()
	switch {
	case !ok || now.Before(deadline):
	case c.phase == collecting:
		c.abort(now, fmt.Errorf("%w after %v, waiting for %d of %d tasks", ErrTimeout, c.cfg.Timeout, c.missingAcks, len(c.acked)))
	default:
		c.trigger(now)
	}
}

func (c *Coordinator) trigger(now time.Time) {
	c.phase = collecting
	c.current = Report{ID: ID{Epoch: c.current.ID.Epoch, Seq: c.current.ID.Seq + 1}, Started: now}
	c.currentIsLast = c.lastRequested
	c.requested = false
	c.interval += min(c.interval, c.cfg.Interval-c.interval)
	c.due = now.Add(c.interval)
	clear(c.acked)
	c.missingAcks = len(c.acked)
	c.command(Trigger)
}

// Ack reports that a task, counted from zero, has stored its part. It returns
// false for an answer that is repeated or too late, whose part must not be used.
func (c *Coordinator) Ack(now time.Time, id ID, task int) bool {
	if c.phase != collecting || id != c.current.ID || c.acked[task] {
		return false
	}
	c.acked[task] = true
	c.missingAcks--
	if c.missingAcks == 0 {
		c.phase = writing
		c.current.Acknowledged = now.Sub(c.current.Started)
		c.command(Write)
	}
	return true
}

// Decline reports that a task could not store its part.
func (c *Coordinator) Decline(now time.Time, id ID, cause error) {
	if c.phase == collecting && id == c.current.ID {
		c.abort(now, cause)
	}
}

// Written reports how the write of the metadata went. Without an error the checkpoint is complete.
func (c *Coordinator) Written(now time.Time, err error) {
	if err != nil {
		c.abort(now, err)
		return
	}
	c.phase = settling
	c.current.Duration = now.Sub(c.current.Started)
	c.command(Commit)
	c.completed = c.current.ID
	c.consecutiveFailures = 0
}

func (c *Coordinator) abort(now time.Time, cause error) {
	c.phase = settling
	c.current.Duration = now.Sub(c.current.Started)
	c.current.Err = cause
	c.consecutiveFailures++
	c.command(Abort)
}

// Settled reports that a Commit or an Abort has been carried out.
func (c *Coordinator) Settled(now time.Time) {
	c.phase = idle
	c.notBefore = now.Add(c.cfg.MinPause)
	switch {
	case c.consecutiveFailures > max(0, c.cfg.TolerableFailures):
		c.phase = over
		c.command(Fail)
	case c.consecutiveFailures > 0 && (c.requested || c.lastRequested):
		c.notBefore = now.Add(max(c.cfg.MinPause, retryPause))
	case c.current.Err == nil && c.currentIsLast:
		c.phase = over
		c.command(End)
	}
}

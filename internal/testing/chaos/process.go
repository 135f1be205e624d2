package chaos

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"runtime"
	"sync/atomic"
	"time"

	"github.com/weir/weir/checkpoint"
	"github.com/weir/weir/internal/base/threshold"
	"github.com/weir/weir/internal/task/fault"
	"github.com/weir/weir/internal/task/message"
	"github.com/weir/weir/restart"
)

// ErrInjected is the cause of every failure that a schedule brings about.
var ErrInjected = errors.New("injected fault")

// errDead also passes for being fenced, so that a failed write is not tolerated.
var errDead = restart.Permanent(fmt.Errorf("%w: the process is dead (%w)", ErrInjected, checkpoint.ErrFenced))

// paceHalfLife makes slow tasks ever quicker, so that in the end no checkpoint
// times out on their account, and a long input does not take thousands.
const paceHalfLife = 250 * time.Millisecond

// A process is one call of Job.Start, and its [fault.Injector].
type process struct {
	*Trial
	network
	batch     int
	queueWait time.Duration
	limits    threshold.Set
	folder    *folder

	life     context.Context // ends with a crash
	kill     func()
	requests chan Fault   // for the job's handle
	reading  atomic.Int64 // open objects
	stores   atomic.Int64 // open stores
	// excused says that a fault has struck after which the job may end with an error.
	excused atomic.Bool
}

// reach counts an occurrence of some points, and returns the fault that is due, if
// any. Nothing happens to a dead process.
func (p *process) reach(where func() string, points ...Point) Fault {
	if p.death() != nil {
		return Fault{}
	}
	return p.count(where, points)
}

func (p *process) death() error {
	if p.life.Err() != nil {
		return errDead
	}
	return nil
}

// suffer carries out a fault ahead of a step or an operation.
func (p *process) suffer(ctx context.Context, f Fault) (err error) {
	switch f.Do {
	case Fail:
		err = ErrInjected
	case Panic:
		p.excused.Store(true)
		panic(ErrInjected)
	case Exit:
		p.excused.Store(true)
		runtime.Goexit()
	case LoseFolder, LoseNewest:
		p.excused.Store(true)
		p.Violate(p.folder.lose(f.Do == LoseFolder))
		if f.At == At(fault.Process) {
			err = ErrInjected
		}
	case Fence:
		p.excused.Store(true)
		p.Violate(p.folder.fence())
	case Crash:
		p.kill()
	case Delay:
		sleep(ctx.Done(), f.Wait)
	case Checkpoint, Rescale, Stop, Relocate:
		p.requests <- f
	}
	return cmp.Or(p.death(), err)
}

func (p *process) Task(ctx context.Context, task message.TaskID, step fault.Step) error {
	if step == fault.Process {
		sleep(ctx.Done(), p.pace(task))
	}
	return p.suffer(ctx, p.reach(func() string { return describe(task) }, At(step)))
}

// pace differs by vertex and by subtask, so that queues fill and barriers drift apart.
func (p *process) pace(task message.TaskID) time.Duration {
	var vertex, subtask rand.PCG
	vertex.Seed(p.Schedule.Seed, uint64(task.Vertex))
	subtask.Seed(vertex.Uint64(), uint64(task.Subtask))
	quarters := time.Duration(1+vertex.Uint64()%4) * time.Duration(1+subtask.Uint64()%2)
	return p.decayed(p.Schedule.Pace * quarters / 4)
}

func (p *process) decayed(d time.Duration) time.Duration {
	return d >> (time.Since(p.began) / paceHalfLife)
}

// lag waits for a part of the schedule's latency.
func (p *process) lag(divisor time.Duration) {
	sleep(p.life.Done(), p.decayed(p.Schedule.Latency/divisor))
}

// strike carries out the fault that is due at some points, if any.
func (p *process) strike(where string, points ...Point) error {
	return p.suffer(p.life, p.reach(func() string { return where }, points...))
}

func (p *process) Scheduler(ctx context.Context, step fault.Step) error {
	return p.suffer(ctx, p.reach(func() string { return "scheduler" }, At(step)))
}

func (p *process) Batch() int { return p.batch }

func (p *process) QueueWait() time.Duration { return p.queueWait }

func (p *process) Thresholds() *threshold.Set { return &p.limits }

func (p *process) observe(c threshold.Crossing) {
	p.crossed[c].Add(1)
	switch c {
	case threshold.OverlayFlushed:
		p.lag(1)
	case threshold.FlushChunkFilled:
		p.lag(64)
	default:
		return
	}
	_ = p.strike("a checkpoint", Flush) // no action there returns an error
}

func describe(task message.TaskID) string {
	return fmt.Sprintf("vertex %d, subtask %d", task.Vertex, task.Subtask)
}

func sleep(cut <-chan struct{}, d time.Duration) {
	if d <= 0 {
		return
	}
	timer := time.NewTimer(d)
	defer timer.Stop()
	select {
	case <-timer.C:
	case <-cut:
	}
}

package chaos

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"sync/atomic"
	"time"

	"github.com/weir/weir/checkpoint"
	"github.com/weir/weir/internal/fault"
	"github.com/weir/weir/internal/message"
	"github.com/weir/weir/internal/threshold"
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
	batch int
	disk  *memDisk

	life     context.Context // ends with a crash
	kill     func()
	requests chan Fault   // for the job's handle
	reading  atomic.Int64 // open objects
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
	case Crash:
		p.kill()
	case Delay:
		sleep(ctx.Done(), f.Wait)
	case Checkpoint, Rescale, Stop:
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
	return p.Schedule.Pace * quarters / 4 >> (time.Since(p.began) / paceHalfLife)
}

func (p *process) Scheduler(ctx context.Context, step fault.Step) error {
	return p.suffer(ctx, p.reach(func() string { return "scheduler" }, At(step)))
}

func (p *process) Batch() int { return p.batch }

func (p *process) Thresholds() *threshold.Set { return fault.None{}.Thresholds() }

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

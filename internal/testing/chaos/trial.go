package chaos

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"slices"
	"sync"
	"sync/atomic"
	"testing/synctest"
	"time"

	"github.com/weir/weir"
	"github.com/weir/weir/execution"
	"github.com/weir/weir/internal/base/threshold"
	"github.com/weir/weir/internal/checkpoint/snapshot"
	"github.com/weir/weir/internal/task/fault"
	"github.com/weir/weir/internal/task/message"
)

// A Trial takes one job from nothing to the end of its input, through as many
// processes as its schedule brings about.
type Trial struct {
	Config weir.Config
	// Build defines the job, at least once for each process.
	Build    func(*weir.Job)
	Schedule Schedule
	// Takes is the simulated time that the job needs without faults. The intervals
	// and timeouts of the schedule stretch with it.
	Takes time.Duration
	// Patience is how long the job may go on after the last fault.
	Patience time.Duration

	began   time.Time
	scratch string
	names   sync.Map // of all objects that were ever stored
	crossed [threshold.Crossings]atomic.Int64

	savepoints buckets
	restore    string // the savepoint that the job has been relocated with

	mu      sync.Mutex
	folder  *folder
	current *process
	outcome Outcome
	// due has, for each fault, the count of its point at which it strikes; zero until that is known.
	due       []int
	lastFault time.Time
	violation error
}

// An Outcome is what happened in a trial.
type Outcome struct {
	Starts  []Start
	Fired   []Fired
	Reached map[Point]int
	Crossed [threshold.Crossings]int
	Took    time.Duration
	// Statuses are those with which the processes ended.
	Statuses []execution.Status
	// Last is the final checkpoint.
	Last *snapshot.Metadata
}

// Fired is a fault that has struck.
type Fired struct {
	Fault
	Process int
	When    time.Duration
	Where   string
}

// Run must be called in a [Bubble]. It fails if the job does, or hangs, or leaves
// files behind. The output is for the caller to judge.
func (t *Trial) Run() (_ Outcome, err error) {
	t.scratch, err = os.MkdirTemp(t.Config.ScratchDir, "weir-chaos-")
	if err != nil {
		return Outcome{}, err
	}
	t.mu.Lock()
	t.began, t.lastFault = time.Now(), time.Now()
	t.folder = newFolder(t.Schedule.Remote)
	t.outcome.Reached = map[Point]int{}
	t.due = make([]int, len(t.Schedule.Faults))
	for i, f := range t.Schedule.Faults {
		if !f.Follows {
			t.due[i] = f.N
		}
	}
	t.mu.Unlock()
	err = errors.Join(t.run(), os.RemoveAll(t.scratch))

	t.mu.Lock()
	defer t.mu.Unlock()
	t.outcome.Took = time.Since(t.began)
	for c := range t.crossed {
		t.outcome.Crossed[c] = int(t.crossed[c].Load())
	}
	return t.outcome, errors.Join(t.violation, err)
}

// Progress returns the starts and the faults so far. It may be called while the trial runs.
func (t *Trial) Progress() Outcome {
	t.mu.Lock()
	defer t.mu.Unlock()
	return Outcome{Starts: slices.Clone(t.outcome.Starts), Fired: slices.Clone(t.outcome.Fired)}
}

// Strike lets the schedule disturb the job's own code, at [Codec] or [Publish].
func (t *Trial) Strike(at Point) error {
	t.mu.Lock()
	p := t.current
	t.mu.Unlock()
	return p.strike("the job's code", at)
}

func (t *Trial) run() error {
	random := rand.New(rand.NewPCG(t.Schedule.Seed, 1))
	inherited := false // the process starts on what another has left unsynced
	for finishes := 0; !t.violated(); {
		fired, restored := len(t.outcome.Fired), t.restore
		start, finished, err := t.runProcess()
		if err != nil {
			return fmt.Errorf("process %d: %w", len(t.outcome.Statuses), err)
		}
		if finished {
			start.Survives = 0 // success is a promise that all is durable
			finishes++
		}
		audited, next := t.folder, t.folder.next(start.Survives, random)
		// A power cut may bring back a file whose delete a killed process had not synced.
		// This one could not see it, and the next removes it.
		if !inherited {
			audited = next
		}
		inherited = start.Survives == 100
		if t.restore != restored {
			next = newFolder(t.Schedule.Remote)
		}
		t.mu.Lock()
		t.folder = next
		t.mu.Unlock()

		// A fault may have spoilt the last clean-up, which the next start makes up for.
		if finished && len(t.outcome.Fired) == fired {
			t.outcome.Last, err = audit(audited.objects, t.checkpoints().Retain)
			if err != nil {
				return err
			}
			// A finished job that is started again must add nothing.
			if finishes > 1 || len(t.Schedule.Starts) == 0 {
				return nil
			}
		}
	}
	return nil
}

func (t *Trial) newProcess() *process {
	p := &process{
		Trial:    t,
		network:  network{ended: make(chan struct{}), connections: map[message.TaskID]*connection{}},
		limits:   *cmp.Or(t.Schedule.Thresholds, new(threshold.Default())),
		folder:   t.folder,
		requests: make(chan Fault, len(t.Schedule.Faults)),
	}
	p.limits.Observe = p.observe
	p.life, p.kill = context.WithCancel(context.Background())
	return p
}

// runProcess returns when a process has finished the job, been stopped or crashed.
func (t *Trial) runProcess() (start Start, finished bool, err error) {
	p := t.newProcess()
	defer p.kill()
	job, start, err := p.build()
	p.batch = cmp.Or(start.Batch, fault.None{}.Batch())
	p.queueWait = start.QueueWait
	t.mu.Lock()
	t.current = p
	if len(t.Schedule.Starts) > 0 {
		t.outcome.Starts = append(t.outcome.Starts, start)
	}
	t.mu.Unlock()
	t.outcome.Statuses = append(t.outcome.Statuses, execution.Status{})
	if err != nil {
		return start, false, err
	}

	status, err := p.attend(job)
	close(p.ended)
	synctest.Wait()
	t.outcome.Statuses[len(t.outcome.Statuses)-1] = status
	if err != nil {
		return start, false, err
	}
	if objects, stores := p.reading.Load(), p.stores.Load(); objects != 0 || stores != 0 {
		return start, false, fmt.Errorf("%d stored objects and %d stores were left open", objects, stores)
	}
	if left, err := os.ReadDir(t.scratch); err != nil || len(left) > 0 {
		return start, false, cmp.Or(err, fmt.Errorf("scratch files were left: %v", left))
	}
	return start, status.State == execution.Finished && p.death() == nil, nil
}

// attend runs the job and makes the schedule's requests. It returns no error that a
// crash, a disturbed stop or a fault that excuses one accounts for.
func (p *process) attend(job *weir.Job) (execution.Status, error) {
	// A crash also stops the job, or one that is idle would never notice.
	ctx, stop := context.WithCancel(p.life)
	defer stop()
	h, err := job.Start(fault.With(ctx, p))
	if errors.Is(err, ErrInjected) || err != nil && p.excused.Load() {
		return execution.Status{}, nil
	} else if err != nil {
		return execution.Status{}, err
	}
	savepoints, asked := make(chan string, len(p.Schedule.Faults)), 0
	for {
		select {
		case f := <-p.requests:
			// These may be refused or fail; what matters is the output.
			switch f.Do {
			case Checkpoint:
				go func() { _, _ = h.Checkpoint(ctx) }()
			case Rescale:
				go func() { _ = h.Rescale(ctx, f.Parallelism) }()
			case Relocate:
				asked++
				go func() {
					path, _ := h.StopWithSavepoint(ctx)
					savepoints <- path
				}()
			case Stop:
				stop()
			}
		case <-h.Done():
			for range asked {
				if path := <-savepoints; path != "" {
					p.restore = path
					p.excused.Store(true) // the savepoint may be whole although its commit has failed
				}
			}
			if err := h.Wait(); err != nil && ctx.Err() == nil && !p.excused.Load() {
				return h.Status(), fmt.Errorf("the job failed: %w", err)
			}
			return h.Status(), nil
		case <-time.After(p.patienceLeft()):
			if p.patienceLeft() > 0 {
				continue
			}
			status, stacks := h.Status(), bubbleStacks(currentBubble())
			p.kill()
			sleep(h.Done(), time.Hour)
			return status, fmt.Errorf("the job hangs: %v after the last fault it is %s, with %d restarts and %d checkpoints (latest failure: %v)\n\n%s",
				p.Patience, status.State, status.Restarts, status.Checkpoints.Completed, fmt.Sprint(status.Err), stacks)
		}
	}
}

func (t *Trial) patienceLeft() time.Duration {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.Patience - time.Since(t.lastFault)
}

// count notes that points are reached, and fires the first fault that is due.
func (t *Trial) count(where func() string, points []Point) Fault {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, point := range points {
		t.outcome.Reached[point]++
	}
	faults := t.Schedule.Faults
	for i, f := range faults {
		if slices.Contains(points, f.At) && t.outcome.Reached[f.At] == t.due[i] {
			if next := i + 1; next < len(faults) && faults[next].Follows {
				t.due[next] = t.outcome.Reached[faults[next].At] + faults[next].N
			}
			t.lastFault = time.Now()
			t.outcome.Fired = append(t.outcome.Fired, Fired{f, len(t.outcome.Starts), time.Since(t.began), where()})
			return f
		}
	}
	return Fault{}
}

// Violate notes a finding, unless err is nil. That ends the trial, since a job whose state
// is wrong could go on failing for long.
func (t *Trial) Violate(err error) {
	if err == nil {
		return
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	t.violation = cmp.Or(t.violation, err)
	t.current.kill()
}

func (t *Trial) violated() bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.violation != nil
}

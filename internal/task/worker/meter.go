package worker

import (
	"math"
	"slices"
	"sync"
	"time"

	"github.com/benbjohnson/clock"

	"github.com/weir/weir/internal/checkpoint/snapshot"
	"github.com/weir/weir/internal/state"
	"github.com/weir/weir/internal/task/message"
	"github.com/weir/weir/internal/task/operator"
)

const (
	// decayTime is the time over which the weight of the past falls to 1/e. Recent figures decay
	// whenever they are touched, so nothing has to tick while a job is idle.
	decayTime = 3 * time.Second
	// measurePeriod is how often a busy task copies its counts to its meter. A task also does so
	// before it waits.
	measurePeriod = 20 * time.Millisecond
	// profilePeriod is how often a busy task is sampled for the operator that it is in. The value
	// is odd, so that it does not keep step with a period of the job's own.
	profilePeriod = 47_300 * time.Microsecond
)

// A meter holds a task's measurements, where other goroutines can read them.
type meter struct {
	mu sync.Mutex
	// sample holds decaying sums in Recent, Rate and each Share. [task.sample] turns them into
	// shares and a rate.
	sample      message.Sample
	instruments [][]*operator.Instrument
	// activity is what the task is doing. The time up to since has been accounted for.
	activity message.Activity
	since    time.Time
	// profiler calls [task.profile] for as long as profiling is set.
	profiler  *clock.Timer
	profiling bool

	// checkpoint is the one that sample.Timing describes.
	checkpoint snapshot.ID
	// arrived says on which channels the task has read that checkpoint's barrier.
	arrived []bool
}

// accountUntil adds the time up to now to the current activity, and lets the recent figures decay.
// The caller holds the lock.
func (m *meter) accountUntil(now time.Time) {
	elapsed, s := now.Sub(m.since), &m.sample
	if elapsed <= 0 {
		return
	}
	kept := math.Exp(-elapsed.Seconds() / decayTime.Seconds())
	for i := range s.Recent {
		s.Recent[i] *= kept
	}
	for i := range s.Operators {
		s.Operators[i].Share *= kept
	}
	s.Total[m.activity] += elapsed
	s.Recent[m.activity] += 1 - kept
	s.Rate *= kept
	m.since = now
}

// setActivity records what the task does from now on, and publishes its counts.
func (t *task) setActivity(activity message.Activity, now time.Time) {
	m := &t.meter
	m.mu.Lock()
	defer m.mu.Unlock()
	m.accountUntil(now)
	m.activity = activity
	t.measured = now
	for i, l := range t.chain.links {
		op := &m.sample.Operators[i]
		if i == 0 {
			m.sample.Rate += float64(l.received() - op.In)
		}
		op.In = l.received()
		op.Out = l.sent()
		op.Counts = l.env.Counts
		op.Watermark = l.upstream.watermark
		m.instruments[i] = l.env.Instruments
	}
	if activity == message.Busy && !m.profiling {
		m.profiling = true
		if m.profiler == nil {
			m.profiler = t.Clock.AfterFunc(profilePeriod, t.profile)
		} else {
			m.profiler.Reset(profilePeriod)
		}
	}
}

// profile credits one sample to the operator that the busy task is in. It runs on a timer's
// goroutine.
func (t *task) profile() {
	m := &t.meter
	m.mu.Lock()
	defer m.mu.Unlock()
	m.profiling = m.activity == message.Busy && t.Context.Err() == nil
	if !m.profiling {
		return
	}
	if i := slices.Index(t.vertex.Nodes, t.At()); i >= 0 {
		m.accountUntil(t.Clock.Now())
		m.sample.Operators[i].Share++
	}
	m.profiler.Reset(profilePeriod)
}

// wait sleeps until the task is woken, and counts that time as the given activity.
func (t *task) wait(activity message.Activity) {
	t.setActivity(activity, t.Clock.Now())
	t.Interrupts.Wait()
	t.setActivity(message.Busy, t.Clock.Now())
}

// A progress changes whenever a chain's gauges may have: with a record, and with a watermark that
// has fired its timers.
type progress struct{ received, watermark int64 }

func (c *chain) progress() progress {
	p := progress{c.links[0].received(), c.input.watermark}
	for _, s := range c.stages {
		p.watermark = min(p.watermark, s.watermark)
	}
	return p
}

// updateGauges refreshes the figures that are costly to get, at most once in a countPeriod. If it
// has to put that off, it returns when to call it again.
func (t *task) updateGauges(now int64) (next int64) {
	progress := t.chain.progress()
	switch {
	case now >= t.gaugeAt:
	case progress != t.gauged, t.downloading:
		return t.gaugeAt
	default:
		return state.Never
	}
	t.gauged = progress
	t.gaugeAt = now + countPeriod
	t.downloading = false
	for i, l := range t.chain.links {
		if g, ok := l.Operator.(operator.Gauger); ok {
			l.env.CurrentOperator().Enter()
			gauges := g.Gauges()
			t.meter.mu.Lock()
			op := &t.meter.sample.Operators[i]
			gauges.StateStored = op.StateStored
			op.Gauges = gauges
			t.meter.mu.Unlock()
			t.downloading = t.downloading || gauges.StateDownloading > 0
		}
	}
	if t.downloading {
		return t.gaugeAt
	}
	return state.Never
}

func (m *meter) stop() {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.activity = message.Idle
	if m.profiler != nil {
		m.profiler.Stop()
	}
}

// recordTiming lets note update the timing of a checkpoint, and returns the result. It ignores a
// checkpoint that is older than the last one seen.
func (t *task) recordTiming(id snapshot.ID, note func(timing *message.Timing, now time.Time)) message.Timing {
	m, now := &t.meter, t.Clock.Now()
	m.mu.Lock()
	defer m.mu.Unlock()
	switch order := id.Compare(m.checkpoint); {
	case order < 0:
		return message.Timing{}
	case order > 0:
		m.checkpoint = id
		m.sample.Timing = message.Timing{Barrier: now}
		m.arrived = make([]bool, len(t.senders))
	}
	note(&m.sample.Timing, now)
	return m.sample.Timing
}

// sample returns the task's measurements. It may be called from any goroutine.
func (t *task) sample(checkpoint snapshot.ID) message.Sample {
	m := &t.meter
	m.mu.Lock()
	defer m.mu.Unlock()
	m.accountUntil(t.Clock.Now())
	s := m.sample
	if weight := s.Recent[0] + s.Recent[1] + s.Recent[2]; weight > 0 {
		s.Recent = [...]float64{s.Recent[0] / weight, s.Recent[1] / weight, s.Recent[2] / weight}
		s.Rate /= weight * decayTime.Seconds()
	} else {
		s.Rate = 0
	}
	s.Operators = slices.Clone(s.Operators)
	var samples float64
	for _, op := range s.Operators {
		samples += op.Share
	}
	for i := range s.Operators {
		op := &s.Operators[i]
		if samples > 0 {
			op.Share /= samples
		}
		for _, in := range m.instruments[i] {
			op.Readings = append(op.Readings, in.Read())
		}
	}
	if m.checkpoint != checkpoint {
		s.Timing = message.Timing{}
	}
	for channel := range t.senders {
		arrived := !s.Timing.Barrier.IsZero() && m.arrived[channel]
		if queued := t.inbox.Queued(channel); !arrived && (s.Awaited == nil || queued > s.Queued) {
			s.Awaited = &t.senders[channel]
			s.Queued = queued
		}
	}
	return s
}

// Sample returns what an attempt at a task has measured. The sample is empty before the attempt is
// deployed, and after it is cancelled.
func (w *Worker) Sample(id message.TaskID, attempt int, checkpoint snapshot.ID) message.Sample {
	w.mu.Lock()
	t := w.tasks[id]
	w.mu.Unlock()
	if t == nil || t.Attempt != attempt {
		return message.Sample{}
	}
	// The interrupt makes the task publish its counts, so the next sample is fresh even if records
	// are slow.
	defer t.Interrupts.Interrupt()
	return t.sample(checkpoint)
}

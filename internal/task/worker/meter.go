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
	// recency is the time over which the weight of the past falls to 1/e. Recent figures
	// decay whenever they are touched, so nothing has to tick while a job is idle.
	recency = 3 * time.Second
	// A busy task copies its counts to its meter this often, and any before it waits.
	measurePeriod = 20 * time.Millisecond
	// A busy task is asked this often which operator it is in. The period is odd, so that
	// it does not keep step with the job's own.
	glancePeriod = 47_300 * time.Microsecond
)

// A meter is what other goroutines can see of a task.
type meter struct {
	mu          sync.Mutex
	sample      message.Sample // its shares are weights, and its rate is a count
	instruments [][]*operator.Instrument
	activity    message.Activity
	since       time.Time
	glance      *clock.Timer
	glancing    bool

	checkpoint snapshot.ID // that sample.Timing is of
	arrived    []bool      // by channel
}

// settle accounts for the time up to now. The caller holds the lock.
func (m *meter) settle(now time.Time) {
	elapsed, s := now.Sub(m.since), &m.sample
	if elapsed <= 0 {
		return
	}
	kept := math.Exp(-elapsed.Seconds() / recency.Seconds())
	for i := range s.Recent {
		s.Recent[i] *= kept
	}
	for i := range s.Operators {
		s.Operators[i].Share *= kept
	}
	s.Total[m.activity] += elapsed
	s.Recent[m.activity] += 1 - kept
	s.Rate, m.since = s.Rate*kept, now
}

// enter notes what the task does from now on, and its counts so far.
func (t *task) enter(activity message.Activity, now time.Time) {
	m := &t.meter
	m.mu.Lock()
	defer m.mu.Unlock()
	m.settle(now)
	m.activity, t.measured = activity, now
	for i, l := range t.chain.links {
		op := &m.sample.Operators[i]
		if i == 0 {
			m.sample.Rate += float64(l.received() - op.In)
		}
		op.In, op.Out, op.Counts, op.Watermark = l.received(), l.sent(), l.env.Counts, l.upstream.watermark
		m.instruments[i] = l.env.Instruments
	}
	if activity == message.Busy && !m.glancing {
		m.glancing = true
		if m.glance == nil {
			m.glance = t.Clock.AfterFunc(glancePeriod, t.glance)
		} else {
			m.glance.Reset(glancePeriod)
		}
	}
}

func (t *task) glance() {
	m := &t.meter
	m.mu.Lock()
	defer m.mu.Unlock()
	m.glancing = m.activity == message.Busy && t.Context.Err() == nil
	if !m.glancing {
		return
	}
	if i := slices.Index(t.vertex.Nodes, t.At()); i >= 0 {
		m.settle(t.Clock.Now())
		m.sample.Operators[i].Share++
	}
	m.glance.Reset(glancePeriod)
}

// wait waits to be woken.
func (t *task) wait(activity message.Activity) {
	t.enter(activity, t.Clock.Now())
	t.Interrupts.Wait()
	t.enter(message.Busy, t.Clock.Now())
}

// gauge keeps the figures up to date that take some work to get, and returns when it is
// due again.
func (t *task) gauge(now int64) (next int64) {
	received := t.chain.links[0].received()
	switch {
	case now >= t.gaugeAt:
	case received != t.gauged:
		return t.gaugeAt
	default:
		return state.Never
	}
	t.gauged = received
	t.gaugeAt = now + countPeriod
	for i, l := range t.chain.links {
		if g, ok := l.Operator.(operator.Gauger); ok {
			l.env.CurrentOperator().Enter()
			gauges := g.Gauges()
			t.meter.mu.Lock()
			op := &t.meter.sample.Operators[i]
			gauges.StateStored = op.StateStored
			op.Gauges = gauges
			t.meter.mu.Unlock()
		}
	}
	return state.Never
}

func (m *meter) stop() {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.activity = message.Idle
	if m.glance != nil {
		m.glance.Stop()
	}
}

// time has note change the timing of a checkpoint, and returns that.
func (t *task) time(id snapshot.ID, note func(timing *message.Timing, now time.Time)) message.Timing {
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

// read returns a sample. It may be called from any goroutine.
func (t *task) read(checkpoint snapshot.ID) message.Sample {
	m := &t.meter
	m.mu.Lock()
	defer m.mu.Unlock()
	m.settle(t.Clock.Now())
	s := m.sample
	if weight := s.Recent[0] + s.Recent[1] + s.Recent[2]; weight > 0 {
		s.Recent = [...]float64{s.Recent[0] / weight, s.Recent[1] / weight, s.Recent[2] / weight}
		s.Rate /= weight * recency.Seconds()
	} else {
		s.Rate = 0
	}
	s.Operators = slices.Clone(s.Operators)
	var glances float64
	for _, op := range s.Operators {
		glances += op.Share
	}
	for i := range s.Operators {
		op := &s.Operators[i]
		if glances > 0 {
			op.Share /= glances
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

// Sample returns what an attempt has measured; nothing before it is deployed, or once it is cancelled.
func (w *Worker) Sample(id message.TaskID, attempt int, checkpoint snapshot.ID) message.Sample {
	w.mu.Lock()
	t := w.tasks[id]
	w.mu.Unlock()
	if t == nil || t.Attempt != attempt {
		return message.Sample{}
	}
	defer t.Interrupts.Interrupt() // so that the next is fresh even if records are slow
	return t.read(checkpoint)
}

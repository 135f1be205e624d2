package operator

import (
	"errors"
	"slices"

	"github.com/weir/weir/internal/base/apart"
	"github.com/weir/weir/internal/checkpoint/snapshot"
	"github.com/weir/weir/internal/codec"
	"github.com/weir/weir/internal/state"
	"github.com/weir/weir/internal/task/message"
)

// KeyedSpec is what every keyed operator is built from.
type KeyedSpec[K comparable] struct {
	Keys   *codec.Key[K]
	Codecs []codec.Custom
	// ByClock makes the wall clock stand in for timestamps and watermarks.
	ByClock bool
}

// Keyed is the base of keyed operators: it owns their state, selects the key of
// each record, and fires their timers. An operator declares states on Space,
// timers with OnEventTime and OnClock, and inputs with [KeyedInput].
type Keyed[K comparable] struct {
	*Local
	Space *state.Space[K]

	spec         KeyedSpec[K]
	event, clock []timerQueue
	// firing says that event-time timers up to the watermark may not have fired yet.
	firing bool
	// resumedFiring says the same of the restored keys, each up to its own floor.
	resumedFiring bool
	// fired counts the timers that have fired, and hits the accesses that the cache has served.
	fired, hits int64
	queries     map[string]query
	// deferred has the flush of each [Deferred], and crowded says that one of them has too many keys.
	deferred []func()
	crowded  bool
}

type timerQueue struct {
	state.Queue
	fire func(time int64)
}

// NewKeyed returns an operator without states or inputs.
func NewKeyed[K comparable](env *Env, spec KeyedSpec[K]) *Keyed[K] {
	return apart.Copy(Keyed[K]{Local: NewLocal(env, spec.Codecs), Space: state.NewSpace(spec.Keys, spec.Codecs), spec: spec})
}

// OnEventTime has fire called for each of q's timers that the watermark has
// reached. Of timers with one time, those of the queue added first fire first.
func (k *Keyed[K]) OnEventTime(q state.Queue, fire func(time int64)) {
	k.event = append(k.event, timerQueue{q, fire})
}

// OnClock is like OnEventTime, for processing time.
func (k *Keyed[K]) OnClock(q state.Queue, fire func(time int64)) {
	k.clock = append(k.clock, timerQueue{q, fire})
}

// Expire adds the timers that enforce a time to live. They fire before all other timers of the same
// time, which therefore find the entry gone.
func (k *Keyed[K]) Expire(x *state.Expiry, byClock bool, ttl int64) {
	queues, now := &k.event, k.Watermark
	if byClock {
		queues, now = &k.clock, k.Env.Now
	}
	*queues = slices.Insert(*queues, 0, timerQueue{x, func(time int64) { x.Fire(time, Plus(now(), ttl)) }})
}

// Watermark returns the watermark of the current key.
func (k *Keyed[K]) Watermark() int64 {
	if k.watermark >= k.Space.Floors.Max {
		return k.watermark
	}
	return max(k.watermark, k.Space.Floors.Of(k.Space.Hash()))
}

// Signature returns what the operator has declared, and its mistakes.
func (k *Keyed[K]) Signature() (snapshot.Signature, error) {
	sig, err := k.Local.Signature()
	keyed, keyedErr := k.Space.Declared()
	sig.Key = new(k.spec.Keys.Plan().Schema())
	sig.UpgradeKey = k.spec.Keys.Plan().Upgrade
	sig.States = keyed
	sig.Queryable = map[string]codec.Schema{}
	for name, q := range k.queries {
		sig.Queryable[name] = q.schema
	}
	return sig, errors.Join(err, keyedErr)
}

// Open implements [Operator].
func (k *Keyed[K]) Open() error {
	cfg := k.Env.Keyed
	from := k.Env.Origin
	stored := k.Env.Stored()
	cfg.Fail = k.Env.Fail
	cfg.Logger = k.Env.Logger
	from.States = stored.Signature.States
	from.Parts = stored.Keyed
	var err error
	k.Env.Interrupts.Away(func() { err = k.Space.Open(k.Env.Context, cfg, from) })
	if err != nil {
		return err
	}
	// Watermarks that all keys have seen before must not fire anything again.
	k.watermark = k.Space.Floors.Min
	k.resumedFiring = slices.ContainsFunc(stored.Keyed, func(part snapshot.Keyed) bool { return part.Firing })
	k.firing = k.resumedFiring
	return k.Local.Open()
}

// Advance implements [Advancer].
func (k *Keyed[K]) Advance(watermark int64) int64 {
	if k.spec.ByClock && watermark != EndOfTime {
		return k.passOn(watermark, k)
	}
	return k.passOn(min(watermark, k.advance(watermark)), k)
}

// Flush implements [Flusher].
func (k *Keyed[K]) Flush() {
	k.flushDeferred()
	if len(k.BeforeBarrier) > 0 {
		k.Space.Deselect()
		k.Local.Flush()
	}
}

func (k *Keyed[K]) flushDeferred() {
	for _, flush := range k.deferred {
		flush()
	}
	k.crowded = false
}

// advance fires the event-time timers up to watermark. If it is interrupted, it returns the time
// just before the next timer, so that the output's watermark does not pass it.
func (k *Keyed[K]) advance(watermark int64) (reached int64) {
	if watermark > k.watermark {
		k.watermark, k.firing = watermark, true
	}
	// After a rescale, firing may come from another subtask than the watermark. Nothing is due
	// before the first watermark: a time to live that started there would be over at once.
	if k.firing && k.watermark > NoTime {
		if next, done := k.fire(k.event, k.watermark); !done {
			return Plus(next, -1)
		}
		k.firing = false
	}
	return k.watermark
}

// Tick implements [Ticker].
func (k *Keyed[K]) Tick(now int64) int64 {
	if k.watermark == EndOfTime {
		return state.Never // Nothing may be emitted after the end of time.
	}
	if k.Env.Throttled() {
		return state.Never // The task is woken when there is room again.
	}
	if k.crowded {
		k.flushDeferred()
	}
	next, _ := k.fire(k.clock, now)
	if k.spec.ByClock {
		// A record may still come within this millisecond.
		k.advance(now - 1)
		if _, time, ok := earliest(k.event); ok {
			next = min(next, Plus(max(time, now), 1))
		}
	}
	return next
}

// fire fires the timers up to limit, and returns the time of the next. done is false if it had to
// stop early, after a batch of timers or for an interrupt.
func (k *Keyed[K]) fire(queues []timerQueue, limit int64) (next int64, done bool) {
	for n := 0; ; n++ {
		q, time, ok := earliest(queues)
		if !ok || time > limit {
			return time, true
		}
		if n == k.Env.BatchSize {
			k.Env.Interrupts.Interrupt()
		}
		if k.Env.Failed() || n == 0 && k.Env.Throttled() || n > 0 && k.Env.Interrupts.Interrupted() {
			return time, false
		}
		time, ok = q.Pop(time)
		if ok {
			k.Time = time
			k.fired++
			k.CurrentOperator.Enter()
			q.fire(time)
		}
		k.Space.Step()
	}
}

func earliest(queues []timerQueue) (q *timerQueue, time int64, ok bool) {
	time = state.Never
	for i := range queues {
		if t, some := queues[i].Next(); some && (!ok || t < time) {
			q = &queues[i]
			time = t
			ok = true
		}
	}
	return q, time, ok
}

// Gauges implements [Gauger].
func (k *Keyed[K]) Gauges() message.Gauges {
	misses := k.Space.Misses
	if k.Env.Keyed.Backend.OnDisk() {
		// Reading ahead counts misses before their records are received, so the difference can dip.
		// A counter must not.
		k.hits = max(k.hits, k.Env.Received+k.fired-misses)
	}
	_, due, ok := earliest(k.event)
	awaits := ok && due < EndOfTime && !k.spec.ByClock
	return message.Gauges{
		StateMemory: k.Space.Cached(), StateDownloading: k.Space.Downloading(),
		CacheHits: k.hits, CacheMisses: misses, AwaitsWatermark: awaits,
	}
}

// Snapshot implements [Operator].
func (k *Keyed[K]) Snapshot(b message.Barrier) (Snapshot, error) {
	s, err := k.Local.Snapshot(b)
	if err == nil {
		s.Capture, err = k.Space.Capture(k.watermark, k.hasOverdueTimers(), b.Completed)
	}
	return s, err
}

// hasOverdueTimers reports whether a key may have a timer that its watermark has reached, and that has
// yet to fire. After a rescale, the timers of a key whose floor is ahead wait for the subtask's
// watermark. The next restore may give that key to a subtask that starts at the floor, and that would
// take them for fired.
func (k *Keyed[K]) hasOverdueTimers() bool {
	return k.firing || k.resumedFiring && k.watermark < k.Space.Floors.Max
}

// Close implements [Operator].
func (k *Keyed[K]) Close() error {
	k.Space.Deselect()
	return errors.Join(k.Local.Close(), k.Space.Close())
}

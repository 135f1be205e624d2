package weir

import (
	"time"

	"github.com/weir/weir/graph"
	"github.com/weir/weir/internal/checkpoint/snapshot"
	"github.com/weir/weir/internal/codec"
	"github.com/weir/weir/internal/task/operator"
)

// A KeyedStream is a stream grouped by key: all records of one key go to one
// subtask, in the order in which each sender emitted them.
type KeyedStream[K comparable, T any] struct {
	stream Stream[T]
	key    func(T) K
}

// KeyBy groups a stream. A key is a string, an integer, a bool, or an array or
// struct of these. Pointers, interfaces, floats and times have no stable
// identity, and are refused.
func KeyBy[K comparable, T any](s Stream[T], key func(T) K) KeyedStream[K, T] {
	return KeyedStream[K, T]{s, key}
}

// connectKeyed makes s an input of n.
//
//go:noinline
func connectKeyed[K comparable, T any](s KeyedStream[K, T], n *node, input int) {
	keys, _ := codec.ForKey[K]() // addKeyed has reported any error.
	s.stream.core.checkKeyable(n)
	s.stream.core.partitioned(graph.Hash, nil).connect(n, input, func(t tap) operator.Edge {
		keep, _ := t.keep.(func(T) bool)
		return operator.KeyedEdge(keep, s.key, keys.Plan())
	})
}

// checkKeyable reports a partitioner on an input that n takes by key.
func (s *stream) checkKeyable(n *node) {
	for _, t := range s.taps {
		if t.partitioner != graph.Unspecified {
			n.mistake("its input is partitioned by %v, which KeyBy would override", t.partitioner)
		}
	}
}

// A Setup is the [Scope] of a keyed operator with keys K and output O. On it,
// [NewValue], [NewTimer] and their kin declare what each key has.
type Setup[K comparable, O any] struct {
	Scope
	keyed   *operator.Keyed[K]
	context *Context[K, O]
}

// A Context is the [Emitter] of a keyed operator.
type Context[K comparable, O any] struct {
	Emitter[O]
	keyed *operator.Keyed[K]
	// While a clock timer fires, its time is not the timestamp of its records.
	inClockTimer bool
	clockTime    int64
}

// Key returns the key of the current record or timer.
func (c *Context[K, O]) Key() K { return c.keyed.Space.Key() }

// Time returns the time of the current record or timer.
func (c *Context[K, O]) Time() time.Time {
	if c.inClockTimer {
		return timeAt(c.clockTime)
	}
	return c.Emitter.Time()
}

// Watermark returns the time up to which all records are taken to have come.
func (c *Context[K, O]) Watermark() time.Time { return timeAt(c.keyed.Watermark()) }

// Ended reports whether all input has been processed. Then all event-time timers
// fire, so one that sets the next must stop.
func (c *Context[K, O]) Ended() bool { return c.keyed.Watermark() == operator.EndOfTime }

// addKeyed adds a keyed operator. build declares its state and inputs.
func addKeyed[K comparable, O any](job *Job, name, what string, build func(*Setup[K, O])) *node {
	n := job.addNode(graph.Operator, name, what)
	keys, err := codec.ForKey[K]()
	if err != nil {
		n.mistake("its key: %w", err)
		return n
	}
	spec := operator.KeyedSpec[K]{Keys: keys, Codecs: job.cfg.Codecs, ByClock: job.cfg.Time == ProcessingTime}
	n.define(func(env *operator.Env, outputs operator.Outputs) declarer {
		k := operator.NewKeyed(env, spec)
		sc := &scope{node: n, local: k.Local, outputs: outputs}
		build(&Setup[K, O]{sc, k, &Context[K, O]{Emitter: newEmitter[O](sc), keyed: k}})
		return k
	})
	return n
}

// addInput adds the operator's next input, which is keyed.
func addInput[K comparable, I, O any](s *Setup[K, O], process func(*Context[K, O], I) error) {
	operator.KeyedInput(s.keyed, guarded(s.base(), s.context, process), nil)
}

// construct makes the processor of a subtask.
func construct[F any, K comparable, O any](s *Setup[K, O], newProcessor func(*Setup[K, O]) F) F {
	return listenForBarriers(s.base(), &s.context.Emitter, newProcessor(s))
}

// A Processor is one subtask of a [Process].
type Processor[K comparable, I, O any] interface {
	Process(c *Context[K, O], v I) error
}

// Process handles each record with the state and timers of its key, which
// newProcessor declares. Its name is its identity in checkpoints.
func Process[F Processor[K, I, O], K comparable, I, O any](s KeyedStream[K, I], name string, newProcessor func(*Setup[K, O]) F) Stream[O] {
	n := addKeyed(s.stream.core.job, name, snapshot.ProcessKind, func(setup *Setup[K, O]) { addInput(setup, construct(setup, newProcessor).Process) })
	connectKeyed(s, n, 1)
	return outputOf[O](n, "")
}

// ProcessFunc is [Process] for a function with one [Value], named "value".
func ProcessFunc[K comparable, I, V, O any](s KeyedStream[K, I], name string, f func(c *Context[K, O], state Value[V], v I) error, options ...StateOption) Stream[O] {
	n := addKeyed(s.stream.core.job, name, snapshot.ProcessKind, func(setup *Setup[K, O]) {
		state := NewValue[V](setup, "value", options...)
		addInput(setup, func(c *Context[K, O], v I) error { return f(c, state, v) })
	})
	connectKeyed(s, n, 1)
	return outputOf[O](n, "")
}

// ProcessTimerFunc is [ProcessFunc] with a [Timer], named "timer". It calls onRecord for each record,
// and onTimer at each time that is set for a key, as [NewTimer] describes.
func ProcessTimerFunc[K comparable, I, V, O any](s KeyedStream[K, I], name string,
	onRecord func(c *Context[K, O], state Value[V], timer Timer, v I) error,
	onTimer func(c *Context[K, O], state Value[V], timer Timer) error, options ...StateOption,
) Stream[O] {
	n := addKeyed(s.stream.core.job, name, snapshot.ProcessKind, func(setup *Setup[K, O]) {
		state := NewValue[V](setup, "value", options...)
		var timer Timer
		timer = NewTimer(setup, "timer", func(c *Context[K, O]) error { return onTimer(c, state, timer) })
		addInput(setup, func(c *Context[K, O], v I) error { return onRecord(c, state, timer, v) })
	})
	connectKeyed(s, n, 1)
	return outputOf[O](n, "")
}

// A CoProcessor is one subtask of a [CoProcess].
type CoProcessor[K comparable, L, R, O any] interface {
	ProcessLeft(c *Context[K, O], v L) error
	ProcessRight(c *Context[K, O], v R) error
}

// CoProcess connects two streams, which share the state of each key. Their
// records arrive in no fixed order; the watermark is the lower of theirs.
func CoProcess[F CoProcessor[K, L, R, O], K comparable, L, R, O any](left KeyedStream[K, L], right KeyedStream[K, R], name string, newProcessor func(*Setup[K, O]) F) Stream[O] {
	n := addKeyed(left.stream.core.job, name, snapshot.ProcessKind, func(setup *Setup[K, O]) {
		f := construct(setup, newProcessor)
		addInput(setup, f.ProcessLeft)
		addInput(setup, f.ProcessRight)
	})
	connectKeyed(left, n, 1)
	connectKeyed(right, n, 2)
	return outputOf[O](n, "")
}

// A BroadcastProcessor is one subtask of a [ProcessBroadcast].
type BroadcastProcessor[K comparable, I, B, O any] interface {
	Process(c *Context[K, O], v I) error
	// ProcessBroadcast runs in every subtask, for no key. It may write a
	// [BroadcastMap], and must not use keyed state or timers.
	ProcessBroadcast(out *Emitter[O], v B) error
}

// ProcessBroadcast connects a keyed stream with one that every subtask gets in
// full, such as rules. The watermark is the lower of theirs, so a quiet source
// of rules needs [Stream.IdleAfter].
func ProcessBroadcast[F BroadcastProcessor[K, I, B, O], K comparable, I, B, O any](s KeyedStream[K, I], broadcast Stream[B], name string, newProcessor func(*Setup[K, O]) F) Stream[O] {
	n := addKeyed(s.stream.core.job, name, snapshot.ProcessKind, func(setup *Setup[K, O]) {
		f, sc := construct(setup, newProcessor), setup.base()
		addInput(setup, f.Process)
		process := whileBroadcasting(sc, guarded(sc, &setup.context.Emitter, f.ProcessBroadcast))
		operator.Input(sc.local, func(v B) {
			setup.keyed.Space.Deselect()
			process(v)
		})
	})
	connectKeyed(s, n, 1)
	connect(broadcast.Broadcast(), n, 2)
	return outputOf[O](n, "")
}

package weir

import (
	"context"
	"fmt"
	"log/slog"
	"slices"
	"time"

	"github.com/weir/weir/graph"
	"github.com/weir/weir/internal/base/safe"
	"github.com/weir/weir/internal/task/operator"
	"github.com/weir/weir/restart"
)

// A Scope is where a constructor declares what its operator has: hooks, side
// outputs, and state.
//
// The constructor runs once while the job is built, and then once for each
// subtask at each start. It must declare the same every time, and do no I/O.
type Scope interface {
	// OnOpen adds a hook that runs before the first record, once the state is
	// restored. Its context ends with the subtask.
	OnOpen(func(context.Context) error)
	// OnClose adds a hook that runs when the subtask ends for any reason, also
	// if an open hook has failed. It cannot emit, and its error is only logged.
	OnClose(func() error)
	// OnBarrier adds a hook that runs before the subtask takes its part of a checkpoint, after its
	// [Deferred] work. It may change a [SubtaskList]. To emit then, be a [BarrierListener].
	OnBarrier(func())
	// RequireAlignment refuses a job whose checkpoints are not aligned. Only an aligned barrier
	// follows all that the operators upstream have emitted before it.
	RequireAlignment()
	// RequireOrder is for an operator whose result depends on the order of each key's records. It and
	// the operators before it, back to a source or a keyed one, are then not rebalanced: they take the
	// parallelism of their input. A job that tells one of them to spread its input is refused.
	RequireOrder()
	// RequireHistory is for an operator that is wrong unless it has seen all that ever came on its input
	// 1 or 2. A restore is refused if the operator is new or loses a state, while the
	// keyed one that feeds that input has state.
	RequireHistory(input int)
	// Refuse reports a mistake in the operator's settings, which comes back with the job's others.
	Refuse(error)
	// Durable reports whether the job's checkpoints outlive its process, so that it can come back
	// for what it leaves on a server.
	Durable() bool
	// Subtask returns the subtask's number, from zero, and how many there are.
	Subtask() (index, parallelism int)
	// Logger returns the job's logger, with the operator and the subtask as attributes.
	Logger() *slog.Logger
	// Parameter returns one of [Config.Parameters].
	Parameter(name string) (value string, ok bool)
	// Artifact returns the path of the worker's copy of a [Job.Artifact], which must not
	// be changed. There is none while the job is built, so call it from an open hook.
	Artifact(name string) (path string, err error)

	base() *scope
}

type scope struct {
	node  *node
	local *operator.Local
	// outputs is nil while the job is built.
	outputs operator.Outputs
	// broadcasting is set while a broadcast record is processed.
	broadcasting bool
}

func (s *scope) base() *scope                         { return s }
func (s *scope) OnOpen(f func(context.Context) error) { s.local.OnOpen = append(s.local.OnOpen, f) }
func (s *scope) OnClose(f func() error)               { s.local.OnClose = append(s.local.OnClose, f) }
func (s *scope) Refuse(err error)                     { s.local.Mistake(err) }
func (s *scope) Durable() bool                        { return s.node.job.cfg.Storage != nil }
func (s *scope) Subtask() (int, int)                  { return s.local.Env.Subtask, s.local.Env.Parallelism }
func (s *scope) Logger() *slog.Logger                 { return safe.Raw(s.local.Env.Logger) }

func (s *scope) Parameter(name string) (string, bool) {
	value, ok := s.local.Env.Parameters[name]
	return value, ok
}

func (s *scope) Artifact(name string) (string, error) {
	if path, ok := s.local.Env.Artifacts[name]; ok {
		return path, nil
	}
	if s.outputs == nil {
		return "", fmt.Errorf("artifact %q is not there while the job is built; ask for it in an open hook", name)
	}
	return "", restart.Permanent(fmt.Errorf("the job has no artifact %q", name))
}

// An Emitter takes an operator's output. It is valid during the call that it is
// passed to.
type Emitter[O any] struct {
	local *operator.Local
	next  func(O, int64)
}

func newEmitter[O any](s *scope) Emitter[O] {
	return Emitter[O]{s.local, operator.Emitter[O](s.outputs, "")}
}

// Emit emits a record with the timestamp of the current one.
func (e *Emitter[O]) Emit(v O) {
	e.next(v, e.local.Time)
	e.local.CurrentOperator.Enter()
}

// Time returns the timestamp of the current record. If it has none, that is
// long before any other time.
func (e *Emitter[O]) Time() time.Time { return timeAt(e.local.Time) }

// Watermark returns the time up to which all records are taken to have come.
func (e *Emitter[O]) Watermark() time.Time { return timeAt(e.local.Watermark()) }

// Now returns the wall clock.
func (e *Emitter[O]) Now() time.Time { return timeAt(e.local.Env.Now()) }

func timeAt(ms int64) time.Time { return time.UnixMilli(ms).UTC() }

// guarded returns what feeds records to f, and handles its errors.
func guarded[C, I any](s *scope, c C, f func(C, I) error) func(I) {
	if s.outputs == nil {
		declareDeadLetters[I](s.node)
	}
	failed, local := onFailure[I](s.node, s.local.Env, s.outputs), s.local
	return func(v I) {
		if err := f(c, v); err != nil {
			failed(v, local.Time, err)
		}
	}
}

// A Transformer is one subtask of a [Transform].
type Transformer[I, O any] interface {
	Process(out *Emitter[O], v I) error
}

// Transform is [FlatMap] for a function that needs more: a resource, side
// outputs, or state of its subtask. Its name is its identity in checkpoints.
func Transform[F Transformer[I, O], I, O any](s Stream[I], name string, newTransformer func(Scope) F) Stream[O] {
	n := addLocal(s.core.job, name, func(sc *scope, out *Emitter[O]) {
		operator.Input(sc.local, guarded(sc, out, listenForBarriers(sc, out, newTransformer(sc)).Process))
	})
	connect(s, n, 1)
	return outputOf[O](n, "")
}

// A CoTransformer is one subtask of a [CoTransform].
type CoTransformer[L, R, O any] interface {
	ProcessLeft(out *Emitter[O], v L) error
	ProcessRight(out *Emitter[O], v R) error
}

// CoTransform connects two streams without keys. Their records arrive in no
// fixed order. If right is a [Stream.Broadcast], ProcessRight may write
// broadcast state.
func CoTransform[F CoTransformer[L, R, O], L, R, O any](left Stream[L], right Stream[R], name string, newTransformer func(Scope) F) Stream[O] {
	broadcast := !slices.ContainsFunc(right.core.taps, func(t tap) bool { return t.partitioner != graph.Broadcast })
	n := addLocal(left.core.job, name, func(sc *scope, out *Emitter[O]) {
		f := listenForBarriers(sc, out, newTransformer(sc))
		operator.Input(sc.local, guarded(sc, out, f.ProcessLeft))
		process := guarded(sc, out, f.ProcessRight)
		if broadcast {
			process = whileBroadcasting(sc, process)
		}
		operator.Input(sc.local, process)
	})
	connect(left, n, 1)
	connect(right, n, 2)
	return outputOf[O](n, "")
}

func whileBroadcasting[T any](s *scope, process func(T)) func(T) {
	return func(v T) {
		s.broadcasting = true
		process(v)
		s.broadcasting = false
	}
}

func addLocal[O any](job *Job, name string, build func(*scope, *Emitter[O])) *node {
	n := job.addNode(graph.Operator, name, "transform")
	n.define(func(env *operator.Env, outputs operator.Outputs) declarer {
		sc := &scope{node: n, local: operator.NewLocal(env, job.cfg.Codecs), outputs: outputs}
		build(sc, new(newEmitter[O](sc)))
		return sc.local
	})
	return n
}

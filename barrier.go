package weir

import (
	"fmt"

	"github.com/weir/weir/checkpoint"
	"github.com/weir/weir/internal/task/operator"
)

// BarrierListener is an optional part of a [Transformer], a [Processor] or their kin with output O.
// With it an operator can keep records in plain memory, and emit them before each checkpoint.
type BarrierListener[O any] interface {
	// BeforeBarrier is called before the subtask takes its part of a checkpoint, and at the end
	// of its input; in a [Loop], also whenever that looks for records under way.
	// It runs for no key. What it emits is in that checkpoint, with the timestamp of
	// the last record or else the earliest that is not late. An error fails the task.
	BeforeBarrier(out *Emitter[O]) error
}

// listenForBarriers returns f, which it has called before each barrier if f asks for that.
func listenForBarriers[F, O any](s *scope, out *Emitter[O], f F) F {
	if listener, ok := any(f).(BarrierListener[O]); ok {
		s.local.BeforeBarrier = append(s.local.BeforeBarrier, func() error { return listener.BeforeBarrier(out) })
	}
	return f
}

func (s *scope) OnBarrier(f func()) {
	s.local.BeforeBarrier = append(s.local.BeforeBarrier, func() error {
		f()
		return nil
	})
}

func (s *scope) RequireAlignment() {
	if a := s.node.job.cfg.Checkpoints.Alignment; a != checkpoint.Aligned {
		s.local.Mistake(fmt.Errorf("its output is consistent only if checkpoints are %v, but they are %v", checkpoint.Aligned, a))
	}
}

// A Deferred puts off work for a key until the next barrier, so that it is done once however many
// records the key has meanwhile. Committed output shows no later for that. The key has a P in memory
// until then, which is not state.
type Deferred[P any] struct {
	get func() (*P, bool)
}

// NewDeferred declares deferred work. flush does it for one key, with the key's state, before the
// subtask takes its part of a checkpoint and at the end of its input. To bound memory, it is also
// called once some thousands of keys wait. It must not call [Deferred.Get]. Its records carry
// the timestamp that those of a [BarrierListener] do.
func NewDeferred[P any, K comparable, O any](s *Setup[K, O], flush func(c *Context[K, O], p *P) error) Deferred[P] {
	d := operator.NewDeferred(s.keyed, func(p *P) error { return flush(s.context, p) })
	return Deferred[P]{d.Get}
}

// Get has the work done for the current key, and returns its P, which is valid during the current
// call. first says that the key was not waiting yet, and so that P is zero.
func (d Deferred[P]) Get() (p *P, first bool) {
	mustBeMade(d.get != nil)
	return d.get()
}

package weir

import (
	"time"

	"github.com/weir/weir/graph"
	"github.com/weir/weir/internal/task/operator"
)

// A LoopOption sets up a [Loop].
type LoopOption struct{ timeout time.Duration }

// LoopTimeout ends a job whose input does not: once the loop has been empty and without
// input for d, the job is drained, as by [Handle.Drain], and finishes. With several such
// loops, all must be.
func LoopTimeout(d time.Duration) LoopOption { return LoopOption{d} }

// Loop sends records through body again and again. body is called once, with the stream
// of the input and of what is fed back. It returns the records that go round again, and
// those that leave. The name is the loop's identity in checkpoints, which hold the
// records under way, so package codec must accept T.
//
// A loop ends when its input has and it is empty. It takes no input while many records
// wait to go round; those that body adds wait in memory, without a bound.
//
// Records keep their timestamps, and the watermark stays behind the oldest one in the
// loop, so going round makes none late. body can use keyed state and [Async], but no
// windows, timers, other streams or other loops.
func Loop[T, O any](input Stream[T], name string, body func(Stream[T]) (again Stream[T], out Stream[O]), options ...LoopOption) Stream[O] {
	job := input.core.job
	head := job.addNode(graph.Operator, name, "loop")
	head.reorders = true
	head.code.NewFeedback = operator.NewFeedback[T]
	head.code.New = func(env *operator.Env, outputs operator.Outputs) operator.Operator {
		current, next := env.CurrentOperator(), operator.Emitter[T](outputs, "")
		return operator.Stateless{Input: func(v T, ts int64) {
			receive(current)
			next(v, ts)
		}}
	}
	connect(input, head, 1)
	again, out := body(outputOf[T](head, ""))

	tail := job.addNode(graph.Operator, name+tailSuffix, "feedback")
	tail.define(func(env *operator.Env, _ operator.Outputs) declarer {
		return operator.NewTail[T](operator.NewLocal(env, job.cfg.Codecs))
	})
	connect(again, tail, 1)
	for _, former := range head.code.Signature.Formerly {
		tail.formerly([]string{former + tailSuffix})
	}
	// The tail holds the loop's state, so the migrations given to the loop are its.
	tail.code.Signature.Migrations = head.code.Signature.Migrations
	head.code.Signature.Migrations = nil

	loop := graph.Loop{Head: head.id, Tail: tail.id}
	for _, o := range options {
		loop.Timeout = o.timeout
		if o.timeout == 0 || len(options) > 1 {
			head.mistake("it needs one timeout, above zero")
		}
	}
	job.loops = append(job.loops, loop)
	return out
}

const tailSuffix = "/feedback"

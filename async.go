package weir

import (
	"cmp"
	"context"
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/benbjohnson/clock"

	"github.com/weir/weir/graph"
	"github.com/weir/weir/internal/base/safe"
	"github.com/weir/weir/internal/base/watchdog"
	"github.com/weir/weir/internal/task/operator"
	"github.com/weir/weir/restart"
)

// AsyncOptions set up an [Async]. The zero value of each is its default.
type AsyncOptions struct {
	// Concurrency bounds the records that each subtask has under way. When it is
	// reached, the subtask takes no more. The default is 100.
	Concurrency int
	// Unordered emits results as they come, and not in the order of the input.
	Unordered bool
	// Timeout ends the context of each try. The default is one minute.
	Timeout time.Duration
	// Retry says how often, and how soon, a call that has failed is tried again,
	// unless its error is [restart.Permanent]. The default is never.
	Retry restart.Strategy
}

// Async is [TryMap] for calls to an outside service: many run at once, each on
// its own goroutine, and must return when their context ends. Its name is its
// identity in checkpoints.
//
// Records under way are part of a checkpoint, so package codec must accept I,
// and a call must not change what its record refers to. Each has one result, but
// after a failure its call may be repeated. The watermark waits for the results
// before it. An error that is left after the retries fails the task, or goes to
// [DeadLetters].
func Async[I, O any](s Stream[I], name string, options AsyncOptions, call func(ctx context.Context, v I) (O, error)) Stream[O] {
	n := s.core.job.addNode(graph.Operator, name, "async call")
	if options.Concurrency < 0 || options.Timeout < 0 {
		n.mistake("its concurrency and timeout are %d and %v; they cannot be negative", options.Concurrency, options.Timeout)
	}
	n.mistakes = append(n.mistakes, validateStrategy(options.Retry))
	n.reorders = options.Unordered
	declareDeadLetters[I](n)
	n.define(func(env *operator.Env, outputs operator.Outputs) declarer {
		return operator.NewAsync(operator.NewLocal(env, s.core.job.cfg.Codecs), operator.AsyncSpec[I, O]{
			Concurrency: cmp.Or(options.Concurrency, 100),
			Ordered:     !options.Unordered,
			Call:        retrying(env.Clock, options.Retry, limited(env, cmp.Or(options.Timeout, time.Minute), call)),
			Emit:        operator.Emitter[O](outputs, ""),
			Failed:      onFailure[I](n, env, outputs),
		})
	})
	connect(s, n, 1)
	return outputOf[O](n, "")
}

type asyncCall[I, O any] = func(context.Context, I) (O, error)

func limited[I, O any](env *operator.Env, timeout time.Duration, call asyncCall[I, O]) asyncCall[I, O] {
	return func(ctx context.Context, v I) (O, error) {
		try, cancel := safe.WithTimeout(ctx, env.Clock, timeout)
		defer cancel()
		defer env.Watchdog.WatchFrom(try, watchdog.Call{Operator: env.Name, Subtask: env.Subtask})()
		result, err := call(try, v)
		if err != nil && try.Err() != nil && ctx.Err() == nil {
			err = fmt.Errorf("no result within %v: %w", timeout, err)
		}
		return result, err
	}
}

func retrying[I, O any](clk clock.Clock, strategy restart.Strategy, call asyncCall[I, O]) asyncCall[I, O] {
	if strategy == nil {
		return call
	}
	return func(ctx context.Context, v I) (O, error) {
		var counter restart.Counter
		for try := time.Duration(0); ; try++ {
			result, err := call(ctx, v)
			if err == nil || restart.IsPermanent(err) {
				return result, err
			}
			if counter == nil {
				counter = strategy.NewCounter(rand.New(rand.NewPCG(rand.Uint64(), 0)))
			}
			// A failure comes after its try began, even if the clock is too coarse to tell.
			delay, again := counter.Fail(clk.Now().Add(try * time.Nanosecond))
			if !again || ctx.Err() != nil {
				return result, err
			}
			select {
			case <-clk.After(delay):
			case <-ctx.Done():
				return result, err
			}
		}
	}
}

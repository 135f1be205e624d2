package weir

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/weir/weir/graph"
	"github.com/weir/weir/internal/task/operator"
)

// pathFromSource returns the operators from the source to the one that emits s, or nil if any
// but stateless ones lie between, or the records change subtasks on the way.
func (s *stream) pathFromSource(method string) []*node {
	n, side := s.emitter(method), s.taps[0].side
	path := []*node{n}
	for side == "" && n.stateless && len(n.inputs) == 1 {
		input := n.inputs[0]
		if input.Partitioner != graph.Unspecified && input.Partitioner != graph.Forward {
			return nil
		}
		n, side = s.job.nodes[input.From], input.SideOutput
		path = append(path, n)
	}
	if side != "" || n.source == nil {
		return nil
	}
	slices.Reverse(path)
	return path
}

// timeSettings returns those of the source that the named method applies to, which takes a duration.
func (s *stream) timeSettings(method string, d, least time.Duration) *sourceSettings {
	return s.settingsAt(s.pathFromSource(method), method, d, least)
}

// settingsAt is timeSettings for a caller that has the path from the source.
func (s *stream) settingsAt(path []*node, method string, d, least time.Duration) *sourceSettings {
	n := s.taps[0].node
	if path == nil {
		n.mistake("%s applies only to a source, and to what Map, TryMap, FlatMap and Filter make of one before a shuffle, "+
			"since watermarks go by the order within each split", method)
		return new(sourceSettings)
	}
	if s.job.cfg.Time != EventTime {
		n.mistake("%s has no effect, since Config.Time is not EventTime", method)
	}
	if d < least || d%time.Millisecond != 0 && d != Forever {
		n.mistake("%s is given %v; it must be whole milliseconds, at least %v", method, d, least)
	}
	return path[0].source
}

// Forever is the delay with which no record is late: time ends with the input.
const Forever time.Duration = math.MaxInt64

// EventTime gives a source's records their timestamps, and the source its
// watermarks: a record may be up to maxDelay older than the newest before it in
// its split. Time goes on as far as the slowest split allows.
//
// If the time has to be parsed first, call it on what [Map], [TryMap], [FlatMap] or [Filter]
// make of a source. Those operators then run in the source's tasks, and the
// watermarks are still those of its splits. So it is for the methods that follow. Only that stream
// and those made of it have timestamps then; other readers of the source have none.
//
// The zero time is taken for a missing one: it fails the job, or makes the record one
// of the source's [DeadLetters].
func (s Stream[T]) EventTime(timeOf func(T) time.Time, maxDelay time.Duration) Stream[T] {
	s.core.setEventTime(timeOf, maxDelay)
	return s
}

func (s *stream) setEventTime(timeOf any, maxDelay time.Duration) {
	path := s.pathFromSource("EventTime")
	settings := s.settingsAt(path, "EventTime", maxDelay, 0)
	n := s.taps[0].node
	if settings.stamper != nil {
		n.mistake("it is given EventTime twice; all who read a source share its watermarks")
	}
	settings.stamper = n
	n.timeOf = timeOf
	for i := 1; i < len(path); i++ {
		path[i].follows = path[0]
	}
	settings.time.MaxDelay = maxDelay.Milliseconds()
	if maxDelay == Forever {
		settings.time.MaxDelay = operator.EndOfTime
	}
}

// IdleAfter lets time go on without a split that has had no record for d. Time
// for which the job could not read does not count. When the split resumes, its
// records may be late.
func (s Stream[T]) IdleAfter(d time.Duration) Stream[T] {
	s.core.timeSettings("IdleAfter", d, time.Millisecond).time.IdleAfter = d.Milliseconds()
	return s
}

// MaxLag lets windows and timers fire when traffic stops. It declares that every record
// reaches the source within d of its timestamp, by the wall clock. Once a split's reader has
// shown that it had read everything at some moment, the split's watermark goes to d before that.
// Without such proof, as while a broker is away, time stands.
//
// A record that takes longer may be late. History that is in the input already is safe, but not
// history that a producer replays into it.
func (s Stream[T]) MaxLag(d time.Duration) Stream[T] {
	s.core.timeSettings("MaxLag", d, time.Millisecond).time.MaxLag = d.Milliseconds()
	return s
}

// Align pauses a split whose watermark is more than maxDrift ahead of the
// source's slowest. That bounds the open windows during a backfill.
func (s Stream[T]) Align(maxDrift time.Duration) Stream[T] {
	s.core.timeSettings("Align", maxDrift, time.Millisecond).time.MaxDrift = maxDrift.Milliseconds()
	return s
}

// SetAsideFuture takes out of a source's stream the records that are dated more
// than maxAhead after the wall clock, before they move the watermark and make
// all others late. It returns those records, and the job must read them.
func (s Stream[T]) SetAsideFuture(maxAhead time.Duration) Stream[T] {
	return Stream[T]{core: s.core.setAsideFuture(maxAhead)}
}

func (s *stream) setAsideFuture(maxAhead time.Duration) *stream {
	settings := s.timeSettings("SetAsideFuture", maxAhead, time.Millisecond)
	settings.time.MaxAhead = maxAhead.Milliseconds()
	settings.setsAside = s.taps[0].node
	return settings.setsAside.output(futureSide).required()
}

// stamped returns what an operator emits to, which gives the records their timestamps if it has an EventTime.
func stamped[T any](n *node, env *operator.Env, outputs operator.Outputs) func(T, int64) {
	next := operator.Emitter[T](outputs, "")
	if timeOf, ok := n.timeOf.(func(T) time.Time); ok {
		return operator.Stamp(env, timeOf, next, operator.Emitter[T](outputs, futureSide))
	}
	return next
}

// checkTime finds the mistakes in a source's settings of time that no single call can.
func (n *node) checkTime() []error {
	if s := n.source; s != nil && s.setsAside != nil && s.setsAside != cmp.Or(s.stamper, n) {
		return []error{errors.New("call SetAsideFuture on the stream that is given EventTime")}
	}
	return nil
}

// checkFollowers finds the operators on the way to an EventTime that have come apart from their source.
func (j *Job) checkFollowers(plan *graph.JobGraph) (err error) {
	for _, n := range j.nodes {
		source := n.follows
		if source == nil {
			continue
		}
		// Two that agree only with the job's parallelism would come apart in a rescale.
		if plan.VertexOf(n.id) != plan.VertexOf(source.id) || n.Parallelism != 0 && n.Parallelism != source.Parallelism {
			err = errors.Join(err, fmt.Errorf("operator %q: it lies between source %q and its EventTime, so it must be chained to that; "+
				"give it no parallelism, group or chain of its own", plan.Stream.Nodes[n.id].Name, source.Name))
		}
	}
	return err
}

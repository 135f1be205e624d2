package weir

import (
	"fmt"
	"reflect"
	"slices"
	"time"

	"github.com/weir/weir/internal/task/operator"
)

// The side outputs that operators have by themselves. Users' tags get a prefix.
const (
	lateSide   = "late records"
	futureSide = "future records"
	deadSide   = "dead letters"
	tagPrefix  = "side "
)

// A Tag names a side output, and says what it carries:
//
//	const refused weir.Tag[Payment] = "refused"
type Tag[T any] string

// A SideOutput emits records to a side output.
type SideOutput[T any] struct {
	local *operator.Local
	next  func(T, int64)
}

// NewSideOutput declares a side output of the operator, which [Side] reads.
func NewSideOutput[T any](s Scope, tag Tag[T]) SideOutput[T] {
	b, name := s.base(), tagPrefix+string(tag)
	if b.outputs == nil {
		declareSide[T](b.node, name)
	}
	return SideOutput[T]{b.local, operator.Emitter[T](b.outputs, typedSide[T](b.node, name))}
}

// Emit emits a record with the timestamp of the current one.
func (o SideOutput[T]) Emit(v T) {
	o.next(v, o.local.Time)
	o.local.CurrentOperator.Enter()
}

// Side returns a side output of the operator that emits s.
func Side[T, O any](s Stream[O], tag Tag[T]) Stream[T] {
	return sideOf[T](s.core.emitter("Side"), s.core.job, tagPrefix+string(tag))
}

// Late returns the records that came too late for the window or join that emits
// s. T is the type of its input, and for a join an [Either]:
//
//	late := weir.Late[Payment](totals)
//
// [Windowed.Late] needs no type argument. Late records are counted in the job's status whether or not they are read.
func Late[T, O any](s Stream[O]) Stream[T] {
	return sideOf[T](s.core.emitter("Late"), s.core.job, lateSide)
}

// A DeadLetter is a record on which a function has failed, or that a source could
// not read or a sink not write.
type DeadLetter[T any] struct {
	Record T      `json:"record"`
	Error  string `json:"error"`
	// Origin is set by a source that reads messages, such as Kafka's. It has no column in a
	// CSV file or a table.
	Origin *Origin `json:"origin,omitempty" csv:"-" db:"-"`
}

// An Origin is the message that a source has set aside, byte for byte, and its place.
type Origin struct {
	Topic     string    `json:"topic"`
	Partition int32     `json:"partition"`
	Offset    int64     `json:"offset"`
	Time      time.Time `json:"time"`
	// Key and Value are nil where the message has null.
	Key     []byte   `json:"key"`
	Value   []byte   `json:"value"`
	Headers []Header `json:"headers,omitempty"`
}

// A Header is a named value in a message. Names may repeat.
type Header struct {
	Key   string `json:"key"`
	Value []byte `json:"value"`
}

// DeadLetters makes the operator that emits s set a record aside when its
// function returns an error, and returns those records. T is the type of its
// input; for a source it is string, the raw text of what it could not read. A sink
// has [Outlet.DeadLetters].
//
// Nothing is undone: state that the function had written, timers that it had
// set and records that it had emitted before it failed all stay. So check first
// and write afterwards. A panic, or an error in a timer or a hook, still fails
// the task.
func DeadLetters[T, O any](s Stream[O]) Stream[DeadLetter[T]] {
	return Stream[DeadLetter[T]]{core: sideOf[DeadLetter[T]](s.core.emitter("DeadLetters"), s.core.job, deadSide).core.required()}
}

func declareDeadLetters[T any](n *node) { declareSide[DeadLetter[T]](n, deadSide) }

// onFailure returns what handles a record whose function has failed.
func onFailure[T any](n *node, env *operator.Env, outputs operator.Outputs) func(T, int64, error) {
	failed := onFailureFrom[T](n, env, outputs)
	return func(v T, ts int64, err error) { failed(v, ts, err, nil) }
}

// onFailureFrom is onFailure for a record that may have an origin.
func onFailureFrom[T any](n *node, env *operator.Env, outputs operator.Outputs) func(T, int64, error, *Origin) {
	side := typedSide[DeadLetter[T]](n, deadSide)
	if len(outputs[side]) == 0 {
		return func(_ T, _ int64, err error, _ *Origin) { env.Fail(err) }
	}
	emit := operator.Emitter[DeadLetter[T]](outputs, side)
	return func(v T, ts int64, err error, origin *Origin) {
		env.Counts.DeadLetters++
		emit(DeadLetter[T]{v, err.Error(), origin}, ts)
	}
}

// typedSide tells apart side outputs that have one name and several types, as
// the dead letters of an operator with two inputs do.
func typedSide[T any](n *node, name string) string {
	if i := slices.Index(n.sides[name], reflect.TypeFor[T]()); i > 0 {
		return fmt.Sprintf("%s (%d)", name, i+1)
	}
	return name
}

func sideOf[T any](n *node, job *Job, name string) Stream[T] {
	switch types := n.sides[name]; {
	case len(types) == 0 && name == lateSide:
		n.mistake("it has no output for %s; Late takes the stream that a window of time or a join returns", name)
	case len(types) == 0:
		n.mistake("it has no output for %s", name)
	case !slices.Contains(types, reflect.TypeFor[T]()):
		n.mistake("its %s are of type %v, not %v", name, types[0], reflect.TypeFor[T]())
	}
	return Stream[T]{core: &stream{job, []tap{{node: n, side: typedSide[T](n, name)}}}}
}

package weir

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"github.com/weir/weir/checkpoint"
	"github.com/weir/weir/execution"
	"github.com/weir/weir/internal/base/safe"
	"github.com/weir/weir/internal/codec"
	"github.com/weir/weir/internal/codec/jsonform"
	"github.com/weir/weir/internal/execution/scheduler"
	"github.com/weir/weir/internal/task/operator"
)

// maxAnswer is the most items in an answer, which bounds the time for which one query holds up a
// task.
const maxAnswer = 1 << 16

// ErrBadQuery marks a query for a state that cannot be queried, or with a key or a type
// that is not the state's.
var ErrBadQuery = errors.New("bad query")

var errLargeAnswer = fmt.Errorf("%w: the key has more than %d items", execution.ErrRefused, maxAnswer)

// Queryable lets a state be read while the job runs, with [NewQuery] or the control API.
// A [Value] or an [Accumulator] reads as its value, a [List] as a slice and an
// [OrderedMap] as a map, of up to 65,536 items.
func Queryable() StateOption { return StateOption{queryable: true} }

func (o StateOption) isQueryable() bool { return o.queryable }

// makeQueryable makes a state queryable, if an option says so.
func makeQueryable[V any, K comparable, O any](s *Setup[K, O], name string, options []StateOption, read func() (V, bool, error)) {
	if slices.ContainsFunc(options, StateOption.isQueryable) {
		operator.Queryable(s.keyed, name, read)
	}
}

// An Answer is a copy of a key's state, as it was between two records.
//
// It may be ahead of the last checkpoint. So a failure can take it back, and output
// that goes with it may not have been committed.
type Answer[V any] struct {
	Value V
	// Found is false, and Value zero, if the key has no state.
	Found bool
	// Checkpoint is the newest that was complete when the query was asked, or zero. No
	// failure takes the state back further than that.
	Checkpoint checkpoint.ID
}

// A Query reads one state of a running job, whose keys are K and which reads as V. It
// may be used from any goroutine.
type Query[K comparable, V any] struct {
	target
	keys   *codec.Key[K]
	values *codec.Codec[V]
}

// NewQuery returns a query for an operator's [Queryable] state.
func NewQuery[K comparable, V any](job *Handle, operator, state string) (*Query[K, V], error) {
	t, err := job.target(operator, state)
	if err != nil {
		return nil, err
	}
	keys, keyErr := codec.ForKey[K]()
	values, err := codec.For[V](job.job.cfg.Codecs...)
	if err := errors.Join(keyErr, err); err != nil {
		return nil, fmt.Errorf("%w: %w", ErrBadQuery, err)
	}
	if keys.Plan().Schema().String() != t.key.String() || values.Plan().Schema().String() != t.value.String() {
		return nil, fmt.Errorf("%w: state %q of operator %q has %v for each %v, not %v for each %v",
			ErrBadQuery, state, operator, t.value, t.key, values.Plan().Schema(), keys.Plan().Schema())
	}
	return &Query[K, V]{t, keys, values}, nil
}

// Get reads the state of a key. During a restart or a rescale it waits until the key's
// subtask runs again. After the job's end the error is [execution.ErrEnded].
func (q *Query[K, V]) Get(ctx context.Context, key K) (Answer[V], error) {
	return ask(ctx, q.target, q.keys.Append(nil, key), q.values.Decode)
}

// QueryJSON is [Query.Get] for a caller without the job's types. Key and value are in
// the JSON forms of a savepoint's dump; a string may also be given bare.
func (h *Handle) QueryJSON(ctx context.Context, operator, state, key string) (a Answer[json.RawMessage], _ error) {
	t, err := h.target(operator, state)
	if err != nil {
		return a, err
	}
	canonical, err := jsonform.New(t.key).Typed(key)
	if err != nil {
		return a, fmt.Errorf("%w: key of operator %q: %w", ErrBadQuery, operator, err)
	}
	return ask(ctx, t, canonical, func(stored []byte, v *json.RawMessage) (err error) {
		*v, err = jsonform.New(t.value).JSON(nil, stored)
		return err
	})
}

// A target is a queryable state.
type target struct {
	scheduler  *scheduler.Scheduler
	node       *node
	state      string
	key, value codec.Schema
}

func (h *Handle) target(operator, state string) (target, error) {
	var known []string
	for _, n := range h.job.nodes {
		sig := &n.code.Signature
		if value, ok := sig.Queryable[state]; ok && n.Name == operator {
			return target{h.scheduler, n, state, *sig.Key, value}, nil
		}
		for _, name := range n.Queryable {
			known = append(known, fmt.Sprintf("%q of %q", name, n.Name))
		}
	}
	return target{}, fmt.Errorf("%w: the job has no queryable state %q of operator %q; it has %v", ErrBadQuery, state, operator, known)
}

func ask[V any](ctx context.Context, t target, key []byte, decode func([]byte, *V) error) (Answer[V], error) {
	a := Answer[V]{Checkpoint: t.scheduler.Latest()}
	stored, err := t.scheduler.Query(ctx, t.node.id, t.state, key)
	a.Found = stored != nil
	if a.Found {
		err = safe.Call(func() error { return decode(stored, &a.Value) })
	}
	if err != nil {
		return Answer[V]{}, err
	}
	return a, nil
}

package weirtest

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"os"
	"slices"

	"github.com/weir/weir/checkpoint"
	"github.com/weir/weir/internal/checkpoint/snapshot"
	"github.com/weir/weir/internal/checkpoint/store"
	"github.com/weir/weir/internal/codec"
	"github.com/weir/weir/internal/keygroup"
	"github.com/weir/weir/internal/state"
	"github.com/weir/weir/statebackend/memory"
)

// Value returns what a key has in the named [weir.Value] or [weir.Accumulator]
// of an operator. It fails the test if there is no such state of these types.
//
// State is read from the last checkpoint. If the job is running, Value takes one
// first, so a crash goes back no further.
func Value[V any, K comparable](h *Harness, operator, name string, key K) (value V, ok bool) {
	h.t.Helper()
	inspect(h, operator, name, key, func(s *state.Space[K]) func() {
		table := state.NewValues[V](s, name)
		return func() {
			if p := table.Get(struct{}{}); p != nil {
				value, ok = *p, true
			}
		}
	})
	return value, ok
}

// List is like [Value], for a [weir.List].
func List[V any, K comparable](h *Harness, operator, name string, key K) (items []V) {
	h.t.Helper()
	inspect(h, operator, name, key, func(s *state.Space[K]) func() {
		lists := state.NewLists[V](s, name)
		return func() { items = slices.Collect(lists.All(0)) }
	})
	return items
}

// Map is like [Value], for a [weir.OrderedMap].
func Map[E comparable, V any, K comparable](h *Harness, operator, name string, key K) (entries map[E]V) {
	h.t.Helper()
	inspect(h, operator, name, key, func(s *state.Space[K]) func() {
		m := state.NewMaps[E, V](s, name)
		return func() { entries = maps.Collect(m.From(nil)) }
	})
	return entries
}

// A probe declares a state, and returns what reads it for the current key.
type probe[K comparable] func(*state.Space[K]) (read func())

func inspect[K comparable](h *Harness, operator, name string, key K, p probe[K]) {
	h.t.Helper()
	h.check()
	if h.running {
		h.Checkpoint()
		h.check()
	}
	op, err := h.stored(operator)
	if err == nil {
		err = p.run(h, op, key)
	}
	if err != nil {
		h.t.Fatalf("weirtest: state %q of operator %q: %v", name, operator, err)
	}
}

// stored returns a keyed operator as the last checkpoint holds it.
func (h *Harness) stored(operator string) (*snapshot.Operator, error) {
	if h.job == nil {
		return nil, errors.New("the job has not started")
	}
	ctx := context.Background()
	folder := store.New(h.storage, checkpoint.Config{}, "")
	ids, err := folder.Checkpoints(ctx)
	if len(ids) == 0 {
		return nil, errors.Join(errors.New("there is no checkpoint"), err)
	}
	m, err := folder.Read(ctx, ids[0])
	if err != nil {
		return nil, err
	}
	if op := m.Operator(operator); op.Signature.Key != nil {
		return op, nil
	}
	var names []string
	for _, op := range m.Operators {
		if op.Signature.Key != nil {
			names = append(names, op.Signature.Name)
		}
	}
	return nil, fmt.Errorf("the last checkpoint has no keyed operator of that name; it has %q", names)
}

// run restores the probe's state as a single subtask would, and reads it.
func (p probe[K]) run(h *Harness, op *snapshot.Operator, key K) (err error) {
	keys, err := codec.ForKey[K]()
	if err != nil {
		return err
	}
	space := state.NewSpace(keys, h.Config.Codecs)
	read := p(space)
	declared, err := space.Declared()
	if err != nil {
		return err
	}
	if err := fits(keys.Plan().Schema(), declared[0], op.Signature); err != nil {
		return err
	}
	dir, err := os.MkdirTemp("", "weirtest-")
	if err != nil {
		return err
	}
	var failure error
	defer func() { err = errors.Join(err, failure, space.Close()) }()
	err = space.Open(context.Background(), state.Config{
		Groups: 1, Range: keygroup.Range{End: 1}, Backend: memory.New(), Dir: dir,
		Logger: slog.New(slog.DiscardHandler), Fail: func(err error) { failure = err },
	}, state.Origin{Storage: h.storage, States: op.Signature.States, Parts: op.Keyed, Backends: h.backends})
	if err == nil {
		space.Select(key, keygroup.Hash(keys.Append(nil, key)))
		read()
	}
	return err
}

// fits applies the rules of a restore to one state.
func fits(key codec.Schema, wanted snapshot.State, stored snapshot.Signature) error {
	i := slices.IndexFunc(stored.States, func(s snapshot.State) bool { return s.Name == wanted.Name })
	if i < 0 {
		var names []string
		for _, s := range stored.States {
			if s.Owner() == s.Name {
				names = append(names, s.Name)
			}
		}
		return fmt.Errorf("it is not declared; the operator's keyed states are %q", names)
	}
	if err := key.Reads(*stored.Key); err != nil {
		return fmt.Errorf("key: %w", err)
	}
	switch s := stored.States[i]; {
	case s.Kind != wanted.Kind:
		return fmt.Errorf("it is a %s, not a %s", s.Kind, wanted.Kind)
	case s.Entry != nil:
		return errors.Join(wanted.Entry.Reads(*s.Entry), wanted.Value.Reads(s.Value))
	default:
		return wanted.Value.Reads(s.Value)
	}
}

package savepoint

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/weir/weir/internal/checkpoint/snapshot"
	"github.com/weir/weir/internal/codec"
)

// Read calls visit for each value, in no particular order.
func (st State[K, V]) Read(ctx context.Context, s *Savepoint, visit func(K, V) error) error {
	return st.read(ctx, s, nil, func(key K, _ []byte, v V) error { return visit(key, v) })
}

// Read calls visit for each entry of each map, in no particular order.
func (st MapState[K, E, V]) Read(ctx context.Context, s *Savepoint, visit func(K, E, V) error) error {
	entries, err := codec.ForKey[E]()
	if err != nil {
		return err
	}
	return State[K, V](st).read(ctx, s, new(entries.Plan().Schema()), func(key K, suffix []byte, v V) error {
		e, _, err := entries.DecodeOrdered(suffix)
		if err != nil {
			return err
		}
		return visit(key, e, v)
	})
}

func (st State[K, V]) codecs() (*codec.Key[K], *codec.Codec[V], error) {
	keys, err := codec.ForKey[K]()
	values, err2 := codec.For[V](st.Codecs...)
	return keys, values, errors.Join(err, err2)
}

func (st State[K, V]) wrap(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("operator %q: state %q: %w", st.Operator, st.Name, err)
}

func (st State[K, V]) read(ctx context.Context, s *Savepoint, entrySchema *codec.Schema, visit func(K, []byte, V) error) error {
	op, err := s.operator(st.Operator)
	keys, values, err2 := st.codecs()
	if err := errors.Join(err, err2); err != nil {
		return err
	}
	i := snapshot.StateIndex(op.Signature.States, st.Name)
	if i < 0 || op.Signature.Key == nil {
		return fmt.Errorf("operator %q has no keyed state %q", st.Operator, st.Name)
	}
	stored := op.Signature.States[i]
	upgrade, err := values.Plan().Upgrade(valueSchema(stored), nil)
	if len(upgrade.Renames) > 0 {
		err = fmt.Errorf("%s; read it by the stored names", strings.Join(upgrade.Renames, "; "))
	}
	if (entrySchema == nil) != (stored.Entry == nil) {
		err = fmt.Errorf("it is stored as %s", stored.Kind)
	} else if entrySchema != nil {
		err = errors.Join(err, entrySchema.Reads(*stored.Entry))
	}
	if err := errors.Join(err, keys.Plan().Schema().Reads(*op.Signature.Key)); err != nil {
		return st.wrap(err)
	}
	return s.scan(ctx, op, func(e entry) error {
		if e.State != i {
			return nil
		}
		var v V
		key, _, err := keys.Decode(e.Key.Key)
		if err == nil && upgrade.Convert != nil {
			e.value, err = upgrade.Convert(nil, e.value)
		}
		if err == nil {
			err = values.Decode(e.value, &v)
		}
		if err != nil {
			return st.wrap(err)
		}
		return visit(key, e.Suffix, v)
	})
}

// A writer puts the values of one state into an [Editor].
type writer[K comparable, V any] struct {
	editor *Editor
	draft  *draft
	state  int
	keys   *codec.Key[K]
	values *codec.Codec[V]
}

func (w writer[K, V]) put(key K, suffix []byte, v V) error {
	value, err := w.values.Append(nil, &v)
	if err != nil {
		return err
	}
	return w.editor.put(w.draft, entry{snapshot.Key{State: w.state, Key: w.keys.Append(nil, key), Suffix: suffix}, value})
}

// Values returns a function that sets a key's weir.Value. If the savepoint lacks
// the state, or the weir.Process that has it, they are added. Otherwise the types
// must be exactly the stored ones.
func (st State[K, V]) Values(ctx context.Context, e *Editor) (set func(K, V) error, err error) {
	w, err := st.newWriter(ctx, e, func(value codec.Schema) ([]snapshot.State, error) {
		return []snapshot.State{{Name: st.Name, Kind: snapshot.ValueState, Value: value}}, nil
	})
	return func(key K, v V) error { return w.put(key, nil, v) }, err
}

// Lists is like Values, for a weir.List.
func (st State[K, V]) Lists(ctx context.Context, e *Editor) (set func(K, []V) error, err error) {
	w, err := st.newWriter(ctx, e, func(codec.Schema) ([]snapshot.State, error) {
		heads, err := codec.For[snapshot.ListHead[V]](st.Codecs...)
		chunks, err2 := codec.For[[]V](st.Codecs...)
		if err := errors.Join(err, err2); err != nil {
			return nil, err
		}
		return []snapshot.State{
			{Name: st.Name, Kind: snapshot.ListState, Value: heads.Plan().Schema()},
			{Name: st.Name + "/chunks", Kind: snapshot.ListChunks, Value: chunks.Plan().Schema()},
		}, nil
	})
	return func(key K, items []V) error {
		prefix := slices.Clip(keyPrefix(w.draft, w.keys.Append(nil, key)))
		_, err := e.deleteRange(ctx, binary.BigEndian.AppendUint16(prefix, uint16(w.state)), binary.BigEndian.AppendUint16(prefix, uint16(w.state+1)))
		for i := 0; err == nil && i < len(items); i++ {
			err = w.put(key, snapshot.AppendInt(snapshot.AppendInt(nil, 0), int64(i)), items[i])
		}
		return err
	}, err
}

// Entries is like [State.Values], for one entry of a key's map.
func (st MapState[K, E, V]) Entries(ctx context.Context, e *Editor) (set func(K, E, V) error, err error) {
	entries, err := codec.ForKey[E]()
	if err != nil {
		return nil, err
	}
	w, err := State[K, V](st).newWriter(ctx, e, func(value codec.Schema) ([]snapshot.State, error) {
		return []snapshot.State{{Name: st.Name, Kind: snapshot.MapState, Entry: new(entries.Plan().Schema()), Value: value}}, nil
	})
	return func(key K, entry E, v V) error { return w.put(key, entries.AppendOrdered(nil, entry), v) }, err
}

func (st State[K, V]) newWriter(ctx context.Context, e *Editor, declare func(value codec.Schema) ([]snapshot.State, error)) (w writer[K, V], err error) {
	if st.Operator == "" || st.Name == "" || strings.Contains(st.Name, "/") {
		return w, st.wrap(errors.New("both need a name, and that of a state has no slash"))
	}
	w.keys, w.values, err = st.codecs()
	if err != nil {
		return w, st.wrap(err)
	}
	states, err := declare(w.values.Plan().Schema())
	if err != nil {
		return w, st.wrap(err)
	}
	want := snapshot.Signature{Key: new(w.keys.Plan().Schema()), States: states[:1]}
	if e.index(st.Operator) < 0 {
		e.m.Operators = append(e.m.Operators, snapshot.Operator{Signature: snapshot.Signature{Name: st.Operator, Kind: snapshot.ProcessKind, Key: want.Key}})
		e.drafts = append(e.drafts, &draft{dropped: map[int]bool{}})
	}
	op, d, _ := e.operator(st.Operator)
	if op.Signature.Key == nil {
		return w, fmt.Errorf("operator %q has no keys", st.Operator)
	}
	w.state = d.state(op, st.Name)
	if w.state < 0 {
		w.state = len(op.Signature.States)
		d.layout = nil
		op.Signature.States = append(op.Signature.States, states...)
	}
	if stored := op.Signature.States[w.state]; !want.Equal(snapshot.Signature{Key: op.Signature.Key, States: []snapshot.State{stored}}) {
		return w, st.wrap(fmt.Errorf("it is stored as %s of %s by %v, not as %s of %s by %v",
			stored.Kind, newStateReport(stored).Type, op.Signature.Key, states[0].Kind, newStateReport(states[0]).Type, want.Key))
	}
	w.editor, w.draft = e, d
	return w, e.open(ctx, op, d)
}

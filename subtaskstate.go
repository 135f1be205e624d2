package weir

import (
	"bytes"
	"fmt"
	"iter"
	"slices"

	"github.com/weir/weir/internal/checkpoint/snapshot"
	"github.com/weir/weir/internal/codec"
	"github.com/weir/weir/internal/task/operator"
	"github.com/weir/weir/restart"
)

// A SubtaskList is a state that belongs to a subtask, not to a key. It stays in
// memory, and every checkpoint stores it whole, so keep it small.
type SubtaskList[V any] struct {
	// Items are restored before the open hooks run. Use them as any slice.
	Items []V
}

// NewSubtaskList declares a list that each subtask gets back after a restore. If
// the parallelism has changed, the items of all are dealt out evenly.
func NewSubtaskList[V any](s Scope, name string) *SubtaskList[V] {
	return newSubtaskList[V](s, name, snapshot.SplitListState)
}

// NewUnionList declares a list of which each subtask, after any restore, gets
// the items of all. It should then drop those that are not its own.
func NewUnionList[V any](s Scope, name string) *SubtaskList[V] {
	return newSubtaskList[V](s, name, snapshot.UnionListState)
}

func newSubtaskList[V any](s Scope, name string, kind snapshot.StateKind) *SubtaskList[V] {
	l := new(SubtaskList[V])
	operator.DeclareList(s.base().local, stateName(s, name), kind, func() []V { return l.Items }, func(items []V) { l.Items = items })
	return l
}

// A BroadcastMap is a state that all subtasks hold alike, because only the
// records of a broadcast stream may change it. It stays in memory, and every
// checkpoint stores it whole.
type BroadcastMap[E comparable, V any] struct {
	name    string
	scope   *scope
	keys    *codec.Key[E]
	entries map[E]V
	// sorted caches the entries in order. A change sets it to nil.
	sorted []broadcastEntry[E, V]
}

type broadcastEntry[E, V any] struct {
	Key   E
	Value V
}

// NewBroadcastMap declares a broadcast state, for [ProcessBroadcast] or
// [CoTransform]. E is any type that [KeyBy] accepts as a key.
func NewBroadcastMap[E comparable, V any](s Scope, name string) *BroadcastMap[E, V] {
	m := &BroadcastMap[E, V]{name: name, scope: s.base(), entries: map[E]V{}}
	var err error
	m.keys, err = codec.ForKey[E]()
	if err != nil {
		m.scope.local.Mistake(fmt.Errorf("state %q: %w", name, err))
	}
	operator.DeclareList(m.scope.local, stateName(s, name), snapshot.BroadcastState, m.inOrder, func(entries []broadcastEntry[E, V]) {
		for _, e := range entries {
			m.entries[e.Key] = e.Value
		}
		m.sorted = nil
	})
	return m
}

// Get returns an entry's value, which is zero if there is none. It must not be changed in place.
func (m *BroadcastMap[E, V]) Get(e E) V {
	mustBeMade(m != nil)
	return m.entries[e]
}

// Lookup is like Get, and reports whether there is such an entry.
func (m *BroadcastMap[E, V]) Lookup(e E) (V, bool) {
	mustBeMade(m != nil)
	v, ok := m.entries[e]
	return v, ok
}

// Set stores an entry.
func (m *BroadcastMap[E, V]) Set(e E, v V) {
	if m.writable() {
		m.entries[e] = v
		m.sorted = nil
	}
}

// Delete removes an entry.
func (m *BroadcastMap[E, V]) Delete(e E) {
	if m.writable() {
		delete(m.entries, e)
		m.sorted = nil
	}
}

func (m *BroadcastMap[E, V]) writable() bool {
	mustBeMade(m != nil)
	if !m.scope.broadcasting {
		m.scope.local.Env.Fail(restart.Permanent(fmt.Errorf("state %q may be changed only for a broadcast record", m.name)))
	}
	return m.scope.broadcasting
}

// All yields the entries as they are at its start, in the order of
// [OrderedMap.All], so that every subtask and every run sees the same.
func (m *BroadcastMap[E, V]) All() iter.Seq2[E, V] {
	mustBeMade(m != nil)
	return func(yield func(E, V) bool) {
		for _, e := range m.inOrder() {
			if !yield(e.Key, e.Value) {
				return
			}
		}
	}
}

func (m *BroadcastMap[E, V]) inOrder() []broadcastEntry[E, V] {
	if m.sorted != nil {
		return m.sorted
	}
	for e, v := range m.entries {
		m.sorted = append(m.sorted, broadcastEntry[E, V]{e, v})
	}
	var x, y []byte
	slices.SortFunc(m.sorted, func(a, b broadcastEntry[E, V]) int {
		x = m.keys.AppendOrdered(x[:0], a.Key)
		y = m.keys.AppendOrdered(y[:0], b.Key)
		return bytes.Compare(x, y)
	})
	return m.sorted
}

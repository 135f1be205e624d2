package state

import (
	"unsafe"

	"github.com/weir/weir/statebackend"
)

// A frozen is a table's dirty entries as they were at a barrier.
type frozen struct {
	// dirty estimates the bytes of all the entries, and changed the bytes of those that have
	// changed since the barrier before.
	dirty, changed int64
	// each passes the entries to put. It is called once, from another goroutine.
	each func(put func(statebackend.Entry) error) error
	// release, unless nil, is called when each is over or will not be called.
	release func()
}

func (t *Table[K, N, V]) freeze() (frozen, error) {
	if t.mutable {
		return t.freezeEncoded()
	}
	// A cache that is never trimmed has only dirty entries, and is never flushed, so they need not
	// be counted.
	lacking, fresh := t.count, 0
	if t.space.budget > 0 {
		lacking = 0
		for g := range t.shards {
			entries := t.shards[g].entries
			for i := range entries {
				if entries[i].flags&dirty != 0 {
					lacking++
					fresh += entries[i].takeChanged()
				}
			}
		}
	}
	t.cow = nil
	if lacking == 0 {
		return frozen{}, nil
	}
	cow := t.newCopyOnWrite()
	size := int64(unsafe.Sizeof(entry[K, N, V]{})) + int64(t.indirect.average)
	t.cow = cow
	return frozen{
		dirty: size * int64(lacking), changed: size * int64(fresh),
		each: func(put func(statebackend.Entry) error) error {
			return cow.each(func(group int, entries []entry[K, N, V]) error { return t.encode(group, entries, put) })
		},
		release: func() { cow.over.Store(true) },
	}, nil
}

// freezeEncoded encodes the entries at the barrier. It is for values that can change in place, of
// which a shallow copy would see later writes.
func (t *Table[K, N, V]) freezeEncoded() (frozen, error) {
	var f frozen
	batches := make([]batch, len(t.shards))
	for g := range t.shards {
		entries := t.shards[g].entries
		if err := t.encode(g, entries, batches[g].put); err != nil {
			return f, err
		}
		encoded := batches[g].entries()
		for i := range entries {
			if entries[i].flags&dirty != 0 {
				size := int64(len(encoded[0].Key) + len(encoded[0].Value))
				f.dirty += size
				f.changed += size * int64(entries[i].takeChanged())
				encoded = encoded[1:]
			}
		}
	}
	f.each = func(put func(statebackend.Entry) error) error {
		for _, b := range batches {
			for _, e := range b.entries() {
				if err := put(e); err != nil {
					return err
				}
			}
		}
		return nil
	}
	return f, nil
}

// takeChanged clears the flag, and returns 1 if it was set.
func (e *entry[K, N, V]) takeChanged() int {
	was := e.flags & changed
	e.flags &^= changed
	return int(was / changed)
}

func (t *Table[K, N, V]) markStored() {
	for g := range t.shards {
		for i := range t.shards[g].entries {
			if e := &t.shards[g].entries[i]; e.flags&dirty != 0 {
				t.touch(g, i)
				e.flags = e.flags&^dirty | stored
			}
		}
	}
}

package state

import (
	"slices"
	"unsafe"

	"github.com/weir/weir/statebackend"
)

// frozen is a table's dirty entries at a barrier.
type frozen struct {
	// dirty and changed estimate, in bytes, all of them and those that have
	// changed since the barrier before.
	dirty, changed int64
	// each passes them to put. It is called once, from another goroutine.
	each func(put func(statebackend.Entry) error) error
}

// copied is a copy of the dirty entries of all shards.
type copied[K, N comparable, V any] struct {
	entries []entry[K, N, V]
	ends    []int // by group
}

func (t *Table[K, N, V]) freeze() (frozen, error) {
	if t.mutable {
		return t.freezeEncoded()
	}
	c, _ := t.copies.Get().(*copied[K, N, V])
	if c == nil {
		c = new(copied[K, N, V])
	}
	c.entries, c.ends = slices.Grow(c.entries[:0], t.count), c.ends[:0]
	fresh := 0
	for g := range t.shards {
		entries := t.shards[g].entries
		if t.space.budget == 0 {
			c.entries = append(c.entries, entries...) // all are dirty
		} else {
			for i := range entries {
				if entries[i].flags&dirty != 0 {
					c.entries = append(c.entries, entries[i])
					fresh += entries[i].takeChanged()
				}
			}
		}
		c.ends = append(c.ends, len(c.entries))
	}
	size := int64(unsafe.Sizeof(entry[K, N, V]{})) + int64(t.indirect.average)
	return frozen{size * int64(len(c.entries)), size * int64(fresh), func(put func(statebackend.Entry) error) error {
		defer t.copies.Put(c)
		start := 0
		for group, end := range c.ends {
			if err := t.encode(group, c.entries[start:end], put); err != nil {
				return err
			}
			start = end
		}
		return nil
	}}, nil
}

// freezeEncoded encodes at once, since a shallow copy would see later writes.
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
				e.flags = e.flags&^dirty | stored
			}
		}
	}
}

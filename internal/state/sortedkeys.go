package state

import (
	"encoding/binary"

	"github.com/tidwall/btree"

	"github.com/weir/weir/internal/checkpoint/snapshot"
)

// sortedKeys is a set of stored keys of one state and key group. It is an interface to hide the type
// of the B-tree, whose methods every job would otherwise compile again.
type sortedKeys interface {
	insert(key string)
	delete(key string)
	len() int
	// first returns the lowest key from a given one on.
	first(from string) (key string, ok bool)
}

type keyTree struct{ tree *btree.BTreeG[treeKey] }

// A treeKey repeats the first bytes in which keys can differ. They decide most comparisons, which
// would otherwise each wait for a key to come from memory.
type treeKey struct {
	high, low uint64
	key       string
}

func treeKeyOf(key string) treeKey {
	var start [16]byte
	copy(start[:], key[snapshot.PrefixSize:])
	return treeKey{binary.BigEndian.Uint64(start[:]), binary.BigEndian.Uint64(start[8:]), key}
}

func (a treeKey) less(b treeKey) bool {
	switch {
	case a.high != b.high:
		return a.high < b.high
	case a.low != b.low:
		return a.low < b.low
	}
	return a.key < b.key
}

//go:noinline
func newSortedKeys() sortedKeys {
	return keyTree{btree.NewBTreeGOptions(treeKey.less, btree.Options{NoLocks: true})}
}

func (t keyTree) insert(key string) { t.tree.Set(treeKeyOf(key)) }
func (t keyTree) delete(key string) { t.tree.Delete(treeKeyOf(key)) }
func (t keyTree) len() int          { return t.tree.Len() }

func (t keyTree) first(from string) (key string, ok bool) {
	t.tree.Ascend(treeKeyOf(from), func(k treeKey) bool {
		key, ok = k.key, true
		return false
	})
	return key, ok
}

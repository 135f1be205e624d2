package checkpoint

import (
	"cmp"
	"fmt"
)

// ID names a checkpoint. Every start of a job takes a new epoch and counts
// from zero within it, so an ID never repeats in one checkpoint folder.
type ID struct {
	Epoch uint64
	Seq   uint64
}

// Compare orders IDs from oldest to newest.
func (id ID) Compare(other ID) int {
	return cmp.Or(cmp.Compare(id.Epoch, other.Epoch), cmp.Compare(id.Seq, other.Seq))
}

// IsZero reports whether id names no checkpoint. Epochs start at 1.
func (id ID) IsZero() bool { return id == ID{} }

// String returns the form "epoch-sequence".
func (id ID) String() string { return fmt.Sprintf("%d-%d", id.Epoch, id.Seq) }

package checkpoint

import "github.com/weir/weir/internal/snapshot"

// ID names a checkpoint by its Epoch and its Seq within that epoch. Every
// start of a job takes a new epoch, so an ID never repeats in one folder.
// Compare orders IDs, and String gives the form "3-17".
type ID = snapshot.ID

package savepoint

import "github.com/weir/weir/codec"

// A State is a typed view of one keyed state, with keys K and values V. It is a
// weir.Value or Accumulator, a List, whose items are the values, or the panes of a
// window. The types must be able to read the stored ones, as at a restore.
type State[K comparable, V any] struct {
	Operator, Name string
	// Codecs are the custom codecs that the job has in weir.Config.Codecs.
	Codecs []codec.Custom
}

// A MapState is a [State] for a weir.OrderedMap with keys E.
type MapState[K, E comparable, V any] State[K, V]

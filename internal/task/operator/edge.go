package operator

import (
	"fmt"
	"math/rand/v2"

	"github.com/weir/weir/graph"
	"github.com/weir/weir/internal/base/apart"
	"github.com/weir/weir/internal/codec"
	"github.com/weir/weir/internal/keygroup"
	"github.com/weir/weir/internal/task/exchange"
)

// A Route is where one subtask's records go on one edge.
type Route struct {
	Partitioner graph.Partitioner
	Channels    []*exchange.Channel // in the order of the consumers
	Limits      exchange.Limits
	Groups      int // Groups is the consumer's number of key groups.
	Random      *rand.Rand
}

// PlainEdge is an edge into an input that is not keyed.
type PlainEdge[T any] struct {
	// Keep, if set, chooses the records that take the edge.
	Keep func(T) bool
	// Choose is the custom partitioner.
	Choose func(v T, n int) int
}

// filtered returns a port that passes to next the records that keep accepts, or all if keep is nil.
func filtered[T any](keep func(T) bool, next func(T, int64)) Port {
	if keep == nil {
		return next
	}
	return func(v T, ts int64) {
		if keep(v) {
			next(v, ts)
		}
	}
}

// Chain implements [Edge].
func (e PlainEdge[T]) Chain(consumer Port) Port { return filtered(e.Keep, consumer.(func(T, int64))) }

// Writer implements [Edge].
func (e PlainEdge[T]) Writer(env *Env, route Route) (Port, exchange.Output) {
	w := exchange.NewWriter[exchange.Record[T]](env.Task, route.Channels, route.Limits)
	n := len(route.Channels)
	send := func(channel int, v T, ts int64) { *w.Add(channel) = exchange.Record[T]{Value: v, Time: ts} }
	var emit func(T, int64)
	switch route.Partitioner {
	case graph.Rebalance, graph.Rescale:
		// Each subtask starts at another channel, so that short inputs do not all go to the first.
		next := apart.Copy(env.Subtask % n)
		emit = func(v T, ts int64) {
			send(*next, v, ts)
			*next++
			if *next == n {
				*next = 0
			}
		}
	case graph.Shuffle:
		emit = func(v T, ts int64) { send(route.Random.IntN(n), v, ts) }
	case graph.Broadcast:
		emit = func(v T, ts int64) {
			for i := range n {
				send(i, v, ts)
			}
		}
	case graph.Custom:
		emit = func(v T, ts int64) {
			if i := e.Choose(v, n); i >= 0 && i < n {
				send(i, v, ts)
			} else {
				env.Fail(fmt.Errorf("the partitioner chose subtask %d; there are 0 to %d", i, n-1))
			}
		}
	default: // forward and global
		emit = func(v T, ts int64) { send(0, v, ts) }
	}
	return filtered(e.Keep, emit), w
}

// Reader implements [Edge].
func (PlainEdge[T]) Reader(task *Task, consumer Port) exchange.Reader {
	process, signal := consumer.(func(T, int64)), task.Interrupts
	return exchange.NewReader(func(items []exchange.Record[T], n int) int {
		for i := range items[:n] {
			process(items[i].Value, items[i].Time)
			if signal.Interrupted() {
				return i + 1
			}
		}
		return n
	})
}

// KeyedEdge is an edge into a keyed input.
type KeyedEdge[K comparable, T any] struct {
	Keep func(T) bool
	Key  func(T) K
	Keys *codec.Key[K]
}

// Chain implements [Edge].
func (KeyedEdge[K, T]) Chain(Port) Port { panic("a hash edge is never chained") }

// Writer implements [Edge].
func (e KeyedEdge[K, T]) Writer(env *Env, route Route) (Port, exchange.Output) {
	w := exchange.NewWriter[exchange.Keyed[K, T]](env.Task, route.Channels, route.Limits)
	groups := route.Groups
	// owners maps each key group to its channel, which is faster than dividing for each record.
	owners := make([]uint16, groups)
	for g := range owners {
		owners[g] = uint16(keygroup.Subtask(g, groups, len(route.Channels)))
	}
	keyOf, hasher := e.Key, apart.Copy(keygroup.NewHasher(e.Keys))
	return filtered(e.Keep, func(v T, ts int64) {
		key := keyOf(v)
		hash, ok := hasher.Word(key)
		if !ok {
			hash = hasher.Hash(key)
		}
		channel := int(owners[keygroup.Of(hash, groups)])
		item := w.Next(channel)
		if item == nil {
			item = w.Add(channel)
		}
		item.Value = v
		item.Key = key
		item.Hash = hash
		item.Time = ts
	}), w
}

// Reader implements [Edge].
func (KeyedEdge[K, T]) Reader(_ *Task, consumer Port) exchange.Reader {
	return consumer.(exchange.Reader)
}

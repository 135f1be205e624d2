package operator

import (
	"fmt"
	"math/rand/v2"
	"unsafe"

	"github.com/weir/weir/graph"
	"github.com/weir/weir/internal/base/apart"
	"github.com/weir/weir/internal/base/erased"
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

// An Edge is the code of one edge.
type Edge struct {
	// Chain returns the port by which the producer calls the consumer's. It is nil for a keyed edge.
	Chain func(consumer Port) Port
	// Reader returns what feeds the consumer's port from channels.
	Reader func(task *Task, consumer Port) exchange.Reader

	// write returns the port by which the producer adds to a writer.
	write func(env *Env, route Route, w *exchange.Writer) Port
	// item is the type of a batch's items. Each starts with a record, and has its timestamp at timeOffset.
	item, record *erased.Type
	timeOffset   uintptr
	// rekey fills in the key and the hash of a decoded item, and returns the hash. It and keys are
	// nil unless the edge is keyed.
	rekey func(item unsafe.Pointer, hasher *keygroup.Hasher) uint64
	keys  *codec.KeyPlan
}

// Writer returns the port by which the producer writes to channels.
func (e Edge) Writer(env *Env, route Route) (Port, exchange.Output) {
	w := exchange.NewWriter(e.item, env.Task, route.Channels, route.Limits)
	return e.write(env, route, w), w
}

// filtered returns a port that passes to next the records that keep accepts, or all if keep is nil.
//
//go:noinline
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

// PlainEdge returns an edge into an input that is not keyed. keep, if set, chooses the records that
// take it, and choose is the custom partitioner.
func PlainEdge[T any](keep func(T) bool, choose func(v T, n int) int) Edge {
	type item = exchange.Record[T]
	e := Edge{item: erased.TypeFor[item](), record: erased.TypeFor[T](), timeOffset: unsafe.Offsetof(item{}.Time)}
	e.Chain = func(consumer Port) Port { return filtered(keep, consumer.(func(T, int64))) }
	e.write = func(env *Env, route Route, w *exchange.Writer) Port {
		n, pick := len(route.Channels), route.picker(env)
		return filtered(keep, func(v T, ts int64) {
			first, last := 0, 0
			switch {
			case pick != nil:
				first = pick()
				last = first
			case route.Partitioner == graph.Broadcast:
				last = n - 1
			case route.Partitioner == graph.Custom:
				first = choose(v, n)
				last = first
				if first < 0 || first >= n {
					failChoice(env, first, n)
					return
				}
			}
			for channel := first; channel <= last; channel++ {
				*(*item)(w.Add(channel)) = item{Value: v, Time: ts}
			}
		})
	}
	e.Reader = func(task *Task, consumer Port) exchange.Reader {
		process, signal := consumer.(func(T, int64)), task.Interrupts
		return exchange.NewReader(func(batch erased.Slice, n int) int {
			items := erased.As[item](batch)
			for i := range items[:n] {
				process(items[i].Value, items[i].Time)
				if signal.Interrupted() {
					return i + 1
				}
			}
			return n
		})
	}
	return e
}

// picker returns what picks each record's channel, for the partitioners that spread records without
// looking at them. For the others it returns nil.
func (r Route) picker(env *Env) func() int {
	n := len(r.Channels)
	switch r.Partitioner {
	case graph.Rebalance, graph.Rescale:
		// Each subtask starts at another channel, so that short inputs do not all go to the first.
		next := apart.Copy(env.Subtask % n)
		return func() int {
			channel := *next
			*next++
			if *next == n {
				*next = 0
			}
			return channel
		}
	case graph.Shuffle:
		return func() int { return r.Random.IntN(n) }
	default:
		return nil
	}
}

func failChoice(env *Env, chosen, n int) {
	env.Fail(fmt.Errorf("the partitioner chose subtask %d; there are 0 to %d", chosen, n-1))
}

// KeyedEdge returns an edge into a keyed input. keep may be nil.
func KeyedEdge[K comparable, T any](keep func(T) bool, keyOf func(T) K, keys *codec.KeyPlan) Edge {
	type item = exchange.Keyed[K, T]
	e := Edge{item: erased.TypeFor[item](), record: erased.TypeFor[T](), timeOffset: unsafe.Offsetof(item{}.Time), keys: keys, Reader: keyedReader}
	e.write = func(_ *Env, route Route, w *exchange.Writer) Port {
		groups, owners, hasher := route.Groups, route.owners(), newHasher(keys)
		return filtered(keep, func(v T, ts int64) {
			key := keyOf(v)
			hash, ok := hasher.Word(unsafe.Pointer(&key))
			if !ok {
				hash = hasher.Hash(unsafe.Pointer(&key))
			}
			channel := int(owners[keygroup.Of(hash, groups)])
			next := exchange.Next[item](w, channel)
			if next == nil {
				next = (*item)(w.Add(channel))
			}
			next.Value = v
			next.Key = key
			next.Hash = hash
			next.Time = ts
		})
	}
	e.rekey = func(p unsafe.Pointer, hasher *keygroup.Hasher) uint64 {
		decoded := (*item)(p)
		decoded.Key = keyOf(decoded.Value)
		decoded.Hash = hasher.Hash(unsafe.Pointer(&decoded.Key))
		return decoded.Hash
	}
	return e
}

func keyedReader(_ *Task, consumer Port) exchange.Reader { return consumer.(exchange.Reader) }

func newHasher(keys *codec.KeyPlan) *keygroup.Hasher { return apart.Copy(keygroup.NewHasher(keys)) }

// owners maps each key group to its channel, which is faster than dividing for each record.
func (r Route) owners() []uint16 {
	owners := make([]uint16, r.Groups)
	for g := range owners {
		owners[g] = uint16(keygroup.Subtask(g, r.Groups, len(r.Channels)))
	}
	return owners
}

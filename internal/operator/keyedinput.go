package operator

import (
	"github.com/weir/weir/internal/exchange"
	"github.com/weir/weir/internal/state"
)

// A Warmer loads the state of coming records into the CPU's cache.
type Warmer[K comparable, T any] interface {
	// Locate turns the hashes of the records' keys into those that Warm takes.
	Locate(items []exchange.Keyed[K, T], hashes []uint64)
	// Warm is [state.Table.Warm].
	Warm(near, far []uint64)
}

type keyedInput[K comparable, T any] struct {
	*Keyed[K]
	process func(T)
	warmer  Warmer[K, T]
	hashes  []uint64 // of the current batch
	next    int      // in hashes
}

// KeyedInput adds the next input, whose records go to process. If warmer is nil,
// the states with one value for each key are warmed.
func KeyedInput[K comparable, T any](k *Keyed[K], process func(v T), warmer Warmer[K, T]) {
	in := &keyedInput[K, T]{Keyed: k, process: process, warmer: warmer}
	k.ports = append(k.ports, exchange.NewReader(in.read))
}

func (in *keyedInput[K, T]) read(items []exchange.Keyed[K, T], n int) int {
	if in.next == len(in.hashes) {
		in.begin(items)
	}
	local, space, signal := in.Local, in.Space, in.Env.Interrupts
	for i := range items[:n] {
		if in.next%state.WarmBlock == 0 {
			in.warm(in.next/state.WarmBlock + lead)
		}
		item := &items[i]
		space.Select(item.Key, item.Hash)
		if local.Time = item.Time; in.spec.ByClock {
			local.Time = max(in.Env.Now(), Plus(in.Watermark(), 1))
		}
		local.Spot.Enter()
		in.process(item.Value)
		if in.next++; in.next%state.TrimPeriod == 0 || in.next == len(in.hashes) {
			space.Trim()
		}
		if signal.Interrupted() {
			return i + 1
		}
	}
	return n
}

// begin starts on a batch.
func (in *keyedInput[K, T]) begin(items []exchange.Keyed[K, T]) {
	in.hashes, in.next = in.hashes[:0], 0
	for i := range items {
		in.hashes = append(in.hashes, items[i].Hash)
	}
	if in.warmer != nil {
		in.warmer.Locate(items, in.hashes)
	}
	for block := -lead; block < lead; block++ {
		in.warm(block)
	}
}

// lead is the number of blocks from one stage of warming to the next.
const lead = 2

// warm loads the entries of one block of the batch, and the index slots of a later one.
func (in *keyedInput[K, T]) warm(block int) {
	at := func(block int) int { return min(max(block, 0)*state.WarmBlock, len(in.hashes)) }
	near, far := in.hashes[at(block):at(block+1)], in.hashes[at(block+lead):at(block+lead+1)]
	if in.warmer != nil {
		in.warmer.Warm(near, far)
	} else {
		in.Space.Warm(near, far)
	}
}

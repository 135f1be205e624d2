package operator

import (
	"unsafe"

	"github.com/weir/weir/internal/base/apart"
	"github.com/weir/weir/internal/base/prefetch"
	"github.com/weir/weir/internal/state"
	"github.com/weir/weir/internal/task/exchange"
)

// A Locate turns the hashes of the records' keys into those of the entries that the records will
// use, for an operator that has several entries for each key.
type Locate[K comparable, T any] func(items []exchange.Keyed[K, T], hashes []uint64)

const (
	block = state.WarmBlock
	// stride is the number of records between two rounds of prefetches. A core drops the prefetches
	// that it has no room for, so they must come a few at a time.
	stride = 4
)

// A keyedInput feeds batches to a keyed operator. It selects each record's key before the call, and
// meanwhile prefetches the state of the records in the next blocks of the batch.
type keyedInput[K comparable, T any] struct {
	*Keyed[K]
	process func(T)
	locate  Locate[K, T]

	// hashes are those of the current batch, and next is the index of its next record.
	hashes    []uint64
	next      int
	lookahead state.Lookahead
	// pending are the addresses still to be prefetched during this block, perStride at a time.
	pending   []uintptr
	perStride int
}

// KeyedInput adds the next input, whose records go to process. locate may be nil.
func KeyedInput[K comparable, T any](k *Keyed[K], process func(v T), locate Locate[K, T]) {
	in := apart.Copy(keyedInput[K, T]{Keyed: k, process: process, locate: locate})
	k.ports = append(k.ports, exchange.NewReader(in.read))
}

// read processes the first n of items, which are the unread rest of a batch. It returns how many it
// has processed, which is fewer if the task is interrupted.
func (in *keyedInput[K, T]) read(items []exchange.Keyed[K, T], n int) int {
	if in.next == len(in.hashes) {
		in.begin(items)
	}
	local := in.Local
	space := in.Space
	signal := in.Env.Interrupts
	process := in.process
	for i := range items[:n] {
		if in.next%stride == 0 {
			in.prefetchSome(items[i:])
		}
		item := &items[i]
		space.Select(item.Key, item.Hash)
		space.HintIndex = uint8(in.next)
		local.Time = item.Time
		if in.spec.ByClock {
			local.Time = max(in.Env.Now(), Plus(in.Watermark(), 1))
		}
		local.CurrentOperator.Enter()
		process(item.Value)
		in.next++
		if in.next%state.TrimPeriod == 0 || in.next == len(in.hashes) {
			space.Trim()
		}
		if signal.Interrupted() {
			n = i + 1
			break
		}
	}
	in.Env.Received += int64(n)
	return n
}

// begin starts a batch. It reads from the store what the cache lacks, and prefetches for the first
// blocks.
func (in *keyedInput[K, T]) begin(items []exchange.Keyed[K, T]) {
	in.hashes, in.next = in.hashes[:0], 0
	for i := range items {
		in.hashes = append(in.hashes, items[i].Hash)
	}
	if in.Space.ReadsAhead() {
		in.Space.ReadAhead(len(items), func(i int) (K, uint64) { return items[i].Key, items[i].Hash })
	}
	if in.locate != nil {
		in.locate(items, in.hashes)
	}
	for b := -len(in.lookahead.Blocks); b < 0; b++ {
		in.plan(b)
		prefetch.All(in.Space.Prefetches)
	}
}

// prefetchSome issues the prefetches of one stride. items start with the next record.
func (in *keyedInput[K, T]) prefetchSome(items []exchange.Keyed[K, T]) {
	space := in.Space
	if in.next%block == 0 {
		in.plan(in.next / block)
		for i := block; space.TextKeys() && i < min(2*block, len(items)); i++ {
			space.Prefetches = append(space.Prefetches, *(*uintptr)(unsafe.Pointer(&items[i].Key)))
		}
		in.pending = space.Prefetches
		in.perStride = (len(space.Prefetches)*stride + block - 1) / block
	}
	if n := min(in.perStride, len(in.pending)); n > 0 {
		prefetch.All(in.pending[:n])
		in.pending = in.pending[n:]
	}
}

// plan collects the addresses to prefetch while the given block of the batch is processed.
func (in *keyedInput[K, T]) plan(current int) {
	at := func(b int) int { return min(max(b, 0)*block, len(in.hashes)) }
	for i := range in.lookahead.Blocks {
		in.lookahead.Blocks[i] = in.hashes[at(current+i+1):at(current+i+2)]
	}
	in.lookahead.HintIndex = uint8((current + 1) * block)
	in.Space.Prefetches = in.Space.Prefetches[:0]
	in.Space.PlanPrefetches(&in.lookahead)
}

package operator

import (
	"slices"
	"unsafe"

	"github.com/weir/weir/internal/base/apart"
	"github.com/weir/weir/internal/base/erased"
	"github.com/weir/weir/internal/base/prefetch"
	"github.com/weir/weir/internal/state"
	"github.com/weir/weir/internal/task/exchange"
)

// A Locate turns the hashes of the records' keys into those of the entries that the records will
// use, for an operator that has several entries for each key. times are the records' timestamps.
type Locate func(hashes []uint64, times []int64)

const (
	block = state.WarmBlock
	// stride is the number of records between two rounds of prefetches. A core drops the prefetches
	// that it has no room for, so they must come a few at a time.
	stride = 4
)

// KeyedInput adds the next input, whose records go to process. It selects each record's key before
// the call. locate may be nil.
func KeyedInput[K comparable, T any](k *Keyed[K], process func(v T), locate Locate) {
	type item = exchange.Keyed[K, T]
	space, local, signal, byClock := k.Space, k.Local, k.Env.Interrupts, k.spec.ByClock
	ahead := newPrefetcher(&space.Core, locate, itemLayout{
		size: unsafe.Sizeof(item{}),
		key:  unsafe.Offsetof(item{}.Key),
		hash: unsafe.Offsetof(item{}.Hash),
		time: unsafe.Offsetof(item{}.Time),
	})
	// The reader gets the unread rest of a batch. It processes fewer than n if the task is interrupted.
	k.ports = append(k.ports, exchange.NewReader(func(rest erased.Slice, n int) int {
		if ahead.next == len(ahead.hashes) {
			ahead.begin(rest)
		}
		items := erased.As[item](rest)[:n]
		for i := range items {
			if ahead.next%stride == 0 {
				ahead.prefetchSome()
			}
			item := &items[i]
			space.Select(item.Key, item.Hash)
			space.HintIndex = uint8(ahead.next)
			local.Time = item.Time
			if byClock {
				local.Time = max(local.Env.Now(), Plus(k.Watermark(), 1))
			}
			local.CurrentOperator.Enter()
			process(item.Value)
			ahead.next++
			if ahead.next%state.TrimPeriod == 0 || ahead.next == len(ahead.hashes) {
				space.Trim()
			}
			if signal.Interrupted() {
				n = i + 1
				break
			}
		}
		local.Env.Received += int64(n)
		return n
	}))
}

// An itemLayout has the size of an [exchange.Keyed], and the offsets of its fields.
type itemLayout struct{ size, key, hash, time uintptr }

// A prefetcher loads the state of the records in the next blocks of a batch, while those before
// them are processed.
type prefetcher struct {
	space  *state.Core
	locate Locate
	layout itemLayout

	// items is the current batch. hashes and times are its records', and next is the index of the next one.
	items     erased.Slice
	hashes    []uint64
	times     []int64
	next      int
	lookahead state.Lookahead
	// pending are the addresses still to be prefetched during this block, perStride at a time.
	pending   []uintptr
	perStride int
}

func newPrefetcher(space *state.Core, locate Locate, layout itemLayout) *prefetcher {
	return apart.Copy(prefetcher{space: space, locate: locate, layout: layout})
}

// field returns the address of a field of a record in the current batch.
func (p *prefetcher) field(record int, offset uintptr) unsafe.Pointer {
	return unsafe.Add(p.items.Base, uintptr(record)*p.layout.size+offset)
}

// begin starts a batch. It reads from the store what the cache lacks, and prefetches for the first
// blocks.
func (p *prefetcher) begin(items erased.Slice) {
	p.items = items
	p.next = 0
	p.hashes = slices.Grow(p.hashes[:0], items.Len)[:items.Len]
	for i := range p.hashes {
		p.hashes[i] = *(*uint64)(p.field(i, p.layout.hash))
	}
	if p.space.ReadsAhead() {
		p.space.ReadAhead(p.hashes, func(record int) unsafe.Pointer { return p.field(record, p.layout.key) })
	}
	if p.locate != nil {
		p.times = slices.Grow(p.times[:0], items.Len)[:items.Len]
		for i := range p.times {
			p.times[i] = *(*int64)(p.field(i, p.layout.time))
		}
		p.locate(p.hashes, p.times)
	}
	for b := -len(p.lookahead.Blocks); b < 0; b++ {
		p.plan(b)
		prefetch.All(p.space.Prefetches)
	}
}

// prefetchSome issues the prefetches of one stride.
func (p *prefetcher) prefetchSome() {
	space := p.space
	if p.next%block == 0 {
		p.plan(p.next / block)
		for i := p.next + block; space.TextKeys() && i < min(p.next+2*block, len(p.hashes)); i++ {
			space.Prefetches = append(space.Prefetches, *(*uintptr)(p.field(i, p.layout.key)))
		}
		p.pending = space.Prefetches
		p.perStride = (len(space.Prefetches)*stride + block - 1) / block
	}
	if n := min(p.perStride, len(p.pending)); n > 0 {
		prefetch.All(p.pending[:n])
		p.pending = p.pending[n:]
	}
}

// plan collects the addresses to prefetch while the given block of the batch is processed.
func (p *prefetcher) plan(current int) {
	at := func(b int) int { return min(max(b, 0)*block, len(p.hashes)) }
	for i := range p.lookahead.Blocks {
		p.lookahead.Blocks[i] = p.hashes[at(current+i+1):at(current+i+2)]
	}
	p.lookahead.HintIndex = uint8((current + 1) * block)
	p.space.Prefetches = p.space.Prefetches[:0]
	p.space.PlanPrefetches(&p.lookahead)
}

package operator

import (
	"unsafe"

	"github.com/weir/weir/internal/base/apart"
	"github.com/weir/weir/internal/base/prefetch"
	"github.com/weir/weir/internal/state"
	"github.com/weir/weir/internal/task/exchange"
)

// A Locate turns the hashes of some records' keys into those of their entries.
type Locate[K comparable, T any] func(items []exchange.Keyed[K, T], hashes []uint64)

const (
	block = state.WarmBlock
	// stride is the number of records between two prefetches. A core drops those that
	// it has no room for, so they must come in small doses.
	stride = 4
)

type keyedInput[K comparable, T any] struct {
	*Keyed[K]
	process func(T)
	locate  Locate[K, T]

	hashes   []uint64 // of the current batch
	next     int      // in hashes
	forecast state.Forecast
	ahead    []uintptr // still to be prefetched in this block
	dose     int
}

// KeyedInput adds the next input, whose records go to process. locate may be nil.
func KeyedInput[K comparable, T any](k *Keyed[K], process func(v T), locate Locate[K, T]) {
	in := apart.Copy(keyedInput[K, T]{Keyed: k, process: process, locate: locate})
	k.ports = append(k.ports, exchange.NewReader(in.read))
}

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
			in.prepare(items[i:])
		}
		item := &items[i]
		space.Select(item.Key, item.Hash)
		space.Place = uint8(in.next)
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

// begin starts on a batch.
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
	for b := -len(in.forecast.Blocks); b < 0; b++ {
		in.aim(b)
		prefetch.All(in.Space.Ahead)
	}
}

// prepare is called before the first of the items.
func (in *keyedInput[K, T]) prepare(items []exchange.Keyed[K, T]) {
	if space := in.Space; in.next%block == 0 {
		in.aim(in.next / block)
		for i := block; space.TextKeys() && i < min(2*block, len(items)); i++ {
			space.Ahead = append(space.Ahead, *(*uintptr)(unsafe.Pointer(&items[i].Key)))
		}
		in.ahead = space.Ahead
		in.dose = (len(space.Ahead)*stride + block - 1) / block
	}
	if n := min(in.dose, len(in.ahead)); n > 0 {
		prefetch.All(in.ahead[:n])
		in.ahead = in.ahead[n:]
	}
}

// aim collects what to prefetch during one block of the batch.
func (in *keyedInput[K, T]) aim(current int) {
	at := func(b int) int { return min(max(b, 0)*block, len(in.hashes)) }
	for i := range in.forecast.Blocks {
		in.forecast.Blocks[i] = in.hashes[at(current+i+1):at(current+i+2)]
	}
	in.forecast.Place = uint8((current + 1) * block)
	in.Space.Ahead = in.Space.Ahead[:0]
	in.Space.Aim(&in.forecast)
}

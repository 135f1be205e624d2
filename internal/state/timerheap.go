package state

import "math/bits"

// A timerItem is a timer, or a marker for the time at which to read more timers from the store.
type timerItem[K, E comparable] struct {
	due[E]
	key K
	// reload, unless zero, makes this a marker for the key group reload-1.
	reload int32
}

// A timerNode is one item, or a run of items with one time.
type timerNode[K, E comparable] struct {
	timerItem[K, E]
	run *timerRun[K, E]
}

type timerRun[K, E comparable] struct {
	time  int64
	items []timerItem[K, E]
}

// before puts markers last among equals, so that a great many timers with one
// time are read back a page at a time.
func (a *timerNode[K, E]) before(b *timerNode[K, E]) bool {
	return a.time < b.time || a.time == b.time && a.reload < b.reload
}

// timerHeap is a binary heap; container/heap would box every item. Windows set
// timers for a few times over and over, so those share a node, and cost no
// sifting.
type timerHeap[K, E comparable] struct {
	nodes []timerNode[K, E]
	size  int // size counts items, not nodes.
	// recent finds most runs by their time. Its length is a power of two.
	recent []recentTime[K, E]
	spare  []*timerRun[K, E] // spare are empty runs, for reuse.
}

type recentTime[K, E comparable] struct {
	time int64
	// run is nil if only one item has had this time so far.
	run *timerRun[K, E]
}

const (
	minRecent = 16
	maxRecent = 4096
	// Empty runs are kept for reuse up to this number and size.
	maxSpare      = 16
	maxSpareItems = 1024
)

// join adds an item to the run of its time if there is one, or else returns the
// run, if any, that the item starts.
func (h *timerHeap[K, E]) join(item timerItem[K, E]) (started *timerRun[K, E], joined bool) {
	if len(h.recent) < min(max(4*len(h.nodes), minRecent), maxRecent) {
		h.recent = make([]recentTime[K, E], max(4*len(h.recent), minRecent))
	}
	r := &h.recent[hashInt(item.time)>>(64-bits.Len(uint(len(h.recent)-1)))]
	switch {
	case r.time != item.time:
		r.time, r.run = item.time, nil
		return nil, false
	case r.run != nil && r.run.time == item.time && len(r.run.items) > 0:
		r.run.items = append(r.run.items, item)
		return nil, true
	case len(h.spare) > 0:
		r.run = h.spare[len(h.spare)-1]
		h.spare = h.spare[:len(h.spare)-1]
	default:
		r.run = new(timerRun[K, E])
	}
	r.run.time = item.time
	r.run.items = append(r.run.items, item)
	return r.run, false
}

// upcoming returns up to n items that pop returns next, if they are of one run.
func (h *timerHeap[K, E]) upcoming(n int) []timerItem[K, E] {
	if run := h.nodes[0].run; run != nil {
		return run.items[max(0, len(run.items)-n):]
	}
	return nil
}

// first returns the earliest time. The heap must not be empty.
func (h *timerHeap[K, E]) first() int64 { return h.nodes[0].time }

func (h *timerHeap[K, E]) push(item timerItem[K, E]) {
	h.size++
	node := timerNode[K, E]{timerItem: item}
	if item.reload == 0 {
		var joined bool
		node.run, joined = h.join(item)
		if joined {
			return
		}
	}
	h.nodes = append(h.nodes, node)
	nodes, i := h.nodes, len(h.nodes)-1
	for ; i > 0 && node.before(&nodes[(i-1)/2]); i = (i - 1) / 2 {
		nodes[i] = nodes[(i-1)/2]
	}
	nodes[i] = node
}

func (h *timerHeap[K, E]) pop() timerItem[K, E] {
	h.size--
	nodes, n := h.nodes, len(h.nodes)-1
	top, last := nodes[0].timerItem, nodes[n]
	if run := nodes[0].run; run != nil {
		// The newest item goes first, because its entry is the last of its shard and the cheapest
		// to remove.
		top = run.items[len(run.items)-1]
		run.items = run.items[:len(run.items)-1]
		if len(run.items) > 0 {
			return top
		}
		if cap(run.items) > maxSpareItems || len(h.spare) == maxSpare {
			run.items = nil
		} else {
			clear(run.items[:cap(run.items)])
			h.spare = append(h.spare, run)
		}
	}
	i := 0
	for child := 1; child < n; child = 2*i + 1 {
		if child+1 < n && nodes[child+1].before(&nodes[child]) {
			child++
		}
		if !nodes[child].before(&last) {
			break
		}
		nodes[i] = nodes[child]
		i = child
	}
	nodes[i] = last
	nodes[n] = timerNode[K, E]{}
	h.nodes = nodes[:n]
	return top
}

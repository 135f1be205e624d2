package state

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
	size  int // in items
	// The runs that were started last, and the time of the last lone item.
	recent   [4]*timerRun[K, E]
	lastTime int64
}

// first returns the earliest time. The heap must not be empty.
func (h *timerHeap[K, E]) first() int64 { return h.nodes[0].time }

func (h *timerHeap[K, E]) push(item timerItem[K, E]) {
	h.size++
	node := timerNode[K, E]{timerItem: item}
	if item.reload == 0 {
		for _, run := range &h.recent {
			if run != nil && run.time == item.time && len(run.items) > 0 {
				run.items = append(run.items, item)
				return
			}
		}
		if item.time == h.lastTime {
			node.run = &timerRun[K, E]{item.time, []timerItem[K, E]{item}}
			copy(h.recent[1:], h.recent[:])
			h.recent[0] = node.run
		}
		h.lastTime = item.time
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
		// The newest first: its entry is the last of its shard, the cheapest to remove.
		if top, run.items = run.items[len(run.items)-1], run.items[:len(run.items)-1]; len(run.items) > 0 {
			return top
		}
		run.items = nil
	}
	i := 0
	for child := 1; child < n; child = 2*i + 1 {
		if child+1 < n && nodes[child+1].before(&nodes[child]) {
			child++
		}
		if !nodes[child].before(&last) {
			break
		}
		nodes[i], i = nodes[child], child
	}
	nodes[i], nodes[n] = last, timerNode[K, E]{}
	h.nodes = nodes[:n]
	return top
}

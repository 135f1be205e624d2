package state

type timerItem[K, E comparable] struct {
	due[E]
	key K
	// reload, unless zero, makes this a marker for the key group reload-1.
	reload int32
}

// before puts markers last among equals, so that a great many timers with one
// time are read back a page at a time.
func (a *timerItem[K, E]) before(b *timerItem[K, E]) bool {
	return a.time < b.time || a.time == b.time && a.reload < b.reload
}

// timerHeap is a binary heap. container/heap would box every item.
type timerHeap[K, E comparable] []timerItem[K, E]

func (h *timerHeap[K, E]) push(item timerItem[K, E]) {
	*h = append(*h, item)
	items, i := *h, len(*h)-1
	for ; i > 0 && item.before(&items[(i-1)/2]); i = (i - 1) / 2 {
		items[i] = items[(i-1)/2]
	}
	items[i] = item
}

func (h *timerHeap[K, E]) pop() timerItem[K, E] {
	items, n := *h, len(*h)-1
	top, last := items[0], items[n]
	i := 0
	for child := 1; child < n; child = 2*i + 1 {
		if child+1 < n && items[child+1].before(&items[child]) {
			child++
		}
		if !items[child].before(&last) {
			break
		}
		items[i], i = items[child], child
	}
	items[i], items[n] = last, timerItem[K, E]{}
	*h = items[:n]
	return top
}

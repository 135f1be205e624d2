package weir

import (
	"slices"

	"github.com/weir/weir/graph"
)

func (s *scope) RequireOrder() {
	if s.outputs == nil {
		s.node.needsOrder = true
	}
}

// parallelisms returns that of each operator, which is zero for the job's. An operator without one of its
// own takes its source's on the way to an EventTime, and its input's where it has to keep records in order.
func (j *Job) parallelisms() []int {
	keepsOrder := j.leadingTo(func(n *node) bool { return n.needsOrder || n.prefersOrder })
	of := make([]int, len(j.nodes))
	for _, n := range j.nodes {
		of[n.id] = n.Parallelism
		forward := slices.IndexFunc(n.inputs, func(e edge) bool {
			return e.Partitioner == graph.Forward && of[e.From] != j.nodes[e.From].Parallelism
		})
		switch {
		case n.Parallelism != 0:
		case n.follows != nil:
			of[n.id] = n.follows.Parallelism
		case forward >= 0:
			// The edge was right for the parallelism that the job had given its sender.
			of[n.id] = of[n.inputs[forward].From]
		case keepsOrder[n.id]:
			of[n.id] = n.parallelismInOrder(of)
		}
	}
	return of
}

// leadingTo marks the chosen operators and those before them, back to a source or a keyed one.
func (j *Job) leadingTo(chosen func(*node) bool) []bool {
	marked := make([]bool, len(j.nodes))
	for _, n := range slices.Backward(j.nodes) {
		marked[n.id] = marked[n.id] || chosen(n)
		for _, e := range n.inputs {
			if from := j.nodes[e.From]; marked[n.id] && from.source == nil && !from.isKeyed() {
				marked[from.id] = true
			}
		}
	}
	return marked
}

// parallelismInOrder returns the one at which no input of n is rebalanced by default. For inputs
// that differ in theirs, only a single subtask does that.
func (n *node) parallelismInOrder(of []int) int {
	var senders []int
	for _, e := range n.inputs {
		if e.Partitioner == graph.Unspecified {
			senders = append(senders, of[e.From])
		}
	}
	switch senders = slices.Compact(senders); len(senders) {
	case 0:
		return 0
	case 1:
		return senders[0]
	default:
		return 1
	}
}

// spreadsInput reports whether the records of one sender go to several subtasks of n, whatever their keys.
func (n *node) spreadsInput(of []int) bool {
	return of[n.id] != 1 && slices.ContainsFunc(n.inputs, func(e edge) bool {
		switch e.Partitioner {
		case graph.Unspecified:
			return of[e.From] != of[n.id]
		case graph.Rebalance, graph.Rescale, graph.Shuffle:
			return true
		default:
			return false
		}
	})
}

// disorder says what would keep records in order at an operator that lets them overtake each other, and is empty for any other.
func (n *node) disorder(parallelisms []int) (remedy string) {
	switch {
	case n.reorders:
		return "put no loop and no unordered call before that operator"
	case n.spreadsInput(parallelisms):
		return "give it no parallelism of its own, or partition its input by key"
	}
	return ""
}

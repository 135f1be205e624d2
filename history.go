package weir

import "slices"

func (s *scope) RequireHistory(input int) {
	if s.outputs == nil {
		s.node.needsHistory = append(s.node.needsHistory, input)
	}
}

// origins returns the names of the keyed operators whose whole output n needs.
func (n *node) origins() (names []string) {
	for _, e := range n.inputs {
		if slices.Contains(n.needsHistory, e.Input) {
			names = n.job.nodes[e.From].appendKeyedNames(names)
		}
	}
	return names
}

// appendKeyedNames appends the name of n if it is keyed, and else those of the nearest keyed operators before it.
func (n *node) appendKeyedNames(names []string) []string {
	if n.isKeyed() {
		return append(names, n.Name)
	}
	for _, e := range n.inputs {
		names = n.job.nodes[e.From].appendKeyedNames(names)
	}
	return names
}

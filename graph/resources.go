package graph

import (
	"cmp"
	"fmt"
	"math"
	"slices"

	"github.com/dustin/go-humanize"
)

// Resources are what a subtask needs, or what a slot has. They decide where subtasks
// run; nothing keeps a subtask from using more.
type Resources struct {
	CPU    float64 // in cores
	Memory int64   // in bytes
}

// Plus returns the sums.
func (r Resources) Plus(other Resources) Resources {
	return Resources{r.CPU + other.CPU, r.Memory + other.Memory}
}

func (r Resources) String() string {
	return fmt.Sprintf("%.6g CPU and %s", r.CPU, humanize.IBytes(uint64(r.Memory)))
}

func (r Resources) valid() bool { return r.CPU >= 0 && !math.IsInf(r.CPU, 1) && r.Memory >= 0 }

// A Worker offers slots to a job. A slot runs subtasks of one slot sharing group, at
// most one of each vertex.
type Worker struct {
	Name  string
	Slots int
	// PerSlot is what each slot has. A field that is zero sets no limit.
	PerSlot Resources
}

// Validate reports settings that are out of range.
func (w Worker) Validate() error {
	if w.Name == "" || w.Slots < 1 || !w.PerSlot.valid() {
		return fmt.Errorf("worker %q needs a name, at least one slot, and resources that are not negative", w.Name)
	}
	return nil
}

func (g *StreamGraph) keyed(inputs []EdgeID) bool {
	return slices.ContainsFunc(inputs, func(id EdgeID) bool { return g.Edges[id].Partitioner == Hash })
}

func chooseResources(g *StreamGraph) {
	for id, inputs := range g.inputs() {
		n := &g.Nodes[id]
		preferred := &n.PreferredResources
		preferred.CPU = cmp.Or(preferred.CPU, n.MinResources.CPU)
		preferred.Memory = cmp.Or(preferred.Memory, n.MinResources.Memory)
		if g.keyed(inputs) {
			n.MemoryWeight = cmp.Or(n.MemoryWeight, 1)
		}
	}
}

func checkResources(g *StreamGraph) (m mistakes) {
	for id, inputs := range g.inputs() {
		n, node := g.Nodes[id], g.label(NodeID(id))
		least, preferred := n.MinResources, n.PreferredResources
		if !least.valid() || !preferred.valid() {
			m.add(node, "its resources cannot be negative or infinite")
		} else if preferred.CPU < least.CPU || preferred.Memory < least.Memory {
			m.add(node, "it prefers %v, which is less than the %v that it needs", preferred, least)
		}
		if n.MemoryWeight < 0 {
			m.add(node, "its memory weight is %d; it must be above zero", n.MemoryWeight)
		} else if n.MemoryWeight > 0 && !g.keyed(inputs) {
			m.add(node, "it has a memory weight, but no keyed state to use it for")
		}
	}
	return m
}

func checkCoLocation(g *StreamGraph) (m mistakes) {
	for id, n := range g.Nodes {
		first := slices.IndexFunc(g.Nodes, func(other Node) bool { return other.CoLocationGroup == n.CoLocationGroup })
		if other := g.Nodes[first]; n.CoLocationGroup != "" && other.SlotSharingGroup != n.SlotSharingGroup {
			m.add(g.label(NodeID(id)), "it is co-located with %s, but their slot sharing groups are %q and %q",
				g.label(NodeID(first)), n.SlotSharingGroup, other.SlotSharingGroup)
		}
	}
	return m
}

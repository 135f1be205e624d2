package execution

import (
	"slices"

	"github.com/weir/weir/graph"
)

// A Placement is where one subtask runs.
type Placement struct {
	Worker string
	// Slot counts from zero in each worker.
	Slot int
	// Stage counts from zero. Under a lazy schedule it is the turn in which the subtask
	// starts if all take equally long; a run may use other slots.
	Stage int
	// StateMemory is the subtask's share of the job's.
	StateMemory int64
}

// Place returns the placement of each of the graph's vertices, or [ErrNoSlots]. Without
// workers there is one, "local", that has all the slots the job can use.
func (g *Graph) Place(workers []graph.Worker, stateMemory int64) ([]Placement, error) {
	plan, placements := newStages(g, workers), make([]Placement, len(g.Vertices))
	for stage := 0; !plan.over(); stage++ {
		tasks, err := plan.start()
		if len(tasks) == 0 {
			return nil, err
		}
		for i, memory := range plan.divide(stateMemory, tasks) {
			s := plan.of[tasks[i]]
			placements[tasks[i]] = Placement{plan.workers[s.worker].Name, s.number, stage, memory}
		}
		for _, task := range tasks {
			plan.progress[task] = finished
		}
		plan.retire(tasks)
	}
	return placements, nil
}

func (g *Graph) weight(v graph.Vertex) int { return g.Job.Stream.Nodes[v.Nodes[0]].MemoryWeight }

// divide returns the state memory of tasks that have just been placed. The slots with
// keyed state get equal shares, which their operators divide by weight.
func (p *slotPool) divide(memory int64, tasks []int) []int64 {
	slots := slotsFor(p.Job, func(v graph.Vertex) bool { return p.weight(v) > 0 })
	// Under a lazy schedule, any of its group may yet come to share a task's slot.
	neighbours := func(task int) (weights int) {
		for _, v := range p.Job.Vertices {
			if v.SlotSharingGroup == p.jobVertex(task).SlotSharingGroup {
				weights += p.weight(v)
			}
		}
		return weights
	}
	if slots = min(slots, slotsOf(p.workers)); !p.lazy() {
		neighbours = func(task int) (weights int) {
			for _, other := range p.of[task].tasks {
				weights += p.weight(*p.jobVertex(other))
			}
			return weights
		}
		slots = len(slices.DeleteFunc(slices.Clone(p.taken), func(s *slot) bool { return neighbours(s.tasks[0]) == 0 }))
	}
	shares := make([]int64, len(tasks))
	for i, task := range tasks {
		if weight := p.weight(*p.jobVertex(task)); weight > 0 {
			if p.memoryEach {
				slots = p.workers[p.of[task].worker].Slots
			}
			shares[i] = int64(float64(memory/int64(slots)) * float64(weight) / float64(neighbours(task)))
		}
	}
	return shares
}

package scheduler

import (
	"slices"

	"github.com/weir/weir/execution"
	"github.com/weir/weir/graph"
)

// Place returns the placement of each subtask, or [execution.ErrNoSlots]. Without
// workers there is one, "local", that has all the slots the job can use.
func Place(job *graph.JobGraph, workers []graph.Worker, stateMemory int64) ([]execution.Placement, error) {
	g := newTopology(job)
	plan := newStages(g, workers)
	placements := make([]execution.Placement, len(g.Vertices))
	for stage := 0; !plan.over(); stage++ {
		tasks, err := plan.start()
		if len(tasks) == 0 {
			return nil, err
		}
		for i, memory := range plan.divide(stateMemory, tasks) {
			s := plan.of[tasks[i]]
			placements[tasks[i]] = execution.Placement{Worker: plan.workers[s.worker].Name, Slot: s.number, Stage: stage, StateMemory: memory}
		}
		for _, task := range tasks {
			plan.progress[task] = finished
		}
		plan.retire(tasks)
	}
	return placements, nil
}

func (g *topology) weight(v graph.Vertex) int { return g.Job.Stream.Nodes[v.Nodes[0]].MemoryWeight }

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
	slots = min(slots, slotsOf(p.workers))
	if !p.lazy() {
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

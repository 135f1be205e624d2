package slots

import (
	"slices"

	"github.com/weir/weir/execution"
	"github.com/weir/weir/graph"
	"github.com/weir/weir/internal/execution/topology"
)

// Place returns the placement of each subtask, or [execution.ErrNoSlots]. Without
// workers there is one, "local", that has all the slots the job can use.
func Place(job *graph.JobGraph, workers []graph.Worker, stateMemory int64) ([]execution.Placement, error) {
	g := topology.New(job)
	plan := NewTracker(g, workers, nil)
	placements := make([]execution.Placement, len(g.Vertices))
	for stage := 0; !plan.Over(); stage++ {
		tasks, err := plan.Start()
		if len(tasks) == 0 {
			return nil, err
		}
		for i, memory := range plan.DivideMemory(stateMemory, tasks) {
			s := plan.of[tasks[i]]
			placements[tasks[i]] = execution.Placement{Worker: plan.workers[s.Worker].Name, Slot: s.Number, Stage: stage, StateMemory: memory}
		}
		for _, task := range tasks {
			plan.progress[task] = finished
		}
		plan.Retire(tasks)
	}
	return placements, nil
}

// DivideMemory returns the state memory of tasks that have just been placed. The slots with
// keyed state get equal shares, which their operators divide by weight.
func (p *pool) DivideMemory(memory int64, tasks []int) []int64 {
	slots := slotsFor(p.Job, func(v graph.Vertex) bool { return p.MemoryWeight(v) > 0 })
	// Under a lazy schedule, any of its group may yet come to share a task's slot.
	neighbours := func(task int) (weights int) {
		for _, v := range p.Job.Vertices {
			if v.SlotSharingGroup == p.JobVertex(task).SlotSharingGroup {
				weights += p.MemoryWeight(v)
			}
		}
		return weights
	}
	slots = min(slots, Total(p.workers))
	if !p.Lazy() {
		neighbours = func(task int) (weights int) {
			for _, other := range p.of[task].tasks {
				weights += p.MemoryWeight(*p.JobVertex(other))
			}
			return weights
		}
		slots = len(slices.DeleteFunc(slices.Clone(p.taken), func(s *Slot) bool { return neighbours(s.tasks[0]) == 0 }))
	}
	shares := make([]int64, len(tasks))
	for i, task := range tasks {
		if weight := p.MemoryWeight(*p.JobVertex(task)); weight > 0 {
			if p.homes != nil {
				// In a cluster the budget is that of each worker, and not of all together.
				slots = p.workers[p.of[task].Worker].Slots
			}
			shares[i] = int64(float64(memory/int64(slots)) * float64(weight) / float64(neighbours(task)))
		}
	}
	return shares
}

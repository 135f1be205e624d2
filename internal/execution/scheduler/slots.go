package scheduler

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"

	"github.com/weir/weir/execution"
	"github.com/weir/weir/graph"
)

// A slotPool hands out the workers' slots. It is a state machine without I/O.
type slotPool struct {
	*topology
	workers []graph.Worker
	free    [][]*slot // by worker, lowest number first; those beyond made are free too
	made    []int
	closed  []bool // it gets no more tasks
	taken   []*slot
	of      []*slot // by task

	homes homes
	// memoryEach says that the budget for state is that of each worker, not of all.
	memoryEach bool
}

type slot struct {
	worker, number int
	tasks          []int
}

func newSlotPool(g *topology, workers []graph.Worker) *slotPool {
	if len(workers) == 0 {
		workers = []graph.Worker{{Name: "local", Slots: slotsFor(g.Job, allVertices)}}
	}
	p := &slotPool{topology: g, of: make([]*slot, len(g.Vertices))}
	for _, w := range workers {
		p.join(w)
	}
	return p
}

func (p *slotPool) join(w graph.Worker) {
	p.workers = append(p.workers, w)
	p.free = append(p.free, nil)
	p.made = append(p.made, 0)
	p.closed = append(p.closed, false)
}

// tasksIn returns those that have a slot in a worker.
func (p *slotPool) tasksIn(worker int) (tasks []int) {
	for _, s := range p.taken {
		if s.worker == worker {
			tasks = append(tasks, s.tasks...)
		}
	}
	return tasks
}

// slotsFor returns the number of slots in which some vertices can all run at once.
func slotsFor(job *graph.JobGraph, counts func(graph.Vertex) bool) (slots int) {
	widest := map[string]int{}
	for _, v := range job.Vertices {
		if more := v.Parallelism - widest[v.SlotSharingGroup]; more > 0 && counts(v) {
			slots = slots + more
			widest[v.SlotSharingGroup] = v.Parallelism
		}
	}
	return slots
}

func allVertices(graph.Vertex) bool { return true }

// A bundle is the tasks that go into one slot.
type bundle struct {
	tasks            []int
	least, preferred graph.Resources
	slot             *slot
}

func (b *bundle) add(task int, v *graph.Vertex) {
	b.tasks, b.least, b.preferred = append(b.tasks, task), b.least.Plus(v.MinResources), b.preferred.Plus(v.PreferredResources)
}

// bundles divides tasks among as few slots as their groups allow, evenly.
func (p *slotPool) bundles(tasks []int) (all []*bundle) {
	// A unit is a vertex or a co-location group, with its tasks by subtask number.
	type unit map[int][]int
	var groups []string
	units, order := map[graph.VertexID]unit{}, map[string][]unit{}
	for _, i := range tasks {
		v := p.Vertices[i]
		leader := p.leaders[v.JobVertex]
		group := p.jobVertex(i).SlotSharingGroup
		if order[group] == nil {
			groups = append(groups, group)
		}
		if units[leader] == nil {
			units[leader] = unit{}
			order[group] = append(order[group], units[leader])
		}
		units[leader][v.Subtask] = append(units[leader][v.Subtask], i)
	}
	for _, group := range groups {
		slices.SortStableFunc(order[group], func(a, b unit) int { return len(b) - len(a) })
		bundles := make([]bundle, len(order[group][0]))
		emptiest := make([]int, len(order[group][0]))
		for _, u := range order[group] {
			for i := range emptiest {
				emptiest[i] = i
			}
			slices.SortStableFunc(emptiest, func(i, j int) int {
				return cmp.Or(compareResources(bundles[i].least, bundles[j].least), len(bundles[i].tasks)-len(bundles[j].tasks))
			})
			slices.Sort(emptiest[:len(u)])
			for i, subtask := range slices.Sorted(maps.Keys(u)) {
				for _, task := range u[subtask] {
					bundles[emptiest[i]].add(task, p.jobVertex(task))
				}
			}
		}
		for i := range bundles {
			all = append(all, &bundles[i])
		}
	}
	return all
}

func compareResources(a, b graph.Resources) int {
	return cmp.Or(cmp.Compare(a.CPU, b.CPU), cmp.Compare(a.Memory, b.Memory))
}

func (p *slotPool) capacity(worker int) graph.Resources {
	has := p.workers[worker].PerSlot
	return graph.Resources{CPU: cmp.Or(has.CPU, math.Inf(1)), Memory: cmp.Or(has.Memory, math.MaxInt64)}
}

func fits(need, has graph.Resources) bool {
	const rounding = 1e-9 // 0.1 and 0.2 cores fit into 0.3
	return need.CPU <= has.CPU+rounding && need.Memory <= has.Memory
}

// place gives all the tasks a slot, or none of them.
func (p *slotPool) place(tasks []int) error {
	// Those that need the most CPU go first, and each takes the slot with the least
	// memory that will do. So a placement is found whenever there is one.
	bundles := p.bundles(tasks)
	slices.SortStableFunc(bundles, func(a, b *bundle) int { return compareResources(b.least, a.least) })
	p.sendHome(bundles)
	var homeless []*bundle
	for _, b := range bundles {
		if b.slot == nil && !p.takeFree(b, b.least) && !p.share(b) {
			homeless = append(homeless, b)
		}
	}
	if len(homeless) > 0 {
		p.release(tasks)
		return p.missing(homeless, len(bundles))
	}
	for _, b := range bundles {
		if !fits(b.preferred, p.capacity(b.slot.worker)) {
			p.takeFree(b, b.preferred)
		}
	}
	return nil
}

func (p *slotPool) spare(worker int) int {
	if p.closed[worker] {
		return 0
	}
	return len(p.free[worker]) + p.workers[worker].Slots - p.made[worker]
}

// takeFree moves a bundle into the smallest free slot that has what it wants. Among
// equals it spreads the bundles over the workers.
func (p *slotPool) takeFree(b *bundle, wants graph.Resources) bool {
	best := -1
	for w := range p.workers {
		if has := p.capacity(w); p.spare(w) > 0 && fits(wants, has) && (best < 0 ||
			cmp.Or(cmp.Compare(has.Memory, p.capacity(best).Memory), cmp.Compare(has.CPU, p.capacity(best).CPU), p.spare(best)-p.spare(w)) < 0) {
			best = w
		}
	}
	if best >= 0 {
		p.take(b, best)
	}
	return best >= 0
}

// take moves a bundle into a free slot of a worker.
func (p *slotPool) take(b *bundle, worker int) {
	s := &slot{worker: worker, number: p.made[worker]}
	if free := p.free[worker]; len(free) > 0 {
		s, p.free[worker] = free[0], free[1:]
	} else {
		p.made[worker]++
	}
	p.release(b.tasks)
	p.taken = append(p.taken, s)
	p.fill(s, b)
}

// share puts a bundle beside the running tasks of another region.
func (p *slotPool) share(b *bundle) bool {
	for _, s := range p.taken {
		need, clashes := b.least, p.closed[s.worker]
		for _, other := range s.tasks {
			need = need.Plus(p.jobVertex(other).MinResources)
			clashes = clashes || slices.ContainsFunc(b.tasks, func(task int) bool {
				return p.leaders[p.Vertices[task].JobVertex] == p.leaders[p.Vertices[other].JobVertex] ||
					p.jobVertex(task).SlotSharingGroup != p.jobVertex(other).SlotSharingGroup
			})
		}
		if !clashes && fits(need, p.capacity(s.worker)) {
			p.fill(s, b)
			return true
		}
	}
	return false
}

func (p *slotPool) fill(s *slot, b *bundle) {
	s.tasks, b.slot = append(s.tasks, b.tasks...), s
	for _, task := range b.tasks {
		p.of[task] = s
	}
}

// release takes tasks out of their slots, if they have any.
func (p *slotPool) release(tasks []int) {
	for _, task := range tasks {
		s := p.of[task]
		if s == nil {
			continue
		}
		p.of[task], s.tasks = nil, slices.DeleteFunc(s.tasks, func(t int) bool { return t == task })
		if len(s.tasks) == 0 {
			p.taken = slices.DeleteFunc(p.taken, func(t *slot) bool { return t == s })
			at, _ := slices.BinarySearchFunc(p.free[s.worker], s, func(a, b *slot) int { return a.number - b.number })
			p.free[s.worker] = slices.Insert(p.free[s.worker], at, s)
		}
	}
}

func (p *slotPool) missing(homeless []*bundle, needed int) error {
	var names, offers []string
	b := homeless[0]
	for _, task := range b.tasks {
		names = append(names, fmt.Sprintf("%q [%d]", p.jobVertex(task).Name, p.Vertices[task].Subtask))
	}
	for _, w := range p.workers {
		offer := fmt.Sprintf("%q has %d", w.Name, w.Slots)
		if w.PerSlot != (graph.Resources{}) {
			offer += " of " + w.PerSlot.String()
		}
		offers = append(offers, offer)
	}
	size := ""
	if b.least != (graph.Resources{}) {
		size = " of " + b.least.String()
	}
	return fmt.Errorf("%w: it needs %d slots at one time and lacks %d, such as one%s for %s in group %q; %s", execution.ErrNoSlots, needed, len(homeless),
		size, strings.Join(names, ", "), p.jobVertex(b.tasks[0]).SlotSharingGroup, strings.Join(offers, ", "))
}

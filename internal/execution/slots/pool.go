// Package slots decides which tasks of an ExecutionGraph may start, and in which slots of which
// workers. It does no I/O, so the same code places a running job and answers a plan.
package slots

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"

	"github.com/weir/weir/execution"
	"github.com/weir/weir/graph"
	"github.com/weir/weir/internal/execution/topology"
)

// A pool hands out the workers' slots.
type pool struct {
	*topology.Graph
	workers []graph.Worker
	// These three are by worker. Slots are made when they are first needed, so those beyond made
	// are free too. The free ones are in the order of their numbers.
	made   []int
	free   [][]*Slot
	closed []bool // A closed worker gets no more tasks.

	taken []*Slot
	of    []*Slot // This is by task.

	// homes is nil unless the workers are those of a cluster.
	homes Homes
}

// A Slot is room in a worker for one subtask of each vertex in a slot sharing group.
type Slot struct {
	// Worker is an index into the workers, and Number counts from zero in each.
	Worker, Number int
	tasks          []int
}

func newPool(g *topology.Graph, workers []graph.Worker, homes Homes) *pool {
	if len(workers) == 0 {
		workers = []graph.Worker{{Name: "local", Slots: Needed(g.Job)}}
	}
	p := &pool{Graph: g, homes: homes, of: make([]*Slot, len(g.Vertices))}
	for _, w := range workers {
		p.AddWorker(w)
	}
	return p
}

// AddWorker adds the slots of a worker, which gets the next index.
func (p *pool) AddWorker(w graph.Worker) {
	p.workers = append(p.workers, w)
	p.free = append(p.free, nil)
	p.made = append(p.made, 0)
	p.closed = append(p.closed, false)
}

// Workers returns the workers by their indexes. The caller must not change them.
func (p *pool) Workers() []graph.Worker { return p.workers }

// Close gives a worker no more tasks.
func (p *pool) Close(worker int) { p.closed[worker] = true }

// UsesClosedWorker reports whether any task has a slot in a worker that is closed.
func (p *pool) UsesClosedWorker() bool {
	return slices.ContainsFunc(p.taken, func(s *Slot) bool { return p.closed[s.Worker] })
}

// Evict takes all tasks out of the slots of a worker.
func (p *pool) Evict(worker int) {
	var tasks []int
	for _, s := range p.taken {
		if s.Worker == worker {
			tasks = append(tasks, s.tasks...)
		}
	}
	p.release(tasks)
}

// SlotOf returns the slot that a task has, or nil.
func (p *pool) SlotOf(task int) *Slot { return p.of[task] }

// slotsFor returns the number of slots in which some vertices can all run at once.
func slotsFor(job *graph.JobGraph, counts func(graph.Vertex) bool) (slots int) {
	widest := map[string]int{}
	for _, v := range job.Vertices {
		if more := v.Parallelism - widest[v.SlotSharingGroup]; more > 0 && counts(v) {
			slots += more
			widest[v.SlotSharingGroup] = v.Parallelism
		}
	}
	return slots
}

// Needed returns the number of slots in which all tasks of a job can run at once.
func Needed(job *graph.JobGraph) int { return slotsFor(job, func(graph.Vertex) bool { return true }) }

// Total returns the number of slots that workers have together.
func Total(workers []graph.Worker) (slots int) {
	for _, w := range workers {
		slots += w.Slots
	}
	return slots
}

// A bundle is the tasks that go into one slot.
type bundle struct {
	tasks            []int
	least, preferred graph.Resources
	slot             *Slot
}

func (b *bundle) add(task int, v *graph.Vertex) {
	b.tasks = append(b.tasks, task)
	b.least = b.least.Plus(v.MinResources)
	b.preferred = b.preferred.Plus(v.PreferredResources)
}

// bundles divides tasks among as few slots as their groups allow, evenly.
func (p *pool) bundles(tasks []int) (all []*bundle) {
	// A unit is a vertex or a co-location group, with its tasks by subtask number.
	type unit map[int][]int
	var groups []string
	units := map[graph.VertexID]unit{}
	order := map[string][]unit{}
	for _, i := range tasks {
		v := p.Vertices[i]
		coLocation := p.CoLocationGroup(i)
		group := p.JobVertex(i).SlotSharingGroup
		if order[group] == nil {
			groups = append(groups, group)
		}
		if units[coLocation] == nil {
			units[coLocation] = unit{}
			order[group] = append(order[group], units[coLocation])
		}
		units[coLocation][v.Subtask] = append(units[coLocation][v.Subtask], i)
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
					bundles[emptiest[i]].add(task, p.JobVertex(task))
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

func (p *pool) capacity(worker int) graph.Resources {
	has := p.workers[worker].PerSlot
	return graph.Resources{CPU: cmp.Or(has.CPU, math.Inf(1)), Memory: cmp.Or(has.Memory, math.MaxInt64)}
}

func fits(need, has graph.Resources) bool {
	const rounding = 1e-9 // 0.1 and 0.2 cores fit into 0.3
	return need.CPU <= has.CPU+rounding && need.Memory <= has.Memory
}

// place gives all the tasks a slot, or none of them.
func (p *pool) place(tasks []int) error {
	// Those that need the most CPU go first, and each takes the slot with the least
	// memory that will do. So a placement is found whenever there is one.
	bundles := p.bundles(tasks)
	slices.SortStableFunc(bundles, func(a, b *bundle) int { return compareResources(b.least, a.least) })
	p.placeAtHome(bundles)
	var unplaced []*bundle
	for _, b := range bundles {
		if b.slot == nil && !p.takeFree(b, b.least) && !p.share(b) {
			unplaced = append(unplaced, b)
		}
	}
	if len(unplaced) > 0 {
		p.release(tasks)
		return p.missing(unplaced, len(bundles))
	}
	for _, b := range bundles {
		if !fits(b.preferred, p.capacity(b.slot.Worker)) {
			p.takeFree(b, b.preferred)
		}
	}
	return nil
}

func (p *pool) spare(worker int) int {
	if p.closed[worker] {
		return 0
	}
	return len(p.free[worker]) + p.workers[worker].Slots - p.made[worker]
}

// takeFree moves a bundle into the smallest free slot that has what it wants. Among
// equals it spreads the bundles over the workers.
func (p *pool) takeFree(b *bundle, wants graph.Resources) bool {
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
func (p *pool) take(b *bundle, worker int) {
	s := &Slot{Worker: worker, Number: p.made[worker]}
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
func (p *pool) share(b *bundle) bool {
	for _, s := range p.taken {
		need := b.least
		clashes := p.closed[s.Worker]
		for _, other := range s.tasks {
			need = need.Plus(p.JobVertex(other).MinResources)
			clashes = clashes || slices.ContainsFunc(b.tasks, func(task int) bool {
				return p.CoLocationGroup(task) == p.CoLocationGroup(other) ||
					p.JobVertex(task).SlotSharingGroup != p.JobVertex(other).SlotSharingGroup
			})
		}
		if !clashes && fits(need, p.capacity(s.Worker)) {
			p.fill(s, b)
			return true
		}
	}
	return false
}

func (p *pool) fill(s *Slot, b *bundle) {
	s.tasks = append(s.tasks, b.tasks...)
	b.slot = s
	for _, task := range b.tasks {
		p.of[task] = s
	}
}

// release takes tasks out of their slots, if they have any.
func (p *pool) release(tasks []int) {
	for _, task := range tasks {
		s := p.of[task]
		if s == nil {
			continue
		}
		p.of[task] = nil
		s.tasks = slices.DeleteFunc(s.tasks, func(t int) bool { return t == task })
		if len(s.tasks) == 0 {
			p.taken = slices.DeleteFunc(p.taken, func(t *Slot) bool { return t == s })
			at, _ := slices.BinarySearchFunc(p.free[s.Worker], s, func(a, b *Slot) int { return a.Number - b.Number })
			p.free[s.Worker] = slices.Insert(p.free[s.Worker], at, s)
		}
	}
}

func (p *pool) missing(unplaced []*bundle, needed int) error {
	var names, offers []string
	b := unplaced[0]
	for _, task := range b.tasks {
		names = append(names, fmt.Sprintf("%q [%d]", p.JobVertex(task).Name, p.Vertices[task].Subtask))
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
	return fmt.Errorf("%w: it needs %d slots at one time and lacks %d, such as one%s for %s in group %q; %s", execution.ErrNoSlots, needed, len(unplaced),
		size, strings.Join(names, ", "), p.JobVertex(b.tasks[0]).SlotSharingGroup, strings.Join(offers, ", "))
}

package slots

import (
	"iter"
	"maps"
	"slices"

	"github.com/weir/weir/execution"
	"github.com/weir/weir/graph"
	"github.com/weir/weir/internal/execution/topology"
)

// A Tracker decides when tasks start, and where. It tracks the blocking partitions, and
// knows what has to run again when a task or a partition is lost.
type Tracker struct {
	*pool
	regions  [][]int    // These are the tasks of each failover region.
	progress []progress // This is by task.
	// held are the partitions of finished tasks that have been neither released nor lost.
	held map[Partition]bool
}

type progress uint8

const (
	waiting progress = iota
	started
	finished
	retired // Its whole region has finished, and has ended.
)

// A Partition is what a task writes to a blocking data set.
type Partition struct{ DataSet, Task int }

// NewTracker returns a tracker with all tasks waiting. Without workers there is one, "local", that
// has all the slots that the job can use. homes is nil unless they are the workers of a cluster.
func NewTracker(g *topology.Graph, workers []graph.Worker, homes Homes) *Tracker {
	s := &Tracker{
		pool:     newPool(g, workers, homes),
		regions:  make([][]int, g.Regions),
		progress: make([]progress, len(g.Vertices)),
		held:     map[Partition]bool{},
	}
	for i, v := range g.Vertices {
		s.regions[v.Region] = append(s.regions[v.Region], i)
	}
	return s
}

// Over reports whether all tasks have been retired.
func (s *Tracker) Over() bool { return slices.Min(s.progress) == retired }

// Stalled reports whether no task will free a slot.
func (s *Tracker) Stalled() bool {
	return !s.Lazy() || !slices.ContainsFunc(s.progress, func(p progress) bool { return p == started || p == finished })
}

// Holds reports whether a task has written a partition that is still needed.
func (s *Tracker) Holds(task int) bool {
	return slices.ContainsFunc(s.Output(task), func(p Partition) bool { return s.held[p] })
}

// census returns what gives the least and the most progress in a run of a vertex's
// subtasks. It looks at a whole vertex only once, since so many tasks ask for that.
func (s *Tracker) census() func(graph.VertexID, graph.Span) (least, most progress) {
	whole := map[graph.VertexID][2]progress{}
	return func(vertex graph.VertexID, span graph.Span) (_, _ progress) {
		run := s.progress[s.Task(vertex, span.Start):s.Task(vertex, span.End)]
		if len(run) < s.Job.Vertices[vertex].Parallelism {
			return slices.Min(run), slices.Max(run)
		}
		if _, ok := whole[vertex]; !ok {
			whole[vertex] = [2]progress{slices.Min(run), slices.Max(run)}
		}
		return whole[vertex][0], whole[vertex][1]
	}
}

// blocking yields those of a task's inputs or outputs whose data sets are blocking.
func (s *Tracker) blocking(wirings []execution.Wiring) iter.Seq2[graph.DataSet, execution.Wiring] {
	return func(yield func(graph.DataSet, execution.Wiring) bool) {
		for _, w := range wirings {
			if set := s.Job.DataSets[w.DataSet]; set.Shuffle == graph.Blocking && !yield(set, w) {
				return
			}
		}
	}
}

// inputs yields the partitions that a task reads.
func (s *Tracker) inputs(task int) iter.Seq[Partition] {
	return func(yield func(Partition) bool) {
		for set, w := range s.blocking(s.Vertices[task].Inputs) {
			for subtask := w.Subtasks.Start; subtask < w.Subtasks.End; subtask++ {
				if !yield(Partition{w.DataSet, s.Task(set.Producer, subtask)}) {
					return
				}
			}
		}
	}
}

// outputs yields the partitions that a task writes, once with each task that reads them.
func (s *Tracker) outputs(task int) iter.Seq2[Partition, int] {
	return func(yield func(Partition, int) bool) {
		for set, w := range s.blocking(s.Vertices[task].Outputs) {
			for subtask := w.Subtasks.Start; subtask < w.Subtasks.End; subtask++ {
				if !yield(Partition{w.DataSet, task}, s.Task(set.Consumer, subtask)) {
					return
				}
			}
		}
	}
}

// Readable returns the partitions of a task's input that are finished.
func (s *Tracker) Readable(task int) (partitions []Partition) {
	for p := range s.inputs(task) {
		if s.held[p] {
			partitions = append(partitions, p)
		}
	}
	return partitions
}

// Readers yields the partitions that a task writes, once with each running task that reads them.
func (s *Tracker) Readers(task int) iter.Seq2[Partition, int] {
	return func(yield func(Partition, int) bool) {
		for p, reader := range s.outputs(task) {
			if s.progress[reader] == started && !yield(p, reader) {
				return
			}
		}
	}
}

// Output returns the partitions that a task writes.
func (s *Tracker) Output(task int) (partitions []Partition) {
	for _, w := range s.blocking(s.Vertices[task].Outputs) {
		partitions = append(partitions, Partition{w.DataSet, task})
	}
	return partitions
}

// Start returns the tasks that can start now, in order, and gives them slots. The error
// is that of others which lack only slots.
func (s *Tracker) Start() (tasks []int, err error) {
	if !s.Lazy() {
		for task, p := range s.progress {
			if p == waiting {
				tasks = append(tasks, task)
			}
		}
		// They keep their slots, unless the worker is lost.
		if err := s.place(slices.DeleteFunc(slices.Clone(tasks), func(task int) bool { return s.of[task] != nil })); err != nil {
			return nil, err
		}
		s.begin(tasks)
		return tasks, nil
	}
	census := s.census()
	full := map[graph.VertexID]bool{} // Regions with the same first vertex have one shape, and fare alike.
	for _, region := range s.regions {
		shape := s.Vertices[region[0]].JobVertex
		if s.progress[region[0]] != waiting || full[shape] || slices.ContainsFunc(region, func(task int) bool { return !s.ready(task, census) }) {
			continue
		}
		if lacks := s.place(region); lacks != nil {
			full[shape] = true
			err = lacks
		} else {
			tasks = append(tasks, region...)
		}
	}
	slices.Sort(tasks)
	s.begin(tasks)
	return tasks, err
}

// ready reports whether a task's input constraint is met. No task starts before its
// producers have, or it could hold the slot that they need.
func (s *Tracker) ready(task int, census func(graph.VertexID, graph.Span) (least, most progress)) bool {
	least, most := retired, waiting
	reads := false
	for set, w := range s.blocking(s.Vertices[task].Inputs) {
		lo, hi := census(set.Producer, w.Subtasks)
		least, most = min(least, lo), max(most, hi)
		reads = true
	}
	if s.Job.Stream.Nodes[s.JobVertex(task).Nodes[0]].InputConstraint == graph.AnyInput && reads {
		return least >= started && most >= finished
	}
	return least == retired
}

func (s *Tracker) begin(tasks []int) {
	s.advance(tasks, started)
	for _, task := range tasks {
		s.homes.note(s.Graph, task, s.workers[s.of[task].Worker].Name)
	}
}

func (s *Tracker) advance(tasks []int, to progress) {
	for _, task := range tasks {
		s.progress[task] = to
	}
}

// Finish notes that a task has written all its partitions. It returns the task's region
// if that has finished with it.
func (s *Tracker) Finish(task int) (region []int) {
	s.progress[task] = finished
	for _, p := range s.Output(task) {
		s.held[p] = true
	}
	region = s.regions[s.Vertices[task].Region]
	if slices.ContainsFunc(region, func(t int) bool { return s.progress[t] < finished }) {
		return nil
	}
	return region
}

// Retire frees the slots of a region that has ended, and returns the partitions that
// nothing needs any more.
func (s *Tracker) Retire(region []int) (spent []Partition) {
	s.advance(region, retired)
	if s.Lazy() {
		s.release(region)
	}
	census := s.census()
	for p := range s.held {
		if least, _ := census(s.Job.DataSets[p.DataSet].Consumer, s.Job.Consumers(p.DataSet, s.Vertices[p.Task].Subtask)); least == retired {
			delete(s.held, p)
			spent = append(spent, p)
		}
	}
	return spent
}

// Rerun returns, in order, the tasks that must run again if these must. A second run
// may deal its records out otherwise than the first, so all that has started to read a
// task goes with it. So do the producers of what they need and is gone.
func (s *Tracker) Rerun(failed ...int) (tasks []int) {
	lost := make([]bool, len(s.Vertices))
	add := func(task int) {
		if !lost[task] {
			for _, t := range s.regions[s.Vertices[task].Region] {
				lost[t] = true
				tasks = append(tasks, t)
			}
		}
	}
	for _, task := range failed {
		add(task)
	}
	for i := 0; i < len(tasks); i++ {
		task := tasks[i]
		for _, reader := range s.outputs(task) {
			if s.progress[reader] != waiting {
				add(reader)
			}
		}
		for p := range s.inputs(task) {
			if s.progress[p.Task] >= finished && !s.held[p] {
				add(p.Task)
			}
		}
		if v := s.Vertices[task].JobVertex; s.Job.Indivisible(v) {
			for subtask := range s.Job.Vertices[v].Parallelism {
				add(s.Task(v, subtask))
			}
		}
	}
	slices.Sort(tasks)
	return tasks
}

// Lose takes back what tasks have done. From now on their input is needed again.
func (s *Tracker) Lose(tasks []int) {
	for _, task := range tasks {
		s.progress[task] = min(s.progress[task], started)
	}
	maps.DeleteFunc(s.held, func(p Partition, _ bool) bool { return s.progress[p.Task] < finished })
}

// Reset makes lost tasks wait again, once they have ended.
func (s *Tracker) Reset(tasks []int) {
	s.advance(tasks, waiting)
	if s.Lazy() {
		s.release(tasks)
	}
}

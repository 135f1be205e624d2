package scheduler

import (
	"iter"
	"maps"
	"slices"

	"github.com/weir/weir/execution"
	"github.com/weir/weir/graph"
)

// stages decides when tasks start, and where. It tracks the blocking partitions, and
// knows what has to run again when a task or a partition is lost. It is a state
// machine without I/O.
type stages struct {
	*slotPool
	regions  [][]int    // their tasks
	progress []progress // by task
	// held are the partitions of finished tasks that have been neither released nor lost.
	held map[partition]bool
}

type progress uint8

const (
	waiting progress = iota
	started
	finished
	retired // all its region has finished, and has ended
)

// A partition is what a task writes to a blocking data set.
type partition struct{ dataSet, task int }

func newStages(g *topology, workers []graph.Worker) *stages {
	s := &stages{newSlotPool(g, workers), make([][]int, g.Regions), make([]progress, len(g.Vertices)), map[partition]bool{}}
	for i, v := range g.Vertices {
		s.regions[v.Region] = append(s.regions[v.Region], i)
	}
	return s
}

func (s *stages) over() bool { return slices.Min(s.progress) == retired }

// stalled reports whether no task will free a slot.
func (s *stages) stalled() bool {
	return !s.lazy() || !slices.ContainsFunc(s.progress, func(p progress) bool { return p == started || p == finished })
}

// holds reports whether a task has written a partition that is still needed.
func (s *stages) holds(task int) bool {
	return slices.ContainsFunc(s.Vertices[task].Outputs, func(w execution.Wiring) bool { return s.held[partition{w.DataSet, task}] })
}

// census returns what gives the least and the most progress in a run of a vertex's
// subtasks. It looks at a whole vertex only once, since so many tasks ask for that.
func (s *stages) census() func(graph.VertexID, graph.Span) (least, most progress) {
	whole := map[graph.VertexID][2]progress{}
	return func(vertex graph.VertexID, span graph.Span) (_, _ progress) {
		run := s.progress[s.first[vertex]+span.Start : s.first[vertex]+span.End]
		if len(run) < s.Job.Vertices[vertex].Parallelism {
			return slices.Min(run), slices.Max(run)
		}
		if _, ok := whole[vertex]; !ok {
			whole[vertex] = [2]progress{slices.Min(run), slices.Max(run)}
		}
		return whole[vertex][0], whole[vertex][1]
	}
}

// blocking yields those of a task's inputs or outputs that are.
func (s *stages) blocking(wirings []execution.Wiring) iter.Seq2[graph.DataSet, execution.Wiring] {
	return func(yield func(graph.DataSet, execution.Wiring) bool) {
		for _, w := range wirings {
			if set := s.Job.DataSets[w.DataSet]; set.Shuffle == graph.Blocking && !yield(set, w) {
				return
			}
		}
	}
}

// inputs yields the partitions that a task reads.
func (s *stages) inputs(task int) iter.Seq[partition] {
	return func(yield func(partition) bool) {
		for set, w := range s.blocking(s.Vertices[task].Inputs) {
			for subtask := w.Subtasks.Start; subtask < w.Subtasks.End; subtask++ {
				if !yield(partition{w.DataSet, s.first[set.Producer] + subtask}) {
					return
				}
			}
		}
	}
}

// outputs yields the partitions that a task writes, once with each task that reads them.
func (s *stages) outputs(task int) iter.Seq2[partition, int] {
	return func(yield func(partition, int) bool) {
		for set, w := range s.blocking(s.Vertices[task].Outputs) {
			for subtask := w.Subtasks.Start; subtask < w.Subtasks.End; subtask++ {
				if !yield(partition{w.DataSet, task}, s.first[set.Consumer]+subtask) {
					return
				}
			}
		}
	}
}

// start returns the tasks that can start now, in order, and gives them slots. The error
// is that of others which lack only slots.
func (s *stages) start() (tasks []int, err error) {
	if !s.lazy() {
		for task, p := range s.progress {
			if p == waiting {
				tasks = append(tasks, task)
			}
		}
		// They keep their slots, unless the worker is lost.
		if err := s.place(slices.DeleteFunc(slices.Clone(tasks), func(task int) bool { return s.of[task] != nil })); err != nil {
			return nil, err
		}
		s.advance(tasks, started)
		return tasks, nil
	}
	census := s.census()
	full := map[graph.VertexID]bool{} // by their first vertex: regions of one shape fare alike
	for _, region := range s.regions {
		shape := s.Vertices[region[0]].JobVertex
		if s.progress[region[0]] != waiting || full[shape] || slices.ContainsFunc(region, func(task int) bool { return !s.ready(task, census) }) {
			continue
		}
		if lacks := s.place(region); lacks != nil {
			full[shape], err = true, lacks
		} else {
			tasks = append(tasks, region...)
		}
	}
	slices.Sort(tasks)
	s.advance(tasks, started)
	return tasks, err
}

// ready reports whether a task's input constraint is met. No task starts before its
// producers have, or it could hold the slot that they need.
func (s *stages) ready(task int, census func(graph.VertexID, graph.Span) (least, most progress)) bool {
	least, most, reads := retired, waiting, false
	for set, w := range s.blocking(s.Vertices[task].Inputs) {
		lo, hi := census(set.Producer, w.Subtasks)
		least, most, reads = min(least, lo), max(most, hi), true
	}
	if s.Job.Stream.Nodes[s.jobVertex(task).Nodes[0]].InputConstraint == graph.AnyInput && reads {
		return least >= started && most >= finished
	}
	return least == retired
}

func (s *stages) advance(tasks []int, to progress) {
	for _, task := range tasks {
		s.progress[task] = to
	}
}

// finish notes that a task has written all its partitions. It returns the task's region
// if that has finished with it.
func (s *stages) finish(task int) (region []int) {
	s.progress[task] = finished
	for _, w := range s.blocking(s.Vertices[task].Outputs) {
		s.held[partition{w.DataSet, task}] = true
	}
	region = s.regions[s.Vertices[task].Region]
	if slices.ContainsFunc(region, func(t int) bool { return s.progress[t] < finished }) {
		return nil
	}
	return region
}

// retire frees the slots of a region that has ended, and returns the partitions that
// nothing needs any more.
func (s *stages) retire(region []int) (spent []partition) {
	s.advance(region, retired)
	if s.lazy() {
		s.release(region)
	}
	census := s.census()
	for p := range s.held {
		if least, _ := census(s.Job.DataSets[p.dataSet].Consumer, s.Job.Consumers(p.dataSet, s.Vertices[p.task].Subtask)); least == retired {
			delete(s.held, p)
			spent = append(spent, p)
		}
	}
	return spent
}

// rerun returns, in order, the tasks that must run again if these must. A second run
// may deal its records out otherwise than the first, so all that has started to read a
// task goes with it. So do the producers of what they need and is gone.
func (s *stages) rerun(failed ...int) (tasks []int) {
	lost := make([]bool, len(s.Vertices))
	add := func(task int) {
		if !lost[task] {
			for _, t := range s.regions[s.Vertices[task].Region] {
				lost[t], tasks = true, append(tasks, t)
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
			if s.progress[p.task] >= finished && !s.held[p] {
				add(p.task)
			}
		}
		if v := s.Vertices[task].JobVertex; s.Job.Indivisible(v) {
			for subtask := range s.Job.Vertices[v].Parallelism {
				add(s.first[v] + subtask)
			}
		}
	}
	slices.Sort(tasks)
	return tasks
}

// lose takes back what tasks have done. From now on their input is needed again.
func (s *stages) lose(tasks []int) {
	for _, task := range tasks {
		s.progress[task] = min(s.progress[task], started)
	}
	maps.DeleteFunc(s.held, func(p partition, _ bool) bool { return s.progress[p.task] < finished })
}

// reset makes lost tasks wait again, once they have ended.
func (s *stages) reset(tasks []int) {
	s.advance(tasks, waiting)
	if s.lazy() {
		s.release(tasks)
	}
}

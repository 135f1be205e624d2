package scheduler

import (
	"slices"

	"github.com/weir/weir/internal/message"
	"github.com/weir/weir/internal/operator"
	"github.com/weir/weir/internal/snapshot"
)

// An assigner deals out the splits of one source and keeps its time. It is a
// state machine without I/O.
//
// It lists every split in every checkpoint, at the position that a task has
// reported or else at the one it was dealt out with. So a split that is on its
// way to a task when the barrier passes is neither lost nor there twice.
type assigner struct {
	splits []*knownSplit
	byID   map[string]*knownSplit
	open   []*knownSplit // not done
	queue  []*knownSplit // not dealt out

	listed  bool // there will be no more splits
	mayIdle bool
	reached int64 // the highest watermark of any split

	tasks   []sourceTask
	needed  int // the tasks that may get a split; fixed by the first deal
	changed bool
}

type knownSplit struct {
	snapshot.Split // as of the last complete checkpoint
	live           message.SplitProgress
	owner          int // the subtask that it was dealt to, or -1
}

type sourceTask struct {
	hungry   bool
	load     int // its endless splits
	finished bool
	lost     bool
	told     message.Splits
}

func newAssigner(restored []snapshot.Split, subtasks int, mayIdle bool) *assigner {
	a := &assigner{byID: map[string]*knownSplit{}, mayIdle: mayIdle, reached: operator.NoTime, tasks: make([]sourceTask, subtasks)}
	for i := range a.tasks {
		a.replace(i)
	}
	a.add(restored, false)
	return a
}

// lose notes that a task has failed. Its splits stay as they are until it is replaced,
// since a checkpoint that it took part in may yet complete.
func (a *assigner) lose(subtask int) { a.tasks[subtask].lost = true }

// replace starts a task afresh. It takes back its splits, at their positions in the
// last complete checkpoint, also those that it has finished since.
func (a *assigner) replace(subtask int) {
	a.changed = true
	a.tasks[subtask] = sourceTask{hungry: true, told: message.Splits{Unassigned: operator.NoTime, Watermark: operator.NoTime}}
	a.open, a.queue = nil, nil
	for _, k := range a.splits {
		if k.owner == subtask {
			k.reset()
		}
		a.file(k)
	}
}

func (k *knownSplit) reset() {
	k.owner, k.live = -1, message.SplitProgress{Watermark: k.Watermark, Done: k.Done}
}

// file enters a split into the lists that it belongs in.
func (a *assigner) file(k *knownSplit) {
	if k.live.Done {
		return
	}
	if a.open = append(a.open, k); k.owner < 0 {
		a.queue = append(a.queue, k)
	}
}

// add takes a listing.
func (a *assigner) add(splits []snapshot.Split, last bool) {
	a.listed, a.changed = last, true
	for _, split := range splits {
		if known := a.byID[split.ID]; known != nil {
			known.Endless = split.Endless
			continue
		}
		k := &knownSplit{Split: split}
		k.reset()
		a.splits, a.byID[split.ID], a.reached = append(a.splits, k), k, max(a.reached, split.Watermark)
		a.file(k)
	}
}

// progress takes a task's report. It returns true if the source has run out of
// splits but expects more.
func (a *assigner) progress(subtask int, p message.Progress) (dry bool) {
	a.changed = true
	a.tasks[subtask].hungry = a.tasks[subtask].hungry || p.Hungry
	for _, report := range p.Splits {
		k := a.byID[report.ID]
		k.live, a.reached = report, max(a.reached, report.Watermark)
		if report.Done {
			a.open = slices.DeleteFunc(a.open, func(o *knownSplit) bool { return o == k })
			dry = len(a.open) == 0 && !a.listed
		}
	}
	return dry
}

func (a *assigner) finish(subtask int) { a.tasks[subtask].finished, a.changed = true, true }

// deal sends each task what it has not been told yet.
func (a *assigner) deal(send func(subtask int, news message.Splits)) {
	if !a.changed {
		return
	}
	a.changed = false
	news := make([]message.Splits, len(a.tasks))
	if a.needed == 0 {
		a.needed = len(a.tasks)
		if a.listed {
			a.needed = max(1, min(a.needed, len(a.queue)))
		}
	}
	// Tasks that will never get a split hold time back until they finish. They go
	// first, so that their timing has no say in which records are late.
	if !slices.ContainsFunc(a.tasks[a.needed:], func(t sourceTask) bool { return !t.finished && !t.lost }) {
		a.assign(news[:a.needed])
	}

	unassigned := int64(operator.EndOfTime)
	for _, k := range a.queue {
		unassigned = min(unassigned, k.Watermark)
	}
	watermark, idle := a.time()
	for i := range news {
		n, t := &news[i], &a.tasks[i]
		n.Unassigned, n.Watermark, n.Idle = unassigned, watermark, idle
		n.NoMore = t.told.NoMore || i >= a.needed || a.listed && len(a.queue) == 0
		same := n.Unassigned == t.told.Unassigned && n.Watermark == t.told.Watermark && n.Idle == t.told.Idle && n.NoMore == t.told.NoMore
		if !t.finished && !t.lost && (!same || len(n.Assigned) > 0) {
			t.told = *n
			send(i, *n)
		}
	}
}

// assign deals endless splits out evenly, and one other to each hungry task.
func (a *assigner) assign(news []message.Splits) {
	a.queue = slices.DeleteFunc(a.queue, func(k *knownSplit) bool {
		best := -1
		for i := range news {
			if t := a.tasks[i]; !t.lost && !t.told.NoMore && (k.Endless || t.hungry) && (best < 0 || t.load < a.tasks[best].load) {
				best = i
			}
		}
		if best < 0 {
			return false
		}
		k.owner, news[best].Assigned = best, append(news[best].Assigned, k.Split)
		if k.Endless {
			a.tasks[best].load++
		} else {
			a.tasks[best].hungry, news[best].Answered = false, true
		}
		return true
	})
}

// time returns the watermark of the whole source, and whether it is idle.
func (a *assigner) time() (watermark int64, idle bool) {
	watermark, active := a.reached, false
	for _, k := range a.open {
		if !k.live.Idle {
			watermark, active = min(watermark, k.live.Watermark), true
		}
	}
	return watermark, !active && a.mayIdle
}

// snapshot returns all splits, given those that the tasks have reported.
func (a *assigner) snapshot(reported []snapshot.Split) (splits []snapshot.Split, exhausted bool) {
	newer := make(map[string]snapshot.Split, len(reported))
	for _, split := range reported {
		newer[split.ID] = split
	}
	exhausted = a.listed
	for _, k := range a.splits {
		split, ok := newer[k.ID]
		if !ok {
			split = k.Split
		}
		split.Endless = k.Endless
		splits, exhausted = append(splits, split), exhausted && split.Done
	}
	return splits, exhausted
}

// completed takes the splits of a checkpoint that is now complete.
func (a *assigner) completed(splits []snapshot.Split) {
	for _, split := range splits {
		k := a.byID[split.ID]
		split.Endless = k.Endless // a listing may have changed it since
		k.Split = split
	}
}

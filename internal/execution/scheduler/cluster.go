package scheduler

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/weir/weir/checkpoint"
	"github.com/weir/weir/execution"
	"github.com/weir/weir/graph"
	"github.com/weir/weir/internal/execution/launch"
	"github.com/weir/weir/restart"
)

// In a cluster the parallelism follows the workers. Each era takes the widest graph that
// fits them, and ends with a checkpoint when another would fit better.

// A crew is what an era knows of a cluster.
type crew struct {
	roster  *launch.Roster
	members []launch.Member // as in the slot pool
	lost    map[launch.Member]bool
	// weighed says that the graph has been compared with what the roster allows.
	weighed bool
	// movesAfter, if set, ends the era once a later checkpoint is committed.
	movesAfter *checkpoint.ID
}

var errNoWorkers = fmt.Errorf("%w: there are none", execution.ErrNoSlots)

func staying(r *launch.Roster) []launch.Member {
	return slices.DeleteFunc(slices.Clone(r.Members), launch.Member.Leaving)
}

func offersOf(members []launch.Member) (offers []graph.Worker) {
	for _, m := range members {
		offers = append(offers, m.Offer())
	}
	return offers
}

func slotsOf(offers []graph.Worker) (slots int) {
	for _, w := range offers {
		slots += w.Slots
	}
	return slots
}

func placeable(job *graph.JobGraph, offers []graph.Worker) error {
	if len(offers) == 0 {
		return errNoWorkers
	}
	_, err := Place(job, offers, 0)
	return err
}

// widest returns the graph with the highest parallelism that fits.
func (s *Scheduler) widest(offers []graph.Worker) (*graph.JobGraph, error) {
	slots, lack := slotsOf(offers), error(nil)
	most := min(cmp.Or(s.Ceiling, slots), slots)
	if s.graph.lazy() {
		most = cmp.Or(s.Ceiling, slots) // its subtasks can take turns
	}
	for parallelism := most; parallelism > 0; parallelism-- {
		job, err := s.Plan(parallelism)
		// Counting is much quicker than placing, which is left to explain the last try.
		if err != nil || job.Staged != s.staged || !s.graph.lazy() && parallelism > 1 && slotsFor(job, allVertices) > slots {
			continue
		}
		lack = placeable(job, offers)
		if lack == nil {
			return job, nil
		}
	}
	return s.Graph, cmp.Or(lack, placeable(s.Graph, offers))
}

// awaitWorkers chooses the era's workers and its graph, for as long as that takes.
func (e *era) awaitWorkers(ctx context.Context) error {
	defer func(failure error) { e.status.Err = failure }(e.status.Err)
	alarm := e.Clock.Timer(time.Hour)
	defer alarm.Stop()
	fence := e.Clock.Ticker(storagePoll)
	defer fence.Stop()
	for {
		roster := e.Cluster.Roster()
		members, unsettled := staying(roster), e.Clock.Until(roster.Settled)
		offers := offersOf(members)
		if unsettled <= 0 || e.Ceiling > 0 && slotsOf(offers) >= e.Ceiling {
			job, err := e.widest(offers)
			// More workers are of no use to a job that is as wide as it may be.
			if err == nil && (unsettled <= 0 || job.Stream.Parallelism == e.Ceiling) {
				e.Logger.Info("starting the tasks", "workers", len(members), "slots", slotsOf(offers), "parallelism", job.Stream.Parallelism)
				e.Graph, e.graph, e.Workers, e.workers = job, newTopology(job), offers, nil
				e.hasRun = true // the network may fail at any time, so that is waited out from here on
				e.crew = crew{members: members, lost: map[launch.Member]bool{}}
				for _, m := range members {
					e.workers = append(e.workers, m)
				}
				return nil
			} else if err != nil && (e.status.Err == nil || e.status.Err.Error() != err.Error()) {
				e.Logger.Warn("waiting for workers", "error", err)
				e.status.Err = err
				e.publish()
			}
		}
		if unsettled > 0 {
			alarm.Reset(unsettled)
		}
		select {
		case <-e.signal.Woken():
		case <-alarm.C:
		case <-fence.C:
			// No checkpoint would find out, and two leaders could split the workers for good.
			if err := e.guard(ctx, callOf(launch.StorageName), func() error { return e.store.CheckFence(ctx) }); permanent(err) {
				return err
			}
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// watchWorkers takes in those that have come, and restarts the work of those that are
// lost. It returns when they will have settled, or zero.
func (e *era) watchWorkers(now time.Time) time.Time {
	if e.Cluster == nil {
		return time.Time{}
	}
	if c, roster := &e.crew, e.Cluster.Roster(); roster != c.roster {
		c.roster = roster
		c.weighed = false
		e.restage = true
		known := map[launch.Member]bool{}
		for w, m := range c.members {
			err := m.Lost()
			known[m], e.stages.closed[w] = true, err != nil || m.Leaving()
			if err != nil && !c.lost[m] && e.outcome == "" {
				c.lost[m] = true
				e.workerLost(w, restart.Outage(fmt.Errorf("worker %s is lost: %w", m.Offer().Name, err)))
			}
		}
		for _, m := range staying(roster) {
			if !known[m] {
				c.members = append(c.members, m)
				e.workers = append(e.workers, m)
				e.stages.join(m.Offer())
			}
		}
	}
	if !e.unsettled(now) {
		return time.Time{}
	}
	return e.crew.roster.Settled
}

// unsettled reports whether it is worth waiting for more workers to come or go.
func (e *era) unsettled(now time.Time) bool {
	return e.Cluster != nil && now.Before(e.crew.roster.Settled) && e.stopping.Err() == nil
}

func (e *era) workerLost(worker int, err error) {
	e.stages.release(e.stages.tasksIn(worker))
	roots := e.tasksWhere(func(i int) bool {
		t := &e.tasks[i]
		return t.live() && t.slot.worker == worker && (!t.retired || e.stages.holds(i))
	})
	if len(roots) > 0 {
		e.lose(e.stages.rerun(roots...), err)
		e.publishTasks()
	}
}

// makeWay ends an era that its workers have outgrown. A last checkpoint would repeat no
// record, but is aligned, and more workers come just when there is back-pressure.
func (e *era) makeWay(now time.Time) {
	c := &e.crew
	if e.outgrown(now) && c.movesAfter == nil {
		if !e.Checkpoints.Alignment.StoresRecords() {
			e.coordinator.RequestLast()
			return
		}
		c.movesAfter = new(cmp.Or(e.pending.id, e.latest)) // this era may have taken none
	}
	switch {
	case c.movesAfter == nil || e.coordinator.Ending():
	case e.latest.Compare(*c.movesAfter) <= 0:
		e.coordinator.Request()
	case e.coordinator.Idle() && e.failover == nil:
		e.outcome = execution.Starting
	}
}

// outgrown reports whether a running job should make way for an era with other workers.
func (e *era) outgrown(now time.Time) bool {
	c := &e.crew
	if e.Cluster == nil || c.weighed || e.failover != nil {
		return false
	}
	if slices.ContainsFunc(e.stages.taken, func(s *slot) bool { return e.stages.closed[s.worker] }) {
		c.weighed = true
		e.Logger.Info("taking a checkpoint for a worker that is leaving")
		return true
	}
	c.weighed = !e.unsettled(now)
	if !c.weighed {
		return false
	}
	job, err := e.widest(offersOf(staying(c.roster)))
	if err != nil || slices.EqualFunc(job.Stream.Nodes, e.Graph.Stream.Nodes, func(a, b graph.Node) bool { return a.Parallelism == b.Parallelism }) {
		return false
	}
	e.Logger.Info("rescaling to the workers present", "from", e.Graph.Stream.Parallelism, "to", job.Stream.Parallelism)
	return true
}

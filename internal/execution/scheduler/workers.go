package scheduler

import (
	"fmt"
	"path/filepath"
	"slices"

	"github.com/weir/weir/graph"
	"github.com/weir/weir/internal/base/watchdog"
	"github.com/weir/weir/internal/task/shuffle"
	"github.com/weir/weir/internal/task/worker"
)

// hire makes the workers of one process, or lets those of a cluster join.
func (s *Scheduler) hire() {
	if s.Cluster != nil {
		s.homes = homes{}
		s.Cluster.Open(s.receive, s.signal.Wake)
		return
	}
	s.Shuffle = shuffle.Local(filepath.Join(s.ScratchDir, "partitions"))
	for number := range max(1, len(s.Workers)) {
		s.workers = append(s.workers, worker.New(s.Config, number, s.receive))
	}
}

// awaitSlots returns nil if the job fits its workers. Those of one process never change,
// so otherwise it only lets the timeout pass.
func (s *Scheduler) awaitSlots() error {
	if s.Cluster != nil || len(s.Workers) == 0 {
		return nil
	}
	err := s.checkRoom(s.Graph)
	if err == nil {
		return nil
	}
	s.Logger.Warn("waiting for slots", "error", err, "timeout", s.SlotTimeout)
	s.status.Err = err
	s.publish()
	if !s.sleep(s.stopping, s.SlotTimeout) {
		return errStopped
	}
	return fmt.Errorf("after %v, %w", s.SlotTimeout, err)
}

// checkRoom returns why a graph does not fit the workers, or nil. It may be called from
// any goroutine.
func (s *Scheduler) checkRoom(job *graph.JobGraph) error {
	if s.Cluster != nil {
		return placeable(job, offersOf(staying(s.Cluster.Roster())))
	}
	_, err := Place(job, s.Workers, 0)
	return err
}

// stuck returns the calls that do not return, in all processes, oldest first.
func (s *Scheduler) stuck() []watchdog.Stuck {
	all := s.Watchdog.Stuck()
	if s.Cluster != nil {
		all = append(all, s.Cluster.Stuck()...)
		slices.SortStableFunc(all, func(a, b watchdog.Stuck) int { return a.Since.Compare(b.Since) })
	}
	return all
}

package membership

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/weir/weir/execution"
	"github.com/weir/weir/graph"
	"github.com/weir/weir/internal/execution/launch"
	"github.com/weir/weir/internal/execution/slots"
)

// fencePoll is how often a leader that waits for workers looks for a successor.
const fencePoll = time.Second

var errNoWorkers = fmt.Errorf("%w: there are none", execution.ErrNoSlots)

// staying returns the members that are not about to leave.
func staying(r *launch.Roster) []launch.Member {
	return slices.DeleteFunc(slices.Clone(r.Members), launch.Member.Leaving)
}

func offersOf(members []launch.Member) (offers []graph.Worker) {
	for _, m := range members {
		offers = append(offers, m.Offer())
	}
	return offers
}

// CheckRoom returns why a graph does not fit the workers that a cluster has now, or nil.
func CheckRoom(job *graph.JobGraph, cluster launch.Cluster) error {
	return checkRoom(job, offersOf(staying(cluster.Roster())))
}

func checkRoom(job *graph.JobGraph, offers []graph.Worker) error {
	if len(offers) == 0 {
		return errNoWorkers
	}
	_, err := slots.Place(job, offers, 0)
	return err
}

// widest returns the graph with the highest parallelism that fits.
func (m *Members) widest(offers []graph.Worker) (*graph.JobGraph, error) {
	total := slots.Total(offers)
	most := cmp.Or(m.cfg.Ceiling, total)
	// Under a lazy schedule subtasks take turns, so there may be more of them than slots.
	lazy := m.job.Stream.Schedule == graph.LazyFromSources
	if !lazy {
		most = min(most, total)
	}
	var lack error
	for parallelism := most; parallelism > 0; parallelism-- {
		job, err := m.cfg.Plan(parallelism)
		// Counting is much quicker than placing, which is left to explain the last try.
		if err != nil || job.Staged != m.job.Staged || !lazy && parallelism > 1 && slots.Needed(job) > total {
			continue
		}
		lack = checkRoom(job, offers)
		if lack == nil {
			return job, nil
		}
	}
	return m.job, cmp.Or(lack, checkRoom(m.job, offers))
}

// A Wait is what goes on while a run waits for its workers.
type Wait struct {
	// Changed is sent to when the roster may have changed.
	Changed <-chan struct{}
	// Report is told why the job does not fit, each time that it is tried.
	Report func(error)
	// CheckFence returns an error if another leader has taken over. No checkpoint would find that
	// out meanwhile, and two leaders could split the workers between them for good.
	CheckFence func(context.Context) error
}

// Await chooses the workers of a run and its graph, for as long as that takes. job is the graph at
// any parallelism.
func Await(ctx context.Context, cfg Config, job *graph.JobGraph, wait Wait) (*Members, error) {
	m := &Members{cfg: cfg, job: job, lost: map[launch.Member]bool{}}
	fence := cfg.Clock.Ticker(fencePoll)
	defer fence.Stop()
	for {
		roster := cfg.Cluster.Roster()
		members := staying(roster)
		offers := offersOf(members)
		unsettled := cfg.Clock.Until(roster.Settled)
		if unsettled <= 0 || cfg.Ceiling > 0 && slots.Total(offers) >= cfg.Ceiling {
			widest, err := m.widest(offers)
			switch {
			case err != nil:
				wait.Report(err)
			// More workers are of no use to a job that is as wide as it may be.
			case unsettled <= 0 || widest.Stream.Parallelism == cfg.Ceiling:
				cfg.Logger.Info("starting the tasks", "workers", len(members), "slots", slots.Total(offers), "parallelism", widest.Stream.Parallelism)
				m.job = widest
				m.members = members
				return m, nil
			}
		}
		var settled <-chan time.Time
		if unsettled > 0 {
			settled = cfg.Clock.After(unsettled)
		}
		select {
		case <-wait.Changed:
		case <-settled:
		case <-fence.C:
			if err := wait.CheckFence(ctx); err != nil {
				return nil, err
			}
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
}

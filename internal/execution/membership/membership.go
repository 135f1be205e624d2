// Package membership makes a job's parallelism follow the workers of its cluster. Each run takes
// the widest graph that fits them, and ends with a checkpoint when another would fit better.
package membership

import (
	"fmt"
	"log/slog"
	"slices"
	"time"

	"github.com/benbjohnson/clock"

	"github.com/weir/weir/graph"
	"github.com/weir/weir/internal/execution/launch"
	"github.com/weir/weir/restart"
)

// Config is what the members of one run go by.
type Config struct {
	Cluster launch.Cluster
	// Plan returns the job's graph at a parallelism.
	Plan func(parallelism int) (*graph.JobGraph, error)
	// Ceiling is the highest parallelism that the user allows, or zero.
	Ceiling int
	Clock   clock.Clock
	Logger  *slog.Logger
}

// Members are the workers that one run knows of. Each keeps its index, also once it is lost.
type Members struct {
	cfg     Config
	job     *graph.JobGraph
	members []launch.Member
	lost    map[launch.Member]bool
	// roster is the last one that Poll has seen.
	roster *launch.Roster
	// weighed says that the graph has been compared with what that roster allows.
	weighed bool
}

// Graph returns the graph that the run has been sized to.
func (m *Members) Graph() *graph.JobGraph { return m.job }

// All returns the members by their indexes. The caller must not change them.
func (m *Members) All() []launch.Member { return m.members }

// A Change is what has become of the workers since the last poll.
type Change struct {
	// Joined get the next indexes, in this order.
	Joined []launch.Member
	// Closed are the indexes of all those that are leaving or lost, and so get no more tasks.
	Closed []int
	Lost   []Loss
}

// A Loss is that of one worker.
type Loss struct {
	Worker int
	Err    error
}

// Poll returns what has changed, which may be nothing.
func (m *Members) Poll() (change Change) {
	roster := m.cfg.Cluster.Roster()
	if roster == m.roster {
		return Change{}
	}
	m.roster = roster
	m.weighed = false
	known := map[launch.Member]bool{}
	for i, member := range m.members {
		known[member] = true
		err := member.Lost()
		if err != nil || member.Leaving() {
			change.Closed = append(change.Closed, i)
		}
		if err != nil && !m.lost[member] {
			m.lost[member] = true
			change.Lost = append(change.Lost, Loss{i, restart.Outage(fmt.Errorf("worker %s is lost: %w", member.Offer().Name, err))})
		}
	}
	change.Joined = slices.DeleteFunc(staying(roster), func(member launch.Member) bool { return known[member] })
	m.members = append(m.members, change.Joined...)
	return change
}

// SettlesAt returns the time until which it is worth waiting for more workers to come or go, as of
// the last poll. It is zero if that has passed.
func (m *Members) SettlesAt(now time.Time) time.Time {
	if now.Before(m.roster.Settled) {
		return m.roster.Settled
	}
	return time.Time{}
}

// Outgrown reports whether the run should make way for one with other workers, at most once for each
// roster. onLeaving says that it has tasks in a worker that is leaving, and settled that no more
// changes are to be waited for.
func (m *Members) Outgrown(onLeaving, settled bool) bool {
	if m.weighed || !onLeaving && !settled {
		return false
	}
	m.weighed = true
	if onLeaving {
		m.cfg.Logger.Info("taking a checkpoint for a worker that is leaving")
		return true
	}
	widest, err := m.widest(offersOf(staying(m.roster)))
	sameWidth := func(a, b graph.Node) bool { return a.Parallelism == b.Parallelism }
	if err != nil || slices.EqualFunc(widest.Stream.Nodes, m.job.Stream.Nodes, sameWidth) {
		return false
	}
	m.cfg.Logger.Info("rescaling to the workers present", "from", m.job.Stream.Parallelism, "to", widest.Stream.Parallelism)
	return true
}

package scheduler

import (
	"context"
	"fmt"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/weir/weir/graph"
	"github.com/weir/weir/internal/checkpoint/snapshot"
	"github.com/weir/weir/internal/task/message"
	"github.com/weir/weir/internal/task/operator"
	"github.com/weir/weir/restart"
)

// A source is the scheduler's side of one source operator.
type source struct {
	*assigner
	operator.Lister
	name   string
	node   graph.NodeID
	vertex graph.VertexID
	// listAt is the time of the next listing; zero if one is under way, or none is due.
	listAt time.Time
	// dealAt is when news that no task has requested may go out again.
	dealAt time.Time
}

// openSources lists each source for the first time in this era.
func (e *era) openSources(ctx context.Context) error {
	for id, v := range e.Graph.Vertices {
		node := e.Program.Nodes[v.Nodes[0]]
		if node.Lister == nil {
			continue
		}
		name := node.Signature.Name
		stored := e.first.Operator(node.Signature.Name)
		src := &source{newAssigner(stored.Splits, v.Parallelism, node.Lister.MayIdle()), node.Lister, name, v.Nodes[0], graph.VertexID(id), time.Time{}, time.Time{}}
		listing, err := e.list(ctx, src, stored.Splits)
		if err != nil {
			return err
		}
		// Time has ended downstream, so every further record would be late.
		if stored.Exhausted || e.first.Terminal {
			if err := e.checkEnded(ctx, src, listing.Splits); err != nil {
				return err
			}
			listing.Again = 0
		}
		if listing.Again > 0 && e.staged {
			return restart.Permanent(fmt.Errorf("%s: a staged job needs all its input at the start, but this source will list more", name))
		}
		e.listed(src, listing)
		e.sources = append(e.sources, src)
	}
	return nil
}

// checkEnded refuses input after the end of time: a new split, or more in one that
// a drain has cut short.
func (s *Scheduler) checkEnded(ctx context.Context, src *source, listed []snapshot.Split) error {
	refuse := func(id string) error {
		return restart.Permanent(fmt.Errorf("%s: new input (%s), but the job has finished or was drained, and has closed all windows; "+
			"start over with a new checkpoint folder and output", src.name, id))
	}
	for _, split := range listed {
		if src.byID[split.ID] == nil && !split.Done {
			return refuse(split.ID)
		}
	}
	checks, ctx := errgroup.WithContext(ctx)
	checks.SetLimit(64) // each may wait for a server
	for _, k := range src.splits {
		if k.Done {
			continue
		}
		checks.Go(func() error {
			var more bool
			err := s.call(ctx, src.name, func() (err error) { more, err = src.HasRecords(ctx, k.Split); return err })
			if err == nil && more {
				err = refuse(k.ID)
			}
			return err
		})
	}
	return checks.Wait()
}

func (s *Scheduler) list(ctx context.Context, src *source, known []snapshot.Split) (operator.Listing, error) {
	ctx, cancel := s.Clock.WithTimeout(ctx, s.Checkpoints.Timeout)
	defer cancel()
	// This is no named result, which a call that is left behind would race with.
	var listing operator.Listing
	err := s.call(ctx, src.name, func() (err error) {
		listing, err = src.List(ctx, known)
		return err
	})
	if err != nil {
		return operator.Listing{}, err
	}
	for _, warning := range listing.Warnings {
		s.Logger.Warn(warning, "source", src.name)
	}
	return listing, nil
}

func (e *era) listed(src *source, listing operator.Listing) {
	src.forget(listing.Forget)
	src.add(listing.Splits, listing.Again == 0)
	if listing.Again > 0 {
		src.listAt = e.Clock.Now().Add(listing.Again)
	}
}

// deal tells the tasks of each source what is new, and returns when to call it again, or zero.
func (e *era) deal(now time.Time) (next time.Time) {
	dealt := false
	for _, src := range e.sources {
		next = earliest(next, src.listAt)
		switch {
		case !src.changed:
		case now.Before(src.dealAt):
			next = earliest(next, src.dealAt)
		default:
			src.deal(func(subtask int, news message.Splits) {
				e.send(message.TaskID{Vertex: src.vertex, Subtask: subtask}, news)
			})
			// One report may be news for all tasks, so those of a wide source are gathered.
			src.dealAt = now.Add(message.ProgressPeriod(len(src.tasks)) - message.ProgressPeriod(1))
			dealt = true
		}
	}
	if dealt {
		e.publishSources()
	}
	return next
}

// relist starts the listings that are due.
func (e *era) relist(now time.Time) {
	for _, src := range e.sources {
		if src.listAt.IsZero() || now.Before(src.listAt) {
			continue
		}
		src.listAt = time.Time{}
		known, _ := src.snapshot(nil)
		e.background(func(ctx context.Context) func() {
			listing, err := e.list(ctx, src, known)
			return func() {
				if err != nil {
					e.fail(err)
				} else {
					e.listed(src, listing)
				}
			}
		})
	}
}

func (e *era) sourceAt(vertex graph.VertexID) *source {
	if i := slices.IndexFunc(e.sources, func(s *source) bool { return s.vertex == vertex }); i >= 0 {
		return e.sources[i]
	}
	return nil
}

// sourceTime is how far the splits of a source have come.
type sourceTime struct {
	node    graph.NodeID
	highest int64
	// lowest is the watermark of the split that holds it back, or the end of time if nothing does.
	lowest   int64
	hasSplit bool
	split    string
	owner    int
}

func (e *era) publishSources() {
	var times []sourceTime
	for _, src := range e.sources {
		if src.ByClock() {
			continue
		}
		t := sourceTime{node: src.node, highest: src.reached, lowest: operator.EndOfTime, owner: -1}
		if lowest, holder := src.active.Lowest(nil); lowest < t.lowest {
			t.lowest = lowest
			t.hasSplit = true
			t.split = holder.Split.ID
			t.owner = holder.Split.owner
		}
		if src.open == 0 && !src.listed && !src.mayIdle {
			t.lowest = src.reached
		}
		times = append(times, t)
	}
	e.observatory.update(func(v *view) { v.sources = times })
}

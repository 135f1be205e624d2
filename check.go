package weir

import (
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"unicode/utf8"

	"github.com/weir/weir/checkpoint"
	"github.com/weir/weir/graph"
	"github.com/weir/weir/internal/base/safe"
	"github.com/weir/weir/internal/checkpoint/snapshot"
	"github.com/weir/weir/internal/task/operator"
)

// checkStorable finds the record types that a blocking edge or an unaligned checkpoint could not
// store.
func checkStorable(g *graph.StreamGraph, program *operator.Program, alignment checkpoint.Alignment) (err error) {
	for id, e := range g.Edges {
		who := "a blocking edge stores"
		if e.Shuffle != graph.Blocking {
			who = "unaligned checkpoints store"
			if !alignment.StoresRecords() || !operator.SupportsUnaligned(e) {
				continue
			}
		}
		if _, cause := program.Codec(graph.EdgeID(id)); cause != nil {
			err = errors.Join(err, fmt.Errorf("operator %q: %s its input from %q: %w", g.Nodes[e.To].Name, who, g.Nodes[e.From].Name, cause))
		}
	}
	return err
}

// checkStaged finds the settings and sources that a staged job cannot have, because they need
// checkpoints while it runs.
func (j *Job) checkStaged(plan *graph.JobGraph, program *operator.Program) (err error) {
	if !plan.Staged {
		return nil
	}
	const why = "a blocking edge or a lazy schedule makes the job staged"
	if j.paced {
		err = errors.New(why + ", so its only checkpoint is its last; do not set their interval, pause or alignment")
	}
	for _, n := range program.Nodes {
		if n.Lister == nil {
			continue
		}
		if cause := safe.Call(n.Lister.CheckBounded); cause != nil {
			err = errors.Join(err, fmt.Errorf("operator %q: %s, so its input must end by itself, but %w", n.Signature.Name, why, cause))
		}
	}
	return err
}

// check finds the mistakes that show only when the job is whole.
func (j *Job) check(n *node) (errs []error) {
	if !utf8.ValidString(n.Name) {
		errs = append(errs, errors.New("its name is not valid UTF-8"))
	}
	sig := n.code.Signature
	for _, former := range sig.Formerly {
		if slices.ContainsFunc(j.nodes, func(o *node) bool {
			return o != n && (o.Name == former || slices.Contains(o.code.Signature.Formerly, former))
		}) {
			errs = append(errs, fmt.Errorf("another operator also has or had the name %q, so both would claim its state", former))
		}
	}
	for _, name := range slices.Sorted(maps.Values(sig.FormerStates)) {
		if !slices.ContainsFunc(slices.Concat(sig.States, sig.Local), func(s snapshot.State) bool { return s.Name == name }) {
			errs = append(errs, fmt.Errorf("it gives a former name to state %q, which it does not declare", name))
		}
	}
	for _, side := range n.mustRead {
		read := slices.ContainsFunc(j.nodes, func(reader *node) bool {
			return slices.ContainsFunc(reader.inputs, func(e edge) bool { return e.From == n.id && e.SideOutput == side })
		})
		if !read {
			errs = append(errs, fmt.Errorf("nothing reads its %s, so they would be lost", side))
		}
	}
	return errs
}

// warnOfDeadEnds logs the operators whose work seems to go nowhere. That is no mistake,
// since a function may be there for its effects.
func warnOfDeadEnds(g *graph.StreamGraph, logger *slog.Logger) {
	for id, n := range g.Nodes {
		read := slices.ContainsFunc(g.Edges, func(e graph.Edge) bool { return e.From == graph.NodeID(id) })
		feedsBack := slices.ContainsFunc(g.Loops, func(l graph.Loop) bool { return l.Tail == graph.NodeID(id) })
		if !read && !feedsBack && n.Kind != graph.Sink && len(n.Queryable) == 0 {
			logger.Warn("nothing reads the output of an operator; pass its stream to weir.To", "operator", n.Name)
		}
	}
}

// flatten takes joined errors apart, so that each can name its operator.
func flatten(errs []error) (flat []error) {
	for _, err := range errs {
		if joined, ok := err.(interface{ Unwrap() []error }); ok {
			flat = append(flat, flatten(joined.Unwrap())...)
		} else if err != nil {
			flat = append(flat, err)
		}
	}
	return flat
}

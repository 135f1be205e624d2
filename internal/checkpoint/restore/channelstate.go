package restore

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/weir/weir/internal/checkpoint/snapshot"
)

// alignedAdvice is the way out when channel state does not fit the job, since queued records are
// never dropped or migrated.
const alignedAdvice = "resume it with the job as it was, and stop that, which leaves no records queued"

// planEdges returns the edges of an operator's channel state under today's names, and
// refuses those whose records have nowhere to go.
func (p *plan) planEdges(op snapshot.Operator, successors map[string]snapshot.Signature, job Job) []snapshot.Edge {
	edges, name := slices.Clone(op.Edges), successors[op.Signature.Name].Name
	for i := range edges {
		e, n := &edges[i], op.Queued(i)
		e.From = successors[e.From].Name
		if n == 0 {
			continue
		}
		schema, err := job.Input(name, *e, op.ChannelState[0].Hi > 0)
		if err == nil && (e.Record == nil || schema.String() != e.Record.String()) {
			err = fmt.Errorf("they are stored as %v, not %v", e.Record, schema)
		}
		if err != nil {
			p.refuse("the checkpoint holds %d records queued from %q to %q, but %w; "+alignedAdvice, n, op.Edges[i].From, op.Signature.Name, err)
			p.changes = append(p.changes, Change{Operator: cmp.Or(name, op.Signature.Name), State: "queued records", Fate: Refused})
			continue
		}
		p.changes = append(p.changes, Change{Operator: name, State: "queued records", Fate: Kept, Details: []string{fmt.Sprintf("%d from %q", n, e.From)}})
	}
	return edges
}

// keepChannelState returns the channel state unchanged, with its files copied if they are foreign.
func (mv mover) keepChannelState(ctx context.Context, channelState []snapshot.ChannelState) ([]snapshot.ChannelState, error) {
	channelState = slices.Clone(channelState)
	for i, b := range channelState {
		if !mv.foreign || b.File == nil {
			continue
		}
		f, err := mv.to.CopyFile(ctx, mv.from, *b.File)
		if err != nil {
			return nil, err
		}
		channelState[i].File = &f
	}
	return channelState, nil
}

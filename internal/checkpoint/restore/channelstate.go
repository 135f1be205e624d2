package restore

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/weir/weir/internal/checkpoint/snapshot"
	"github.com/weir/weir/internal/codec"
	"github.com/weir/weir/restart"
)

// alignedAdvice is the way out when channel state does not fit the job, since nothing of a queued
// record is ever dropped.
const alignedAdvice = "resume it with the job as it was, and stop that, which leaves no records queued"

// planEdges returns the edges of an operator's channel state under today's names and types, and the
// conversion of each one's records. It refuses those whose records have nowhere to go.
func (p *plan) planEdges(op snapshot.Operator, successors map[string]snapshot.Signature, job Job) ([]snapshot.Edge, []codec.Upgrade) {
	name := successors[op.Signature.Name].Name
	edges := slices.Clone(op.Edges)
	upgrades := make([]codec.Upgrade, len(edges))
	for i := range edges {
		e, n := &edges[i], op.Queued(i)
		e.From = successors[e.From].Name
		if n == 0 {
			continue
		}
		records, err := job.Input(name, *e, op.ChannelState[0].Hi > 0)
		if err == nil {
			upgrades[i], err = upgradeRecords(records, e.Record)
		}
		if err != nil {
			p.refuse("the checkpoint holds %d records queued from %q to %q, but %w; "+alignedAdvice, n, op.Edges[i].From, op.Signature.Name, err)
			p.changes = append(p.changes, Change{Operator: cmp.Or(name, op.Signature.Name), State: "queued records", Fate: Refused})
			continue
		}
		e.Record = new(records.Schema())
		change := Change{Operator: name, State: "queued records", Fate: Kept, Details: []string{fmt.Sprintf("%d from %q", n, e.From)}}
		if upgrades[i].Convert != nil {
			change.Fate = Migrated
			change.Details = append(change.Details, upgrades[i].Changes...)
		}
		p.changes = append(p.changes, change)
	}
	return edges, upgrades
}

// upgradeRecords finds a conversion of queued records that keeps all their fields.
func upgradeRecords(records *codec.Plan, stored *codec.Schema) (codec.Upgrade, error) {
	if stored != nil {
		u, err := records.Upgrade(*stored, nil)
		if err == nil && !u.Loses {
			return u, nil
		}
	}
	return codec.Upgrade{}, fmt.Errorf("they are stored as %v, not %v", stored, records.Schema())
}

// convertChannelState returns the channel state with the records of each edge upgraded.
func (mv mover) convertChannelState(ctx context.Context, channelState []snapshot.ChannelState, upgrades []codec.Upgrade) ([]snapshot.ChannelState, error) {
	if !slices.ContainsFunc(upgrades, func(u codec.Upgrade) bool { return u.Convert != nil }) {
		return mv.keepChannelState(ctx, channelState)
	}
	channelState = slices.Clone(channelState)
	for i, b := range channelState {
		if b.File == nil {
			continue
		}
		records, err := b.Read(ctx, mv.from, len(upgrades))
		if err != nil {
			return nil, err
		}
		for j, r := range records {
			records[j].Value, err = convert(upgrades[r.Edge], r.Value)
			if err != nil {
				return nil, restart.Permanent(fmt.Errorf("queued records: %w", err))
			}
		}
		channelState[i].File, err = mv.to.Records(ctx, records)
		if err != nil {
			return nil, err
		}
	}
	return channelState, nil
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

package kafka

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/go-json-experiment/json"
	"github.com/twmb/franz-go/pkg/kadm"

	"github.com/weir/weir"
	"github.com/weir/weir/checkpoint"
	"github.com/weir/weir/restart"
)

// maxPredecessors keeps a marker well within a broker's offset.metadata.max.bytes, which is 4,096
// by default.
const maxPredecessors = 64

// A marker says how far the output of a ledger goes. It is stored as JSON in the metadata of an
// offset, and is written in the same transaction as the output that it covers.
type marker struct {
	// Committed is the last checkpoint that has had output. All earlier output is there too.
	Committed checkpoint.ID
	// Until is where that checkpoint's output ends so far, if a transaction had no time for more.
	Until *cut `json:",omitzero"`
	// Successor is the lineage that has taken over. This one must add nothing more.
	Successor string `json:",omitempty"`
	// Predecessors are the lineages that this one has taken over from, the latest first. Nobody
	// renews their markers, so this one speaks for them once those have expired.
	Predecessors []string `json:",omitempty"`
}

// A cut is a place in the output of a checkpoint, which is in the order of its subtasks.
type cut struct {
	Subtask int
	// Offset counts the bytes of the subtask's [Txn.Messages].
	Offset int
}

// A portion is the output of one subtask in one checkpoint, of which the bytes up to sent are out.
type portion struct {
	id       weir.TxnID
	messages []byte
	sent     int
}

// due returns the output that the marker does not cover, in the order in which it is sent.
func (m marker) due(txns []weir.Txn[Txn]) (due []portion) {
	for _, t := range txns {
		p := portion{id: t.ID, messages: t.Value.Messages}
		switch order := t.ID.Checkpoint.Compare(m.Committed); {
		case order > 0:
		case order < 0 || m.Until == nil || t.ID.Subtask < m.Until.Subtask:
			continue
		case t.ID.Subtask == m.Until.Subtask:
			p.sent = m.Until.Offset
		}
		if p.sent < len(p.messages) {
			due = append(due, p)
		}
	}
	slices.SortFunc(due, func(a, b portion) int {
		return cmp.Or(a.id.Checkpoint.Compare(b.id.Checkpoint), cmp.Compare(a.id.Subtask, b.id.Subtask))
	})
	return due
}

// covering returns the marker that also covers all of due.
func (m marker) covering(due []portion) marker {
	if len(due) > 0 {
		m.Committed = due[len(due)-1].id.Checkpoint
		m.Until = nil
	}
	return m
}

// cutAt returns the marker that covers everything up to what has been sent of p.
func (m marker) cutAt(p portion) marker {
	m.Committed = p.id.Checkpoint
	m.Until = &cut{p.id.Subtask, p.sent}
	return m
}

// inherited returns the first marker of a lineage that takes over from the one with m.
func (m marker) inherited(from string) marker {
	predecessors := slices.Concat([]string{from}, m.Predecessors)
	return marker{Committed: m.Committed, Predecessors: predecessors[:min(len(predecessors), maxPredecessors)]}
}

// markerIn returns the marker among the offsets of a group, or nil if there is none.
func markerIn(stored kadm.OffsetResponses, group, topic string) (m *marker, err error) {
	o, found := stored.Lookup(topic, 0)
	if !found || o.At < 0 {
		return nil, nil
	}
	m = new(marker)
	if err := json.Unmarshal([]byte(o.Metadata), m); err != nil {
		return nil, restart.Permanent(fmt.Errorf("%w: something else has overwritten the marker in group %q; delete the group", ErrUnknownOutcome, group))
	}
	return m, nil
}

func readMarker(ctx context.Context, admin *kadm.Client, group, topic string) (*marker, error) {
	stored, err := groupOffsets(ctx, admin, group)
	if err != nil {
		return nil, err
	}
	return markerIn(stored, group, topic)
}

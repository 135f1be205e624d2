package kafka

import (
	"context"
	"fmt"
	"iter"
	"slices"

	"github.com/weir/weir"
	"github.com/weir/weir/checkpoint"
	"github.com/weir/weir/restart"
)

// A ledger is the output of one lineage of a sink, and the marker that says how far it
// goes. Its id names both the transactions and the group that holds the marker.
type ledger struct {
	cluster   Cluster
	topic, id string
}

// A marker is written in the same transaction as the output that it covers.
type marker struct {
	// Committed is the last checkpoint that has had output. All earlier output is there too.
	Committed checkpoint.ID
	// Successor is the lineage that has taken over. This one must add nothing more.
	Successor string `json:",omitempty"`
}

// byLedger yields each ledger with its transactions, in their order.
func byLedger(cluster Cluster, txns []weir.Txn[Txn]) iter.Seq2[ledger, []weir.Txn[Txn]] {
	return func(yield func(ledger, []weir.Txn[Txn]) bool) {
		for rest := txns; len(rest) > 0; {
			l := ledger{cluster, rest[0].Value.Topic, rest[0].Value.ID}
			var own, others []weir.Txn[Txn]
			for _, t := range rest {
				if t.Value.Topic == l.topic && t.Value.ID == l.id {
					own = append(own, t)
				} else {
					others = append(others, t)
				}
			}
			rest = others
			if !yield(l, own) {
				return
			}
		}
	}
}

// after returns the transactions with output that the marker does not cover, and the
// marker that does.
func (m marker) after(txns []weir.Txn[Txn]) (marker, []weir.Txn[Txn]) {
	due := slices.DeleteFunc(slices.Clone(txns), func(t weir.Txn[Txn]) bool {
		return len(t.Value.Messages) == 0 || t.ID.Checkpoint.Compare(m.Committed) <= 0
	})
	for _, t := range due {
		if t.ID.Checkpoint.Compare(m.Committed) > 0 {
			m.Committed = t.ID.Checkpoint
		}
	}
	return m, due
}

// commit publishes those of the transactions that have not been, once complete returns nil.
func (l ledger) commit(ctx context.Context, txns []weir.Txn[Txn], complete func() error) error {
	var unmarked bool
	err := l.transact(ctx, func(t *transaction, m marker, found bool) error {
		unmarked = !found
		if unmarked {
			return nil
		}
		t.complete = complete
		return l.publish(t, m, txns)
	})
	if err == nil && unmarked {
		// The job restarts, and Recover does as the user has said.
		return fmt.Errorf("%w: the marker in group %q is gone", ErrUnknownOutcome, l.id)
	}
	return err
}

// recover is commit at a start, when a missing marker can be resolved.
func (l ledger) recover(ctx context.Context, txns []weir.Txn[Txn], ifUnknown Resolution) error {
	return l.transact(ctx, func(t *transaction, m marker, found bool) error {
		next, due := m.after(txns)
		if len(due) == 0 {
			return nil
		} else if found {
			return l.publish(t, m, due)
		}
		// The sink may have moved on from a topic that has since been deleted, with its marker.
		topics, err := describeExpecting(t.ctx, t.client, []string{l.topic}, map[string]topicID{l.topic: {}})
		switch _, exists := topics[l.topic]; {
		case err != nil, !exists && ifUnknown == Drop:
			return err
		case !exists:
			return restart.Permanent(fmt.Errorf("%w: checkpoint %v has output for topic %q, which has been deleted; "+
				"start once with IfUnknown(kafka.Drop), or create the topic and start with IfUnknown(kafka.Resend)",
				ErrUnknownOutcome, next.Committed, l.topic))
		case ifUnknown == Resend:
			return l.publish(t, m, due)
		case ifUnknown == Drop:
			return t.commit(next, nil)
		}
		return restart.Permanent(fmt.Errorf("%w: checkpoint %v has output for topic %q, but the marker in group %q has expired or was deleted; "+
			"look whether the topic ends with that output, and start once with IfUnknown(kafka.Drop) if so, or else IfUnknown(kafka.Resend)",
			ErrUnknownOutcome, next.Committed, l.topic, l.id))
	})
}

func (l ledger) publish(t *transaction, m marker, txns []weir.Txn[Txn]) error {
	next, due := m.after(txns)
	if len(due) > 0 && m.Successor != "" {
		return l.superseded(m)
	}
	return t.commit(next, due)
}

func (l ledger) superseded(m marker) error {
	return restart.Permanent(fmt.Errorf("a restore of the job (lineage %s) has taken over topic %q; "+
		"to go on from here all the same, use restore --rewind", m.Successor, l.topic))
}

// begin checks that a start repeats no output, and leaves a marker.
func (l ledger) begin(ctx context.Context, start weir.Start, ledgerOf func(lineage string) ledger) error {
	return l.transact(ctx, func(t *transaction, m marker, found bool) error {
		switch {
		case m.Successor != "":
			return l.superseded(m)
		case m.Committed.Compare(start.Resumed) > 0:
			return restart.Permanent(fmt.Errorf("topic %q has had the output of checkpoint %v, but the job resumes the older %v and would repeat it; "+
				"is the checkpoint folder an old copy?", l.topic, m.Committed, start.Resumed))
		}
		// The nearest ancestor with a marker has dealt with those before it.
		for _, ancestor := range start.Ancestors {
			if found {
				break
			}
			var err error
			found, err = ledgerOf(ancestor).handOver(ctx, start, ledgerOf)
			if err != nil {
				return err
			}
		}
		return t.commit(m, nil)
	})
}

// handOver ends an earlier lineage, unless the user accepts repeated output. It reports
// whether that lineage has a marker.
func (l ledger) handOver(ctx context.Context, start weir.Start, ledgerOf func(string) ledger) (marked bool, err error) {
	err = l.transact(ctx, func(t *transaction, m marker, found bool) error {
		marked = found
		switch {
		case !found || start.Rewound || m.Successor == start.Lineage:
			return nil
		case m.Committed.Compare(start.Resumed) > 0:
			return restart.Permanent(fmt.Errorf("topic %q has had the output of checkpoint %v, but the job is restored from the older %v and would repeat it; "+
				"choose another topic, or go back on purpose with restore --rewind", l.topic, m.Committed, start.Resumed))
		case m.Successor != "":
			// An earlier restore has gone on from there, and may have had output.
			if marked, err := ledgerOf(m.Successor).handOver(ctx, start, ledgerOf); marked || err != nil {
				return err
			}
		}
		m.Successor = start.Lineage
		return t.commit(m, nil)
	})
	return marked, err
}

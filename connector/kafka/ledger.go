package kafka

import (
	"context"
	"fmt"
	"iter"

	"github.com/weir/weir"
	"github.com/weir/weir/restart"
)

// A ledger is the output of one lineage of a sink, and the marker that says how far it
// goes. Its id names both the transactions and the group that holds the marker.
type ledger struct {
	cluster   Cluster
	keeper    *keeper
	topic, id string
}

// byLedger yields each ledger with its transactions, in their order.
func (s *Sink[T]) byLedger(txns []weir.Txn[Txn]) iter.Seq2[ledger, []weir.Txn[Txn]] {
	return func(yield func(ledger, []weir.Txn[Txn]) bool) {
		for rest := txns; len(rest) > 0; {
			l := ledger{s.cluster, &s.keeper, rest[0].Value.Topic, rest[0].Value.ID}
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

// commit publishes those of the transactions that have not been, once complete returns nil.
func (l ledger) commit(ctx context.Context, txns []weir.Txn[Txn], complete func() error) error {
	var unmarked bool
	err := l.transact(ctx, func(t *transaction, m *marker) error {
		unmarked = m == nil
		if unmarked {
			return nil
		}
		t.complete = complete
		return l.publish(t, *m, txns)
	})
	if err == nil && unmarked {
		// The job restarts, and Recover does as the user has said.
		return fmt.Errorf("%w: the marker in group %q is gone", ErrUnknownOutcome, l.id)
	}
	return err
}

// recover is commit at a start, when a missing marker can be resolved.
func (l ledger) recover(ctx context.Context, txns []weir.Txn[Txn], ifUnknown Resolution) error {
	return l.transact(ctx, func(t *transaction, m *marker) error {
		if m != nil {
			if len(m.due(txns)) == 0 {
				return nil
			}
			return l.publish(t, *m, txns)
		}
		due := marker{}.due(txns)
		if len(due) == 0 {
			return nil
		}
		all := marker{}.covering(due)
		// The sink may have moved on from a topic that has since been deleted, with its marker.
		topics, err := describeExpecting(t.ctx, t.client, []string{l.topic}, map[string]topicID{l.topic: {}})
		switch _, exists := topics[l.topic]; {
		case err != nil, !exists && ifUnknown == Drop:
			return err
		case !exists:
			return restart.Permanent(fmt.Errorf("%w: checkpoint %v has output for topic %q, which has been deleted; "+
				"start once with IfUnknown(kafka.Drop), or create the topic and start with IfUnknown(kafka.Resend)",
				ErrUnknownOutcome, all.Committed, l.topic))
		case ifUnknown == Resend:
			return t.commit(marker{}, due)
		case ifUnknown == Drop:
			return t.commit(all, nil)
		}
		return restart.Permanent(fmt.Errorf("%w: checkpoint %v has output for topic %q, but the marker in group %q has expired or was deleted; "+
			"look whether the topic ends with that output, and start once with IfUnknown(kafka.Drop) if so, or else IfUnknown(kafka.Resend)",
			ErrUnknownOutcome, all.Committed, l.topic, l.id))
	})
}

func (l ledger) publish(t *transaction, m marker, txns []weir.Txn[Txn]) error {
	due := m.due(txns)
	if len(due) > 0 && m.Successor != "" {
		return l.superseded(m.Successor)
	}
	return t.commit(m, due)
}

func (l ledger) superseded(successor string) error {
	return restart.Permanent(fmt.Errorf("a restore of the job (lineage %s) has taken over topic %q; "+
		"to go on from here all the same, use restore --rewind", successor, l.topic))
}

package kafka

import (
	"context"
	"fmt"
	"net/url"
	"strings"

	"github.com/twmb/franz-go/pkg/kadm"

	"github.com/weir/weir"
	"github.com/weir/weir/restart"
)

// A succession is one start of a sink, among the lineages that have written to its topic. Only one
// lineage of a family may write, so a restore takes the topic over from the one before it.
type succession struct {
	weir.Start
	// family is the ledger whose id is the prefix of those of all lineages.
	family ledger
	// heirs has, for a lineage whose marker may have expired, one that has taken over from it.
	heirs map[string]string
}

// ledgerPrefix starts the ids of a sink's ledgers. Escaping keeps any two names apart.
func ledgerPrefix(start weir.Start) string {
	return "weir/" + url.PathEscape(start.Job) + "/" + url.PathEscape(start.Sink) + "/"
}

func (s *succession) ledgerOf(lineage string) ledger {
	l := s.family
	l.id += lineage
	return l
}

// begin checks that the start repeats no output, and leaves a marker.
func (s *succession) begin(ctx context.Context) error {
	own := s.ledgerOf(s.Lineage)
	return own.transact(ctx, func(t *transaction, m *marker) error {
		switch {
		case m == nil:
			first, err := s.takeOver(t.ctx, kadm.NewClient(t.client))
			if err != nil {
				return err
			}
			m = &first
		case m.Successor != "":
			return own.superseded(m.Successor)
		case m.Committed.Compare(s.Resumed) > 0:
			return restart.Permanent(fmt.Errorf("topic %q has had the output of checkpoint %v, but the job resumes the older %v and would repeat it; "+
				"is the checkpoint folder an old copy?", own.topic, m.Committed, s.Resumed))
		}
		return t.commit(*m, nil)
	})
}

// takeOver ends the lineage that has written last, and returns the first marker of the start's own.
func (s *succession) takeOver(ctx context.Context, admin *kadm.Client) (marker, error) {
	if s.Resumed.IsZero() && len(s.Ancestors) == 0 {
		return marker{}, nil
	}
	if err := s.findHeirs(ctx, admin); err != nil {
		return marker{}, err
	}
	if heir, ok := s.heirs[s.Lineage]; ok {
		return marker{}, s.family.superseded(heir)
	}
	// The nearest ancestor with a marker has dealt with those before it.
	for _, ancestor := range s.Ancestors {
		first, err := s.handOver(ctx, ancestor)
		if err != nil {
			return marker{}, err
		} else if first != nil {
			return *first, nil
		}
	}
	if s.Rewound || len(s.Ancestors) == 0 {
		return marker{}, nil
	}
	return marker{}.inherited(s.Ancestors[0]), nil
}

// findHeirs reads the markers of all lineages. Their predecessors never change, so it need not
// wait for their transactions.
func (s *succession) findHeirs(ctx context.Context, admin *kadm.Client) error {
	groups, err := admin.ListGroups(ctx)
	if err != nil {
		return fmt.Errorf("list groups: %w", err)
	}
	s.heirs = map[string]string{}
	for _, group := range groups.Groups() {
		lineage, ok := strings.CutPrefix(group, s.family.id)
		if !ok {
			continue
		}
		stored, err := unsettledOffsets(ctx, admin, group)
		if err != nil {
			return err
		}
		m, err := markerIn(stored, group, s.family.topic)
		if err != nil {
			return err
		} else if m == nil {
			continue
		}
		for _, predecessor := range m.Predecessors {
			s.heirs[predecessor] = lineage
		}
	}
	return nil
}

// handOver ends an earlier lineage, or whichever has taken over from it, unless the user accepts
// repeated output. It returns the start's first marker, or nil if no such lineage has a marker.
func (s *succession) handOver(ctx context.Context, lineage string) (first *marker, err error) {
	l := s.ledgerOf(lineage)
	err = l.transact(ctx, func(t *transaction, m *marker) (err error) {
		heir, hasHeir := s.heirs[lineage]
		first = nil
		switch {
		case m == nil && hasHeir:
			first, err = s.handOver(ctx, heir)
			return err
		case m == nil:
			return nil
		case s.Rewound:
			first = new(marker)
			return nil
		case m.Committed.Compare(s.Resumed) > 0:
			return restart.Permanent(fmt.Errorf("topic %q has had the output of checkpoint %v, but the job is restored from the older %v and would repeat it; "+
				"choose another topic, or go back on purpose with restore --rewind", l.topic, m.Committed, s.Resumed))
		case m.Successor != "" && m.Successor != s.Lineage:
			// An earlier restore has gone on from there, and may have had output.
			first, err = s.handOver(ctx, m.Successor)
			if first != nil || err != nil {
				return err
			}
		}
		first = new(m.inherited(lineage))
		ended := *m
		ended.Successor = s.Lineage
		return t.commit(ended, nil)
	})
	return first, err
}

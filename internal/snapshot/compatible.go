package snapshot

import (
	"errors"
	"fmt"
	"maps"
	"slices"
)

// Check returns all the reasons why a job with these operators and pinned
// settings cannot resume m.
func (m *Metadata) Check(operators []Signature, pinned map[string]string) error {
	if !slices.ContainsFunc(m.Operators, func(op Operator) bool { return op.holdsState() }) {
		return nil
	}
	var errs []error
	for _, name := range slices.Sorted(maps.Keys(m.Pinned)) {
		if now, ok := pinned[name]; ok && now != m.Pinned[name] {
			errs = append(errs, fmt.Errorf("%s is %q, but the state was built with %q", name, now, m.Pinned[name]))
		}
	}
	if len(errs) > 0 {
		return errors.Join(errs...) // what follows from these would only hide them
	}
	for _, op := range m.Operators {
		if !op.holdsState() {
			continue
		}
		i := slices.IndexFunc(operators, func(s Signature) bool { return s.Name == op.Signature.Name })
		if i < 0 {
			errs = append(errs, fmt.Errorf("operator %q has state, but is no longer in the job", op.Signature.Name))
			continue
		}
		for _, err := range operators[i].conflicts(op.Signature) {
			errs = append(errs, fmt.Errorf("operator %q: %w", op.Signature.Name, err))
		}
	}
	return errors.Join(errs...)
}

func (op *Operator) holdsState() bool {
	return len(op.Splits) > 0 || len(op.Txns) > 0 ||
		len(op.Keyed) > 0 && len(op.Signature.States) > 0 ||
		slices.ContainsFunc(op.Lists, func(lists Lists) bool {
			return slices.ContainsFunc(slices.Collect(maps.Values(lists)), func(items [][]byte) bool { return len(items) > 0 })
		})
}

func (s Signature) conflicts(stored Signature) (errs []error) {
	if s.Kind != stored.Kind || (s.Key == nil) != (stored.Key == nil) {
		return []error{fmt.Errorf("it is a %s, but its state is that of a %s", s.Kind, stored.Kind)}
	}
	if s.Settings != stored.Settings {
		return []error{fmt.Errorf("it has %s, but its state was built with %s", s.Settings, stored.Settings)}
	}
	if s.Key != nil {
		if err := s.Key.Reads(*stored.Key); err != nil {
			errs = append(errs, fmt.Errorf("key: %w", err))
		}
	}
	return slices.Concat(errs, stateConflicts(s.States, stored.States), stateConflicts(s.Local, stored.Local))
}

func stateConflicts(declared, stored []State) (errs []error) {
	for _, old := range stored {
		i := slices.IndexFunc(declared, func(s State) bool { return s.Name == old.Name })
		switch {
		case old.Kind == DeadlineState || old.Kind == ExpiryState || old.Kind == ListChunks:
			// A time to live may be switched off, and chunks stand or fall with their list.
		case i < 0:
			errs = append(errs, fmt.Errorf("state %q is no longer declared", old.Name))
		default:
			if err := declared[i].reads(old); err != nil {
				errs = append(errs, fmt.Errorf("state %q: %w", old.Name, err))
			}
		}
	}
	return errs
}

func (s State) reads(stored State) error {
	if s.Kind != stored.Kind || (s.Entry == nil) != (stored.Entry == nil) {
		return fmt.Errorf("it is declared as %s, but stored as %s", s.Kind, stored.Kind)
	}
	if s.Entry != nil {
		if err := s.Entry.Reads(*stored.Entry); err != nil {
			return fmt.Errorf("map key: %w", err)
		}
	}
	return s.Value.Reads(stored.Value)
}

package savepoint

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"slices"
)

// A Difference is one entry in which two savepoints differ. Before and
// After are its lines in their dumps; one is nil if that savepoint lacks it.
type Difference struct {
	Before json.RawMessage `json:"before"`
	After  json.RawMessage `json:"after"`
}

// Diff calls visit for each entry in which a and b differ. Backends, parallelism
// and key groups make no difference to keyed state.
func Diff(ctx context.Context, a, b *Savepoint, visit func(Difference) error) (err error) {
	unmatched, err := newSorter()
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, unmatched.close()) }()
	if err := a.lines(ctx, Filter{}, func(line []byte, place int) error { return unmatched.set(line[:place], line[place:]) }); err != nil {
		return err
	}
	err = b.lines(ctx, Filter{}, func(line []byte, place int) error {
		before, ok, err := unmatched.Get(slices.Clone(line[:place]), line[:place])
		switch {
		case err != nil:
			return err
		case !ok:
			return visit(Difference{After: slices.Clone(line)})
		case !bytes.Equal(before, line):
			err = visit(Difference{before, slices.Clone(line)})
		}
		return errors.Join(err, unmatched.delete(line[:place]))
	})
	if err != nil {
		return err
	}
	return unmatched.each(ctx, []byte{'{'}, []byte{'{' + 1}, func(place, rest []byte) error {
		return visit(Difference{Before: slices.Concat(place, rest)})
	})
}

package input

import (
	"cmp"
	"context"
	"maps"
	"slices"
)

// A history is the splits of one file, in order.
type history []Split

func (h history) last() Split { return h[len(h)-1] }

// end returns the position in the last split.
func (h history) end() *Position { return &h[len(h)-1].Position }

// histories returns those of all files, and the split that marks the start of following, or nil.
func histories(known []Split) (all []history, start *Split) {
	byFile := make(map[int]history, len(known))
	for i, split := range known {
		switch file := split.Position.File; {
		case split.ID == startID:
			start = &known[i]
		case byFile[file] == nil:
			byFile[file] = known[i : i+1 : i+1] // most files have one split, which need not be copied
		default:
			byFile[file] = append(byFile[file], split)
		}
	}
	for _, file := range slices.Sorted(maps.Keys(byFile)) {
		h := byFile[file]
		slices.SortStableFunc(h, func(a, b Split) int { return cmp.Compare(a.Position.Stamp.From, b.Position.Stamp.From) })
		all = append(all, h)
	}
	return all, start
}

// isOpen reports whether a reader has yet to find out where the file ends.
func (h history) isOpen() bool { return h.last().Position.OpenEnded && !h.last().Done }

func (h history) isDone() bool {
	return !slices.ContainsFunc(h, func(s Split) bool { return !s.Done })
}

// mayVanish reports whether nothing is lost if the file is gone.
func (h history) mayVanish() bool {
	return !slices.ContainsFunc(h, func(s Split) bool { return !s.Done && !s.Position.caughtUp() })
}

// checkEarlier returns a mismatch unless c holds what the splits before the last have stamped.
func (h history) checkEarlier(ctx context.Context, c *content) error {
	if c.unpacked {
		return nil // each split would unpack it anew
	}
	for _, split := range h[:len(h)-1] {
		// A short copy lacks the last ones.
		if stamp := split.Position.Stamp; stamp.To <= c.size {
			if err := cmp.Or(ctx.Err(), stamp.check(c, c.size, true)); err != nil {
				return err
			}
		}
	}
	return nil
}

package input

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"
)

// maxGone is the number of files that a job remembers after they have left its input. Each is a
// split in every checkpoint and listing.
const maxGone = 1000

// isRetired reports whether the file has left the input, and is remembered in case it comes back.
func (h history) isRetired() bool { return h.end().GoneAt != 0 }

// retire ends the history of a file that has been read, and whose bytes are nowhere. Unless
// the file was truncated, it may only have been moved away, so a note takes the history's place.
func (l *listing) retire(h history) {
	l.forget(h)
	p := *h.end()
	if p.ID.Inode == 0 || l.hasFile(p) {
		return
	}
	p.GoneAt = time.Now().UnixNano()
	gone := note(p)
	gone.ID += fmt.Sprint("-", p.GoneAt)
	l.add(gone)
}

func (l *listing) forget(splits []Split) {
	for _, split := range splits {
		l.result.Forget = append(l.result.Forget, split.ID)
	}
}

// hasFile reports whether the input has the file of a position, with whatever bytes.
func (v *survey) hasFile(p Position) bool {
	return slices.ContainsFunc(v.renames(p), func(s suspect) bool {
		if s.role == bystander {
			return false
		}
		c, err := s.open()
		if err != nil {
			return false
		}
		defer c.close()
		return c.id.is(p.ID)
	})
}

// findReturned resumes the gone files that are back, and keeps the latest of the others.
func (l *listing) findReturned(ctx context.Context, gone []history) error {
	slices.SortStableFunc(gone, func(a, b history) int { return cmp.Compare(b.end().GoneAt, a.end().GoneAt) })
	// Most listings have no file that is new, and then need not look at any.
	newcomers := map[uint64][]*entry{}
	for _, e := range l.files {
		if e.role != bystander && l.owners[e] == nil {
			newcomers[e.inode] = append(newcomers[e.inode], e)
		}
	}
	for i, h := range gone {
		found, err := l.claim(ctx, h, func(p Position) []suspect { return returned(p, newcomers[p.ID.Inode]) })
		switch {
		case err != nil:
			return err
		case found:
			l.positions = append(l.positions, h.end())
		case i < maxGone:
			l.forget(h[:len(h)-1])
		default:
			l.forget(h)
		}
	}
	return nil
}

// returned picks the suspects for a gone file among those with its inode. Only the file itself will do, since
// new input may have the same name and bytes. Where inodes are reused, that takes a time of creation, or
// else a file that has not changed at all.
func returned(p Position, entries []*entry) (suspects []suspect) {
	for _, e := range entries {
		isUntouched := e.modTime() == p.Stamp.ModTime && e.info.Size() == p.Stamp.To
		if isUntouched || e.info.Size() > 0 && (p.ID.Born != 0 || !reusesInodes) {
			suspects = append(suspects, suspect{e, sameFile})
		}
	}
	return suspects
}

package input

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"
)

// maxGone is the number of files that a job remembers after they have left its input.
const maxGone = 10_000

// isGone reports whether the file has left the input, and is remembered in case it comes back.
func (h history) isGone() bool { return h.end().GoneAt != 0 }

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
		c, err := s.open()
		if err != nil {
			return false
		}
		defer c.close()
		return s.role != bystander && c.id.is(p.ID)
	})
}

// findReturned resumes the gone files that are back, and keeps the latest of the others.
func (l *listing) findReturned(ctx context.Context, gone []history) error {
	slices.SortStableFunc(gone, func(a, b history) int { return cmp.Compare(b.end().GoneAt, a.end().GoneAt) })
	for i, h := range gone {
		found, err := l.claim(ctx, h, l.returns)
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

// returns gives the suspects for a gone file. Only the file itself will do, since new input may
// have the same name and bytes. Without a time of creation, an inode says too little by itself.
func (v *survey) returns(p Position) []suspect {
	return slices.DeleteFunc(v.renames(p), func(s suspect) bool { return p.ID.Born == 0 && s.modTime() != p.Stamp.ModTime })
}

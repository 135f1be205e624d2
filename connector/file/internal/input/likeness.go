package input

import "slices"

// A likeness is what suggests that a file that is not known is a copy of one that is.
// Both fields are about files that it is named like a copy of.
type likeness struct {
	// startOf is a file that starts with all its bytes, or nil.
	startOf *entry
	// original is the position of a known file whose reader could take it for its own, or nil.
	original *Position
}

func (l *listing) likenessOf(e *entry) (like likeness, err error) {
	for _, name := range l.originalsOf(e.name) {
		for _, other := range l.filesAt(name) {
			if like.startOf != nil || other.role == bystander {
				continue
			}
			if err := checkStartsWith(other, e); err == nil {
				like.startOf = other
			} else if !isMismatch(err) {
				return like, err
			}
		}
		if like.original == nil {
			like.original, err = l.originalOf(e, name)
			if err != nil {
				return like, err
			}
		}
	}
	return like, nil
}

// checkStartsWith returns a mismatch unless a file starts with all the text of another,
// as far as the edges tell.
func checkStartsWith(whole, part *entry) error {
	c, err := part.open()
	if err != nil {
		return err
	}
	defer c.close()
	if err := c.unpackFor(Position{}); err != nil {
		return err
	}
	lead, err := newLead(c, c.size)
	if err != nil {
		return err
	}
	other, err := whole.open()
	if err != nil {
		return err
	}
	defer other.close()
	return lead.check(other)
}

// originalOf returns the position of a known file with a name that e is a copy of, or nil.
func (l *listing) originalOf(e *entry, name string) (*Position, error) {
	// The index is brought up to date only here, since most listings need none.
	for _, p := range l.positions {
		for _, name := range l.namesOf(*p) {
			l.originals[name] = append(l.originals[name], p)
		}
	}
	l.positions = nil

	for _, p := range slices.Backward(l.originals[name]) {
		if !p.mayHaveCopy(e) || l.isGone(keyOf(*p)) {
			continue
		}
		kins := []kinship{fullCopy}
		if p.MovedTo == "" && !l.isAtHome(*p) { // it was truncated during this listing
			kins = append(kins, shortCopy)
		}
		for _, kin := range kins {
			c, err := l.try(suspect{e, kin}, *p, true)
			if err == nil {
				c.close()
				return p, nil
			} else if !isMismatch(err) {
				return nil, err
			}
		}
	}
	return nil, nil
}

func (v *survey) isAtHome(p Position) bool {
	c, err := openContent(v.home(p), v.locate(v.home(p)))
	if err != nil {
		return false
	}
	defer c.close()
	return c.holds(p, sameName, false) == nil
}

// isGone reports whether both this listing and the last have missed a known file.
func (l *listing) isGone(key traceKey) bool {
	return !l.before.traces[key].missedAt.IsZero() && !l.traces[key].missedAt.IsZero()
}

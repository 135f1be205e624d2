package output

import (
	"errors"
	"maps"
	"slices"

	"github.com/weir/weir/checkpoint"
)

// Commit publishes the complete parts of txns, marks the periods that are done, and drops what the
// spools no longer need.
func (f Folder) Commit(txns []Txn) error {
	complete := slices.DeleteFunc(latestParts(txns), func(p txnPart) bool { return p.Open })
	if len(complete) == 0 {
		if due, err := f.hasMarkersDue(txns); !due {
			return err
		}
	}
	err := f.medium().exclusively(func() error {
		l, err := f.loadLedger()
		if err != nil {
			return err
		}
		if l.Lineage != txns[len(txns)-1].Lineage {
			return f.refusef("the folder was emptied, or taken by another run, while the job was writing to it")
		}
		parts, err := f.unpublished(l, complete)
		if err != nil {
			return err
		}
		if err := f.publish(&l, parts); err != nil {
			return err
		}
		return f.markPeriods(&l, txns)
	})
	if err != nil {
		return err
	}
	var spent []string
	for _, txn := range txns {
		spent = append(spent, txn.Spool.Spent...)
	}
	return f.deleteSegments(spent)
}

// Recover publishes the parts of pending, open ones as far as the checkpoint holds
// them, and removes all else that the job has left out of sight. A refusal changes
// nothing, unless it is of a spool. A folder that does not exist is left for a writer to create,
// unless the job has been restored.
//
// Unless subtasks is nil, it concerns only those, and the other writers go on.
func (f Folder) Recover(start Start, subtasks []int, pending []Txn) error {
	plan := func() (ledger, []txnPart, error) {
		l, err := f.admit(start, subtasks == nil)
		if err != nil {
			return l, nil, err
		}
		all := latestParts(pending)
		if err := f.checkNotCut(l, all); err != nil {
			return l, nil, err
		}
		parts, err := f.unpublished(l, all)
		if err == nil && len(parts) == 0 {
			err = f.checkFormerFolders(l, all)
		}
		return l, parts, err
	}
	l, parts, err := plan()
	if err != nil {
		return err
	}
	if exists, err := f.medium().exists(); err != nil {
		return err
	} else if !exists {
		// Any part that is left is a spooled one, which this finds to be gone.
		if _, err := f.holdSpooled(&l, parts); err != nil || len(start.Ancestors) == 0 {
			return err
		}
		// The ledger must know the lineage before a relative publishes, to note that it is overtaken.
		return f.claim(start)
	}
	// What other lineages have left stays: it may be the only copy of what some checkpoint counts as written.
	concerns := func(name string) bool {
		return start.inherits(lineageOf(name)) && (subtasks == nil || slices.Contains(subtasks, subtaskOf(name)))
	}
	return f.medium().exclusively(func() error {
		l, parts, err := plan() // again, now that it cannot go out of date
		if err == nil {
			err = f.publishRecovered(&l, parts)
		}
		if err == nil && subtasks == nil {
			err = f.markPeriods(&l, pending)
		}
		if err == nil {
			err = f.discard(&l, start, pending, concerns)
		}
		if err != nil {
			return err
		}
		// This comes last: without its new ticket, a part whose spoiled upload is left would seem unpublished.
		return f.forgetTickets(&l, concerns)
	})
}

// publishRecovered takes each subtask with a spool by itself. So it has a copy of only one spool at a time,
// and a recovery that runs out of time leaves less for the next.
func (f Folder) publishRecovered(l *ledger, parts []txnPart) error {
	bySubtask := map[int][]txnPart{}
	for _, p := range parts {
		subtask := subtaskOf(p.Name)
		bySubtask[subtask] = append(bySubtask[subtask], p)
	}
	var files []txnPart
	for _, subtask := range slices.Sorted(maps.Keys(bySubtask)) {
		own := bySubtask[subtask]
		if !slices.ContainsFunc(own, func(p txnPart) bool { return !p.presence.isUnpublished() }) {
			files = append(files, own...)
			continue
		}
		held, err := f.holdSpooled(l, own)
		if err != nil {
			return err
		}
		// A complete part counts too: to a job that is rewound, it is still a spooled one.
		for _, p := range held {
			if p.Ticket != "" {
				l.Tickets[p.Name] = p.Ticket
			}
		}
		if err := f.publish(l, held); err != nil {
			return err
		}
	}
	if err := f.noteEnds(l, files); err != nil {
		return err
	}
	return f.publish(l, files)
}

func (f Folder) forgetTickets(l *ledger, published func(name string) bool) error {
	before := len(l.Tickets)
	maps.DeleteFunc(l.Tickets, func(name, _ string) bool { return published(name) })
	if len(l.Tickets) == before {
		return nil
	}
	return f.storeLedger(l)
}

type txnPart struct {
	Part
	lineage    string
	checkpoint checkpoint.ID
	spool      *Spool
	// foundAt is where it has been found, staged or held.
	foundAt  string
	presence presence
}

// A presence is what a medium has of a part out of sight.
type presence int

const (
	absent presence = iota
	// sourceOnly is a part in a bucket whose upload is gone, be it published or dropped.
	sourceOnly
	// spoiled is one that has not been published, and cannot be without a new upload.
	spoiled
	// ready is a part that is staged or held.
	ready
)

func (p presence) isUnpublished() bool { return p == spoiled || p == ready }

// latestParts returns the last word of txns on each file.
func latestParts(txns []Txn) (parts []txnPart) {
	places := map[string]int{}
	for _, txn := range txns {
		for _, part := range txn.Parts {
			p := txnPart{Part: part, lineage: txn.Lineage, checkpoint: txn.Checkpoint, spool: &txn.Spool}
			if i, ok := places[p.Name]; ok {
				parts[i] = p
			} else {
				places[p.Name] = len(parts)
				parts = append(parts, p)
			}
		}
	}
	return parts
}

// unpublished returns the parts that are still staged, held or spooled, after making sure that
// the files among them are whole and that the others have been published.
func (f Folder) unpublished(l ledger, parts []txnPart) (waiting []txnPart, _ error) {
	parts = slices.Clone(parts)
	waits := make([]bool, len(parts))
	err := f.forEach(len(parts), func(i int) (err error) {
		waits[i], err = f.isWaiting(l, &parts[i])
		return err
	})
	for i, p := range parts {
		if waits[i] {
			waiting = append(waiting, p)
		}
	}
	return waiting, err
}

func (f Folder) isWaiting(l ledger, p *txnPart) (bool, error) {
	m := f.medium()
	visible, err := m.isVisible(p.Part)
	if err != nil {
		return false, err
	}
	if p.Spooled && !visible && !l.accountsFor(*p) {
		// What is held may be of a later checkpoint, and have more records.
		return true, nil
	}
	if ticket, ok := l.Tickets[p.Name]; ok || p.Spooled {
		p.Ticket = ticket
	}
	size, err := m.find(p)
	found := p.presence.isUnpublished()
	if err == nil && !found && p.Spooled && !l.hasRecovered(*p) {
		return !visible, nil
	}
	if err == nil && !found && !visible {
		// In a bucket, an earlier start that still lives may have published it meanwhile.
		visible, err = m.isVisible(p.Part)
	}
	switch {
	case err != nil, !found && visible:
		return false, err
	case p.presence == sourceOnly && (l.accountsFor(*p) || l.isForeign):
		return false, f.askIfTaken(p.Part)
	case p.presence == sourceOnly:
		// No publishing begins before the ledger has the part, so the upload has expired.
		p.presence = spoiled
		p.foundAt = sourceOf(p.Part)
	case p.presence == absent && !l.accountsFor(*p):
		return false, f.refuseGone(*p)
	case p.presence == absent:
		return false, nil // A consumer has taken it.
	case visible:
		return false, f.refusef("%s exists already, and is never overwritten; remove it, or %s if that is a copy", p.path(), p.foundAt)
	case !p.Spooled && (size < p.Size || size > p.Size && !p.Open):
		return false, f.refusef("the unfinished file .%s has %d bytes, but had %d at checkpoint %v", p.Name, size, p.Size, p.checkpoint)
	}
	return true, nil
}

func (f Folder) refuseGone(p txnPart) error {
	what := "the unfinished file ." + p.Name
	switch {
	case p.Spooled:
		what = "a part of the spool of " + p.Name + " in " + ledgerDir
	case p.Ticket != "":
		what = "the unfinished upload of " + p.path()
	}
	return f.refusef("%s, whose records checkpoint %v counts as written, is gone; if the output folder has changed, go back to the old one; else put the file back, or start afresh", what, p.checkpoint)
}

// publish holds parts, records them in the ledger, and then makes them visible.
func (f Folder) publish(l *ledger, parts []txnPart) error {
	for i := range parts {
		p := &parts[i]
		if err := f.medium().hold(p); err != nil {
			return err
		}
		if p.presence == spoiled {
			l.Tickets[p.Name] = p.Ticket
		}
		l.record(*p)
	}
	if err := f.storeLedger(l); err != nil {
		return err
	}
	return f.medium().reveal(parts)
}

// discard removes what earlier starts have left out of sight.
func (f Folder) discard(l *ledger, start Start, pending []Txn, concerns func(name string) bool) error {
	isStale := func(name string) bool {
		isSuccessors := lineageOf(name) == start.Lineage && epochOf(name) > start.Epoch
		return !isSuccessors && concerns(name)
	}
	leftovers, leftoversErr := f.medium().leftovers()
	segments, segmentsErr := f.medium().spool().List(f.ctx, spoolDir)
	if err := errors.Join(leftoversErr, segmentsErr); err != nil {
		return err
	}
	names := slices.Collect(maps.Values(leftovers))
	for _, segment := range segments {
		names = append(names, asPartName(segment))
	}
	if err := f.forgetStrangers(l, names); err != nil {
		return err
	}
	names = slices.DeleteFunc(names, func(name string) bool { return !isStale(name) })
	if err := f.noteDrops(l, pending, names); err != nil {
		return err
	}

	maps.DeleteFunc(leftovers, func(_, name string) bool { return !isStale(name) })
	segments = slices.DeleteFunc(segments, func(segment string) bool { return !isStale(asPartName(segment)) })
	stale := slices.Sorted(maps.Keys(leftovers))
	if err := f.forEach(len(stale), func(i int) error { return f.medium().remove(stale[i]) }); err != nil {
		return err
	}
	return f.deleteSegments(segments)
}

package output

import (
	"maps"

	"github.com/weir/weir/checkpoint"
)

// Restores make a tree of lineages, and any of them may come back to the folder. The IDs of two branches
// say nothing about each other, so the ledger notes what one branch does to the others when it happens.

// A kinship is what relatives have done to a lineage.
type kinship struct {
	// Family is the same for all lineages that have an ancestor in common.
	Family string `json:"family"`
	// Overtaken says that a relative has published output which the lineage would write again.
	Overtaken bool `json:"overtaken,omitempty"`
}

// nearest returns the first of a start's lineages that the ledger knows.
func (l ledger) nearest(start Start) (lineage string, isKnown bool) {
	for _, lineage := range start.lineages() {
		if _, ok := l.Kin[lineage]; ok {
			return lineage, true
		}
	}
	return "", false
}

// handTo puts the ledger in the name of a start.
func (l *ledger) handTo(start Start) {
	relative, isKnown := l.nearest(start)
	inherited := l.Kin[relative]
	l.isForeign = !isKnown
	if l.isForeign {
		inherited.Family = start.Lineage
		clear(l.Unmarked)
	}
	for _, lineage := range start.lineages() {
		if _, ok := l.Kin[lineage]; !ok {
			l.Kin[lineage] = inherited
		}
		// The ancestors that come after a lineage have none of its output. One that a rewind has
		// abandoned may, but counting it as overtaken can only lead to a refusal.
		if !l.Progress[lineage].Committed.IsZero() {
			inherited.Overtaken = true
		}
	}
	l.Kin[start.Lineage] = kinship{Family: inherited.Family}
	if _, ok := l.Progress[start.Lineage]; !ok {
		l.Progress[start.Lineage] = progress{}
	}
	l.Version = ledgerVersion
	l.Job, l.Sink, l.Lineage = start.Job, start.Sink, start.Lineage
}

// notePublished notes that output of an author is being published. Only the author and the
// lineage that has the folder are sure not to write it again.
func (l *ledger) notePublished(author string) {
	family := l.Kin[l.Lineage].Family
	l.Publisher = family
	for lineage, kin := range l.Kin {
		if kin.Family == family && lineage != author && lineage != l.Lineage {
			l.Kin[lineage] = kinship{Family: family, Overtaken: true}
		}
	}
}

// checkNoRepeat refuses a start that takes the folder over, and would write again what has been published.
func (f Folder) checkNoRepeat(l ledger, start Start) error {
	advice := "choose another folder, or go back on purpose with restore --rewind"
	relative, _ := l.nearest(start)
	if relative == start.Lineage {
		// In its own checkpoint folder, a rewind to the newest checkpoint would keep the lineage.
		advice += " into a new checkpoint folder"
	}
	switch done := l.Progress[relative]; {
	case start.Rewound && relative != start.Lineage:
		// A rewind consents to what had been published when it began, and to nothing later.
		return nil
	case done.Committed.Compare(start.Resumed) > 0:
		return f.refusef("the folder has had the output of checkpoint %v, but the job is restored from the older %v and would repeat it; %s", done.Committed, start.Resumed, advice)
	case l.Kin[relative].Overtaken:
		return f.refusef("the folder has had output from another restore of the job, and to go on from checkpoint %v would repeat it; %s", start.Resumed, advice)
	}
	return nil
}

// forgetStrangers drops the other families that have published all they wrote, except the last to publish.
// Otherwise the ledger would grow with each run that starts from nothing. hidden names all parts that are out of sight.
func (f Folder) forgetStrangers(l *ledger, hidden []string) error {
	kept := map[string]bool{l.Kin[l.Lineage].Family: true, l.Publisher: true}
	for _, name := range hidden {
		kept[l.Kin[lineageOf(name)].Family] = true
	}
	for lineage, done := range l.Progress {
		if len(done.Cuts) > 0 {
			kept[l.Kin[lineage].Family] = true
		}
	}
	before := len(l.Kin)
	maps.DeleteFunc(l.Tickets, func(name, _ string) bool { return !kept[l.Kin[lineageOf(name)].Family] })
	maps.DeleteFunc(l.Progress, func(lineage string, _ progress) bool { return !kept[l.Kin[lineage].Family] })
	maps.DeleteFunc(l.Kin, func(_ string, kin kinship) bool { return !kept[kin.Family] })
	if len(l.Kin) == before {
		return nil
	}
	return f.storeLedger(l)
}

// noteCut stores that what an ancestor's part has after a checkpoint is about to be dropped.
func (f Folder) noteCut(l *ledger, name string, at checkpoint.ID) error {
	lineage, epoch := lineageOf(name), epochOf(name)
	done, wroteHere := l.Progress[lineage]
	cut, isCut := done.Cuts[epoch]
	if !wroteHere || lineage == l.Lineage || isCut && cut.Compare(at) <= 0 {
		return nil
	}
	if done.Cuts == nil {
		done.Cuts = map[uint64]checkpoint.ID{}
	}
	done.Cuts[epoch] = at
	l.Progress[lineage] = done
	return f.storeLedger(l)
}

// noteEnds is noteCut for the open ones among parts, which are about to be ended.
func (f Folder) noteEnds(l *ledger, parts []txnPart) error {
	for _, p := range parts {
		if !p.Open {
			continue
		}
		if err := f.noteCut(l, p.Name, p.checkpoint); err != nil {
			return err
		}
	}
	return nil
}

// noteDrops is noteCut for the named parts, which are about to be removed. The ledger might
// otherwise take them for ones that a consumer has taken.
func (f Folder) noteDrops(l *ledger, pending []Txn, names []string) error {
	// Only a transaction tells whose checkpoint the start has. Without one, all of the epoch counts as cut.
	branched := map[string]checkpoint.ID{}
	for _, txn := range pending {
		branched[txn.Lineage] = txn.Checkpoint
	}
	for _, name := range names {
		if err := f.noteCut(l, name, branched[lineageOf(name)]); err != nil {
			return err
		}
	}
	return nil
}

// checkNotCut refuses parts that a restore of an earlier checkpoint may have dropped, or dropped the ends of.
// A visible file is no proof to the contrary, since it may be one that was ended early.
func (f Folder) checkNotCut(l ledger, parts []txnPart) error {
	for _, p := range parts {
		cut, isCut := l.Progress[p.lineage].Cuts[epochOf(p.Name)]
		if !isCut || p.checkpoint.Compare(cut) <= 0 {
			continue
		}
		advice := "repeat that restore"
		if !cut.IsZero() {
			advice = "restore " + cut.String() + " again"
		}
		return f.refusef("another restore has dropped unpublished output, so checkpoint %v would lose records; %s, or use a savepoint", p.checkpoint, advice)
	}
	return nil
}

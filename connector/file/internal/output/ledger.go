package output

import (
	"encoding/json"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/weir/weir/checkpoint"
)

const (
	ledgerDir     = ".weir"
	ledgerVersion = 2
)

// A ledger says who writes to a folder, and how far they have published.
type ledger struct {
	Version int    `json:"version"`
	Job     string `json:"job"`
	Sink    string `json:"sink"`
	Lineage string `json:"lineage"`
	// Epoch is that of the last start of all subtasks that found the folder. Writers
	// of earlier ones are gone.
	Epoch uint64 `json:"epoch"`
	// Progress covers the lineage, and those of its ancestors that wrote here.
	Progress map[string]progress `json:"progress"`
	// Unmarked has the end of each [Period] that has files but no marker yet, by its folder.
	Unmarked map[string]int64 `json:"unmarked,omitempty"`
	// Tickets has the uploads that take the place of a spool or of a lost upload, by the names of their parts,
	// until the next recovery has ended. Of several recoveries, the one that writes the ledger decides which count.
	Tickets map[string]string `json:"tickets,omitempty"`

	// isForeign says that the stored ledger knows nothing of what the start inherits.
	isForeign bool
	// serial is the medium's.
	serial int
}

// progress has the marks of a lineage as a whole, and those of each subtask. Subtasks
// can be recovered one by one, so one's commit vouches for no other's files.
type progress struct {
	marks
	Subtasks map[int]marks `json:"subtasks,omitempty"`
	// Cut is the checkpoint at which an heir has dropped unpublished output, which later ones count on.
	Cut *checkpoint.ID `json:"cut,omitempty"`
}

// everySubtask is the key for the marks of version 1, which did not tell subtasks apart.
const everySubtask = -1

type marks struct {
	// Committed is the newest checkpoint whose complete parts may be visible.
	Committed checkpoint.ID `json:"committed"`
	// Recovered is the newest checkpoint whose open parts may be visible too.
	Recovered checkpoint.ID `json:"recovered"`
}

func (m marks) raise(p txnPart) marks {
	m.Committed = newer(m.Committed, p.checkpoint)
	if p.Open {
		m.Recovered = newer(m.Recovered, p.checkpoint)
	}
	return m
}

func (m marks) cover(p txnPart) bool {
	if p.Open {
		// After a rewind, a later checkpoint may have completed the file.
		return p.checkpoint.Compare(m.Recovered) <= 0 || p.checkpoint.Compare(m.Committed) < 0
	}
	return p.checkpoint.Compare(m.Committed) <= 0
}

func newer(a, b checkpoint.ID) checkpoint.ID {
	if a.Compare(b) > 0 {
		return a
	}
	return b
}

// record notes that a part may be visible from now on.
func (l *ledger) record(p txnPart) {
	done, subtask := l.Progress[p.lineage], subtaskOf(p.Name)
	if done.Subtasks == nil {
		done.Subtasks = map[int]marks{}
	}
	done.marks = done.raise(p)
	done.Subtasks[subtask] = done.Subtasks[subtask].raise(p)
	l.Progress[p.lineage] = done
	if p.Period.Folder != "" {
		l.Unmarked[p.Period.Folder] = p.Period.End
	}
}

// hasRecovered reports whether an open part is none of a recovery's business any more.
func (l ledger) hasRecovered(p txnPart) bool {
	done, wroteHere := l.Progress[p.lineage]
	return !wroteHere || p.checkpoint.Compare(done.Subtasks[subtaskOf(p.Name)].Recovered) <= 0
}

// accountsFor reports whether a part may be missing without having been lost.
func (l ledger) accountsFor(p txnPart) bool {
	done, wroteHere := l.Progress[p.lineage]
	if !wroteHere {
		return true // an ancestor's, in the folder that the ancestor used
	}
	return done.Subtasks[subtaskOf(p.Name)].cover(p) || done.Subtasks[everySubtask].cover(p)
}

// knows reports whether a start's lineage, or an ancestor, has written to the folder.
func (l ledger) knows(start Start) bool {
	return slices.ContainsFunc(slices.Collect(maps.Keys(l.Progress)), start.inherits)
}

// committedByKin returns how far the output of a start's relatives goes. The folder is in the name of another lineage.
func (l ledger) committedByKin(start Start) checkpoint.ID {
	if !l.knows(start) {
		return checkpoint.ID{}
	}
	committed := l.Progress[l.Lineage].Committed
	if !start.inherits(l.Lineage) && len(start.Ancestors) > 0 {
		// That lineage may have published what the parent had left.
		return newer(committed, l.Progress[start.Ancestors[0]].Committed)
	}
	return committed
}

// loadLedger returns an empty ledger if there is none.
func (f Folder) loadLedger() (ledger, error) {
	l := ledger{Unmarked: map[string]int64{}, Tickets: map[string]string{}}
	data, serial, err := f.medium().readLedger()
	if data == nil || err != nil {
		return l, err
	}
	l.serial = serial
	if err := json.Unmarshal(data, &l); err != nil || l.Version < 1 || l.Version > ledgerVersion || l.Progress == nil || l.Unmarked == nil || l.Tickets == nil {
		return l, f.refusef("%s is damaged, or from a newer version of weir", f.medium().ledgerPath())
	}
	if l.Version == 1 {
		for lineage, done := range l.Progress {
			l.Progress[lineage] = progress{marks: done.marks, Subtasks: map[int]marks{everySubtask: done.marks}}
		}
		l.Version = ledgerVersion
	}
	return l, nil
}

func (f Folder) storeLedger(l *ledger) error {
	data, err := json.Marshal(l)
	if err != nil {
		return err
	}
	if err := f.medium().writeLedger(append(data, '\n'), l.serial); err != nil {
		return err
	}
	l.serial++
	return nil
}

// claim puts the folder in the name of a start, unless it is there already.
func (f Folder) claim(start Start) error {
	return f.medium().exclusively(func() error {
		l, err := f.loadLedger()
		if err != nil || l.Lineage == start.Lineage && l.Sink == start.Sink && l.Epoch <= start.Epoch {
			return err
		}
		l, err = f.admit(start, false)
		if err != nil {
			return err
		}
		return f.storeLedger(&l)
	})
}

// admit returns the ledger as it should be for a start, or the reason why that
// start must not write here. whole says that it is one of all subtasks. It changes nothing.
func (f Folder) admit(start Start, whole bool) (ledger, error) {
	if _, err := f.medium().exists(); err != nil {
		return ledger{}, err
	}
	l, err := f.loadLedger()
	if err != nil {
		return l, err
	}
	if l.Lineage == start.Lineage {
		switch committed := l.Progress[l.Lineage].Committed; {
		case l.Sink != start.Sink:
			return l, f.refusef("sinks %q and %q share the folder; give each its own", l.Sink, start.Sink)
		case committed.Compare(start.Resumed) > 0:
			return l, f.refusef("the folder has had the output of checkpoint %v, but the job resumes the older %v and would repeat it; is the checkpoint folder an old copy?", committed, start.Resumed)
		case l.Epoch > start.Epoch:
			return l, f.refusef("a later start of the job has written to the folder; is the checkpoint folder an old copy?")
		}
	} else if committed := l.committedByKin(start); !start.Rewound && committed.Compare(start.Resumed) > 0 {
		return l, f.refusef("the folder has had the output of checkpoint %v, but the job is restored from the older %v and would repeat it; "+
			"choose another folder, or go back on purpose with restore --rewind", committed, start.Resumed)
	}
	if err := f.checkPublished(start, start.inherits(l.Lineage)); err != nil {
		return l, err
	}

	inherited := map[string]progress{start.Lineage: {}}
	maps.Copy(inherited, l.Progress)
	maps.DeleteFunc(inherited, func(lineage string, _ progress) bool { return !start.inherits(lineage) })
	epoch := min(l.Epoch, start.Epoch)
	if whole {
		epoch = start.Epoch
	}
	// An ancestor's work goes on, even if another of its heirs has had the folder in between.
	l.isForeign = !l.knows(start)
	if l.isForeign {
		clear(l.Unmarked)
		clear(l.Tickets)
	}
	l.Version, l.Job, l.Sink = ledgerVersion, start.Job, start.Sink
	l.Lineage, l.Epoch, l.Progress = start.Lineage, epoch, inherited
	return l, nil
}

// noteCut stores that what an ancestor has written after a checkpoint is about to be dropped.
func (f Folder) noteCut(l *ledger, lineage string, at checkpoint.ID) error {
	done, wroteHere := l.Progress[lineage]
	if !wroteHere || lineage == l.Lineage || done.Cut != nil && done.Cut.Compare(at) <= 0 {
		return nil
	}
	done.Cut = &at
	l.Progress[lineage] = done
	return f.storeLedger(l)
}

// noteEnds is noteCut for the open ones among parts, which are about to be ended.
func (f Folder) noteEnds(l *ledger, parts []txnPart) error {
	for _, p := range parts {
		if !p.Open {
			continue
		}
		if err := f.noteCut(l, p.lineage, p.checkpoint); err != nil {
			return err
		}
	}
	return nil
}

// noteDrops is noteCut for the named parts, which are about to be removed. After a rewind, the ledger would
// otherwise take them for ones that a consumer has taken.
func (f Folder) noteDrops(l *ledger, start Start, pending []Txn, names []string) error {
	for _, name := range names {
		lineage := partPattern.FindStringSubmatch(name)[1]
		at := start.Resumed
		isPending := slices.ContainsFunc(pending, func(txn Txn) bool { return txn.Lineage == lineage })
		if slices.Index(start.Ancestors, lineage) > 0 && !isPending {
			// The start resumes no checkpoint of this lineage, so their IDs say nothing about each other.
			at = checkpoint.ID{}
		}
		if l.Progress[lineage].Committed.Compare(at) <= 0 {
			continue
		}
		if err := f.noteCut(l, lineage, at); err != nil {
			return err
		}
	}
	return nil
}

// checkNotCut refuses parts that a restore of an earlier checkpoint may have dropped, or dropped the ends of.
func (f Folder) checkNotCut(l ledger, parts []txnPart) error {
	for _, p := range parts {
		if cut := l.Progress[p.lineage].Cut; cut != nil && p.checkpoint.Compare(*cut) > 0 {
			return f.refusef("another restore has dropped unpublished output, so checkpoint %v would lose records; repeat that restore, or use a savepoint", p.checkpoint)
		}
	}
	return nil
}

// checkPublished refuses a folder with another run's output. ours says that the ledger is the job's.
func (f Folder) checkPublished(start Start, ours bool) error {
	var foreign string
	err := f.medium().published(!ours, func(name string) bool {
		base := path.Base(name)
		// Once the folder is ours, what consumers make of its files is their affair.
		m := partPattern.FindStringSubmatch(base)
		if m == nil && !ours && strings.HasPrefix(base, "part-") || m != nil && !start.inherits(m[1]) {
			foreign = name
		}
		return foreign == ""
	})
	if foreign != "" {
		return f.refusef("the folder holds the output of another run, such as %s; resume that run from its checkpoint folder, move its output away, or choose another folder", foreign)
	}
	return err
}

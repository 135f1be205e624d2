package output

import (
	"encoding/json"
	"path"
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
	// Progress covers the lineages that have had the folder, and Kin their ancestors too.
	Progress map[string]progress `json:"progress"`
	Kin      map[string]kinship  `json:"kin,omitempty"`
	// Publisher is the family that has published last.
	Publisher string `json:"publisher,omitempty"`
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

	// Cuts has the checkpoints after which an heir has dropped unpublished output, by the epochs in its names.
	Cuts map[uint64]checkpoint.ID `json:"cuts,omitempty"`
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
	l.notePublished(p.lineage)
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

// loadLedger returns an empty ledger if there is none.
func (f Folder) loadLedger() (ledger, error) {
	l := ledger{Progress: map[string]progress{}, Kin: map[string]kinship{}, Unmarked: map[string]int64{}, Tickets: map[string]string{}}
	data, serial, err := f.medium().readLedger()
	if data == nil || err != nil {
		return l, err
	}
	l.serial = serial
	if err := json.Unmarshal(data, &l); err != nil || l.Version < 1 || l.Version > ledgerVersion || len(l.Progress) == 0 || l.Kin == nil || l.Unmarked == nil || l.Tickets == nil {
		return l, f.refusef("%s is damaged, or from a newer version of weir", f.medium().ledgerPath())
	}
	if l.Version == 1 {
		l.migrateFromVersion1()
	}
	return l, nil
}

// migrateFromVersion1 relies on such a ledger having only one line of descent. If the lineage at its end has
// published nothing, the highest ID is the best guess at who published last: only a rewind lowers the IDs.
func (l *ledger) migrateFromVersion1() {
	var last string
	for lineage, done := range l.Progress {
		l.Progress[lineage] = progress{marks: done.marks, Subtasks: map[int]marks{everySubtask: done.marks}}
		l.Kin[lineage] = kinship{Family: l.Lineage}
		if done.Committed.Compare(l.Progress[last].Committed) > 0 {
			last = lineage
		}
	}
	if !l.Progress[l.Lineage].Committed.IsZero() {
		last = l.Lineage
	}
	if last != "" {
		l.notePublished(last)
	}
	l.Version = ledgerVersion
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
	}
	// This comes first, since the advice to rewind is of no use while a sibling's files are there.
	if err := f.checkPublished(start, start.inherits(l.Lineage)); err != nil {
		return l, err
	}
	if l.Lineage != start.Lineage {
		if err := f.checkNoRepeat(l, start); err != nil {
			return l, err
		}
	}

	l.handTo(start)
	l.Epoch = min(l.Epoch, start.Epoch)
	if whole {
		l.Epoch = start.Epoch
	}
	return l, nil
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

package output

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"

	"github.com/weir/weir/checkpoint"
)

// Commit publishes the complete parts of txns.
func (f Folder) Commit(txns []Txn) error {
	parts := slices.DeleteFunc(latestParts(txns), func(p txnPart) bool { return p.Open })
	if len(parts) == 0 {
		return nil
	}
	return f.locked(func() error {
		l, err := f.loadLedger()
		if err != nil {
			return err
		}
		if l.Lineage != parts[len(parts)-1].lineage {
			return f.refusef("the folder was emptied, or taken by another run, while the job was writing to it")
		}
		if parts, err = f.unpublished(l, parts); err != nil {
			return err
		}
		return f.publish(l, parts)
	})
}

// Recover publishes the parts of pending, cutting open ones back to what the
// checkpoint holds, and removes all other staged files of the job. A refusal
// changes nothing. A folder that does not exist is left for a writer to create.
//
// Unless subtasks is nil, it concerns only those, and the other writers go on.
func (f Folder) Recover(start Start, subtasks []int, pending []Txn) error {
	plan := func() (ledger, []txnPart, error) {
		l, err := f.admit(start, subtasks == nil)
		if err != nil {
			return l, nil, err
		}
		parts, err := f.unpublished(l, latestParts(pending))
		return l, parts, err
	}
	if _, _, err := plan(); err != nil {
		return err
	}
	if _, err := os.Stat(f.Dir); errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return f.locked(func() error {
		l, parts, err := plan() // again, now that it cannot go out of date
		if err != nil {
			return err
		}
		if err := f.publish(l, parts); err != nil {
			return err
		}
		return f.discard(start, subtasks)
	})
}

type txnPart struct {
	Part
	lineage    string
	checkpoint checkpoint.ID
}

// latestParts returns the last word of txns on each file.
func latestParts(txns []Txn) (parts []txnPart) {
	places := map[string]int{}
	for _, txn := range txns {
		for _, part := range txn.Parts {
			p := txnPart{Part: part, lineage: txn.Lineage, checkpoint: txn.Checkpoint}
			if i, ok := places[p.Name]; ok {
				parts[i] = p
			} else {
				places[p.Name], parts = len(parts), append(parts, p)
			}
		}
	}
	return parts
}

// unpublished returns the parts that are still staged, after making sure that
// they are whole and that the others have been published.
func (f Folder) unpublished(l ledger, parts []txnPart) (staged []txnPart, err error) {
	for _, p := range parts {
		_, err := os.Lstat(f.visible(p.Name))
		visible := err == nil
		if !visible && !errors.Is(err, fs.ErrNotExist) {
			return nil, err
		}
		switch info, err := os.Stat(f.staged(p.Name)); {
		case errors.Is(err, fs.ErrNotExist):
			if !visible && !l.accountsFor(p) {
				return nil, f.refusef("the unfinished file .%s, whose records checkpoint %v counts as written, is gone; if the output folder has changed, go back to the old one; else put the file back, or start afresh", p.Name, p.checkpoint)
			}
		case err != nil:
			return nil, err
		case visible:
			return nil, f.refusef("%s exists already, and is never overwritten; remove it, or .%[1]s if that is a copy", p.Name)
		case info.Size() < p.Size || info.Size() > p.Size && !p.Open:
			return nil, f.refusef("the unfinished file .%s has %d bytes, but had %d at checkpoint %v", p.Name, info.Size(), p.Size, p.checkpoint)
		default:
			staged = append(staged, p)
		}
	}
	return staged, nil
}

// accountsFor reports whether a part may be missing without having been lost.
func (l ledger) accountsFor(p txnPart) bool {
	done, wroteHere := l.Progress[p.lineage]
	switch {
	case !wroteHere:
		return true // an ancestor's, in the folder that the ancestor used
	case p.Open:
		// After a rewind, a later checkpoint may have completed the file.
		return p.checkpoint.Compare(done.Recovered) <= 0 || p.checkpoint.Compare(done.Committed) < 0
	}
	return p.checkpoint.Compare(done.Committed) <= 0
}

// publish records parts in the ledger, and then makes them visible.
func (f Folder) publish(l ledger, parts []txnPart) error {
	for _, p := range parts {
		done := l.Progress[p.lineage]
		done.Committed = newer(done.Committed, p.checkpoint)
		if p.Open {
			done.Recovered = newer(done.Recovered, p.checkpoint)
			if err := f.cut(p.Part); err != nil {
				return err
			}
		}
		l.Progress[p.lineage] = done
	}
	if err := f.storeLedger(l); err != nil {
		return err
	}
	for _, p := range parts {
		if err := f.rename(f.staged(p.Name), f.visible(p.Name)); err != nil {
			return err
		}
	}
	// Also if nothing was renamed: an earlier try may have failed at this step.
	return f.sync(f.Dir)
}

func newer(a, b checkpoint.ID) checkpoint.ID {
	if a.Compare(b) > 0 {
		return a
	}
	return b
}

// cut replaces an open file by a copy of what the checkpoint holds. To truncate it would not
// do: its writer may be in a frozen process, and write on when that wakes.
func (f Folder) cut(p Part) error {
	path, draft := f.staged(p.Name), filepath.Join(f.Dir, ledgerDir, "part.new")
	if err := f.change(func() error { return copyStart(draft, path, p.Size) }); err != nil {
		return err
	}
	if err := f.rename(draft, path); err != nil {
		return err
	}
	return f.sync(f.Dir)
}

func copyStart(to, from string, size int64) error {
	src, err := os.Open(from)
	if err != nil {
		return err
	}
	defer src.Close()
	dst, err := os.Create(to)
	if err != nil {
		return err
	}
	_, err = io.CopyN(dst, src, size)
	return errors.Join(err, dst.Sync(), dst.Close())
}

// discard removes the staged files of earlier starts. Those of other lineages
// stay: they may be the only copy of what some checkpoint counts as written.
func (f Folder) discard(start Start, subtasks []int) error {
	entries, err := os.ReadDir(f.Dir)
	if err != nil {
		return err
	}
	for _, e := range entries {
		m := partPattern.FindStringSubmatch(e.Name())
		if m == nil || m[1] != "." || !start.inherits(m[2]) {
			continue
		}
		if epoch, _ := strconv.ParseUint(m[3], 10, 64); m[2] == start.Lineage && epoch > start.Epoch {
			continue
		}
		if subtask, _ := strconv.Atoi(m[4]); subtasks != nil && !slices.Contains(subtasks, subtask) {
			continue
		}
		if err := f.change(func() error { return os.Remove(f.visible(e.Name())) }); err != nil {
			return err
		}
	}
	return nil
}

package output

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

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
		parts, err = f.unpublished(l, parts)
		if err != nil {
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
		all := latestParts(pending)
		parts, err := f.unpublished(l, all)
		if err == nil && len(parts) == 0 {
			err = f.checkFormerFolders(l, all)
		}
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
	path       string // at which it has been found, staged or held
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

// unpublished returns the parts that are still staged or held, after making sure that
// they are whole and that the others have been published.
func (f Folder) unpublished(l ledger, parts []txnPart) (staged []txnPart, err error) {
	for _, p := range parts {
		_, err := os.Lstat(f.visible(p.Name))
		visible := err == nil
		if !visible && !errors.Is(err, fs.ErrNotExist) {
			return nil, err
		}
		p.path = f.staged(p.Name)
		info, err := os.Stat(p.path)
		if errors.Is(err, fs.ErrNotExist) {
			p.path = f.held(p.Name)
			info, err = os.Stat(p.path)
		}
		switch {
		case errors.Is(err, fs.ErrNotExist):
			if !visible && !l.accountsFor(p) {
				return nil, f.refusef("the unfinished file .%s, whose records checkpoint %v counts as written, is gone; if the output folder has changed, go back to the old one; else put the file back, or start afresh", p.Name, p.checkpoint)
			}
		case err != nil:
			return nil, err
		case visible:
			return nil, f.refusef("%s exists already, and is never overwritten; remove it, or %s if that is a copy", p.Name, p.path)
		case info.Size() < p.Size || info.Size() > p.Size && !p.Open:
			return nil, f.refusef("the unfinished file .%s has %d bytes, but had %d at checkpoint %v", p.Name, info.Size(), p.Size, p.checkpoint)
		default:
			staged = append(staged, p)
		}
	}
	return staged, nil
}

// checkFormerFolders refuses a job that is restored into a new folder while complete
// files of its checkpoint still wait in the old one, where nobody would publish them.
// Open files are left to their writer, which may still run.
func (f Folder) checkFormerFolders(l ledger, parts []txnPart) error {
	for _, p := range parts {
		if _, wroteHere := l.Progress[p.lineage]; wroteHere || p.Open || p.Dir == "" {
			continue
		}
		former := Folder{Dir: p.Dir}
		formerLedger, err := former.loadLedger()
		if err != nil {
			return err
		}
		waiting, err := former.unpublished(formerLedger, []txnPart{p})
		if err != nil {
			return err
		}
		if len(waiting) > 0 {
			return f.refusef("%s, which checkpoint %v counts as written, has not been published in %s; start the job once with that folder", p.Name, p.checkpoint, p.Dir)
		}
	}
	return nil
}

// publish holds parts, records them in the ledger, and then makes them visible.
func (f Folder) publish(l ledger, parts []txnPart) error {
	for _, p := range parts {
		if p.Open {
			if err := f.cut(p); err != nil {
				return err
			}
		}
		if err := f.rename(p.path, f.held(p.Name)); err != nil {
			return err
		}
		l.record(p)
	}
	// This syncs the ledger's folder, and with it the names of the held files.
	if err := f.storeLedger(l); err != nil {
		return err
	}
	for _, p := range parts {
		if err := f.rename(f.held(p.Name), f.visible(p.Name)); errors.Is(err, fs.ErrNotExist) {
			return f.refusef("%s was deleted as it was being published, and its records are lost; leave %s alone", p.Name, ledgerDir)
		} else if err != nil {
			return err
		}
	}
	// Also if nothing was renamed: an earlier try may have failed at this step.
	if err := f.sync(f.Dir); err != nil {
		return err
	}
	return f.sync(filepath.Join(f.Dir, ledgerDir))
}

// cut replaces an open file by a copy of what the checkpoint holds. To truncate it would not
// do: its writer may be in a frozen process, and write on when that wakes.
func (f Folder) cut(p txnPart) error {
	draft := filepath.Join(f.Dir, ledgerDir, "part.new")
	if err := f.change(func() error { return copyStart(draft, p.path, p.Size) }); err != nil {
		return err
	}
	if err := f.rename(draft, p.path); err != nil {
		return err
	}
	return f.sync(filepath.Dir(p.path))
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

// discard removes the staged and held files of earlier starts. Those of other lineages
// stay: they may be the only copy of what some checkpoint counts as written.
func (f Folder) discard(start Start, subtasks []int) error {
	paths, err := f.hidden()
	if err != nil {
		return err
	}
	for path, name := range paths {
		m := partPattern.FindStringSubmatch(name)
		if m == nil || !start.inherits(m[1]) {
			continue
		}
		if epoch, _ := strconv.ParseUint(m[2], 10, 64); m[1] == start.Lineage && epoch > start.Epoch {
			continue
		}
		if subtasks != nil && !slices.Contains(subtasks, subtaskOf(name)) {
			continue
		}
		if err := f.change(func() error { return os.Remove(path) }); err != nil {
			return err
		}
	}
	return nil
}

// hidden maps the paths of the staged and held files to their visible names.
func (f Folder) hidden() (map[string]string, error) {
	staged, stagedErr := os.ReadDir(f.Dir)
	held, heldErr := os.ReadDir(filepath.Join(f.Dir, ledgerDir))
	paths := map[string]string{}
	for _, e := range staged {
		if strings.HasPrefix(e.Name(), ".part-") {
			paths[f.staged(e.Name()[1:])] = e.Name()[1:]
		}
	}
	for _, e := range held {
		if rest, ok := strings.CutSuffix(e.Name(), heldSuffix); ok {
			paths[f.held("part-"+rest)] = "part-" + rest
		}
	}
	return paths, errors.Join(stagedErr, heldErr)
}

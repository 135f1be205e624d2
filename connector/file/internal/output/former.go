package output

import (
	"cmp"
	"maps"
	"slices"
)

// checkFormerFolders refuses a job that is restored into a new folder while records of its
// checkpoint still wait in the old one, where perhaps nobody would publish them.
func (f Folder) checkFormerFolders(l ledger, parts []txnPart) error {
	byDir := map[string][]txnPart{}
	for _, p := range parts {
		dir := cmp.Or(p.Dir, p.spool.Dir)
		if _, wroteHere := l.Progress[p.lineage]; !wroteHere && dir != "" {
			byDir[dir] = append(byDir[dir], p)
		}
	}
	for _, dir := range slices.Sorted(maps.Keys(byDir)) {
		former, err := Open(f.ctx, dir, nil)
		if err != nil {
			return err
		}
		waiting, err := former.leftBehind(byDir[dir])
		if err != nil {
			return err
		}
		if len(waiting) > 0 {
			p := waiting[0]
			return f.refusef("%s, which checkpoint %v counts as written, has not been published in %s; "+
				"start the job once with that folder, or restore it from a savepoint", p.Name, p.checkpoint, dir)
		}
	}
	return nil
}

// leftBehind returns the parts that the folder has yet to publish.
func (f Folder) leftBehind(parts []txnPart) ([]txnPart, error) {
	l, err := f.loadLedger()
	if err != nil {
		return nil, err
	}
	waiting, err := f.unpublished(l, parts)
	if err != nil || len(waiting) == 0 {
		return nil, err
	}
	segments, err := f.medium().spool().List(f.ctx, spoolDir)
	if err != nil {
		return nil, err
	}
	// A writer that went on may have completed a part, and a consumer taken it. Then its spool is spent.
	isSpent := func(p txnPart) bool {
		writer, _ := cutCounter(p.Name)
		return !p.presence.isUnpublished() && !slices.ContainsFunc(segments, func(segment string) bool {
			prefix, offset := cutCounter(asPartName(segment))
			return prefix == writer && int64(offset) < p.spool.End
		})
	}
	return slices.DeleteFunc(waiting, isSpent), nil
}

package input

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/weir/weir/connector/internal/objects"
)

const (
	// startID names the split that a job gets when it first follows its files. Rotated files
	// that turn up after that are input. It has the ID of the source's folder.
	startID = "start"
	// retireTime is how long a file that has been read must be missing to count as gone.
	retireTime = 2 * time.Second
)

// A Listing mirrors the root package's.
type Listing struct {
	Splits   []Split
	Forget   []string
	Warnings []string
}

// A listing is one call of Splits.
type listing struct {
	finder
	*survey
	result Listing
	before *Memory
	// These replace those of the memory.
	traces    map[traceKey]trace
	strangers map[string]stranger

	start    *Split // nil unless an earlier listing has followed the files
	lastFile int
	// owners has, for each file that is accounted for, the last position in it.
	owners map[*entry]*Position
	owned  entrySet
	// reserved are those of them that a reader may yet choose, or not.
	reserved map[*entry]bool
	// originals has the last positions of all files, by the names that their copies are named after.
	originals map[string][]*Position
	positions []*Position // those that are yet to be entered there
}

func (s finder) newSurvey() (*survey, error) { return newSurvey(s.Path, s.reads, s.Filters) }

// splits is [Source.Splits].
func (s finder) splits(ctx context.Context, known []Split, memory *Memory) (Listing, error) {
	if !s.Follow {
		*memory = Memory{warned: memory.warned}
	} else if memory.canSkip(known) {
		return Listing{}, nil
	}
	v, err := s.newSurvey()
	if err != nil {
		return Listing{}, err
	}
	if len(known) == 0 && !s.Follow && !slices.ContainsFunc(v.files, func(e *entry) bool { return e.role == wanted }) {
		return Listing{}, v.nothingFound(new(objects.Warned).Warnings(v.omissions))
	}

	all, start := histories(known)
	l := listing{
		finder: s, survey: v, before: memory, start: start, lastFile: memory.lastFile,
		traces: make(map[traceKey]trace, len(all)), strangers: map[string]stranger{},
		owners: make(map[*entry]*Position, len(all)), owned: make(entrySet, len(all)),
		reserved: map[*entry]bool{}, originals: map[string][]*Position{},
	}
	for _, split := range known {
		l.lastFile = max(l.lastFile, split.Position.File)
		if split.Position.OpenEnded && !split.Done && split.Endless != s.Follow {
			split.Endless = s.Follow
			l.add(split)
		}
	}
	if err := l.findKnown(ctx, all); err != nil {
		return Listing{}, err
	}
	if err := l.admitNew(ctx); err != nil {
		return Listing{}, err
	}
	if s.Follow && start == nil {
		l.add(Split{ID: startID, Position: Position{ID: FileID{Inode: v.rootInode()}}, Done: true})
	}

	l.result.Warnings = memory.warned.Warnings(v.omissions)
	memory.traces = l.traces
	memory.strangers = l.strangers
	memory.lastFile = l.lastFile
	memory.noteListing(v, known, len(l.result.Splits) > 0)
	return l.result, nil
}

func (l *listing) add(splits ...Split) { l.result.Splits = append(l.result.Splits, splits...) }

func (v *survey) rootInode() uint64 {
	if len(v.folders) == 0 {
		return 0
	}
	return v.folders[0].inode
}

// findKnown pairs histories with files. Each kind of suspect is tried for all histories
// before the next, so that a guess never takes the file of a history that is sure of it.
func (l *listing) findKnown(ctx context.Context, all []history) error {
	var missing, gone []history
	for _, h := range all {
		if h.isRetired() {
			gone = append(gone, h)
			continue
		}
		l.positions = append(l.positions, h.end())
		if !l.isUnchanged(h) {
			missing = append(missing, h)
		}
	}
	// The generations of a log that is truncated have one ID, and the file is the newest.
	slices.Reverse(missing)
	for _, suspects := range []func(Position) []suspect{l.renames, l.substitutes, l.shortCopies, l.lookalikes} {
		var rest []history
		for _, h := range missing {
			found, err := l.claim(ctx, h, suspects)
			if err != nil {
				return err
			}
			if !found {
				rest = append(rest, h)
			}
		}
		// Of two files that start alike, the shorter could pass for the longer.
		slices.SortStableFunc(rest, func(a, b history) int { return cmp.Compare(b.last().Position.Stamp.To, a.last().Position.Stamp.To) })
		missing = rest
	}
	if err := l.findReturned(ctx, gone); err != nil {
		return err
	}
	for _, h := range missing {
		if err := l.miss(h); err != nil {
			return err
		}
	}
	return nil
}

// isUnchanged claims the file of a history if both are as the last listing has left them.
func (l *listing) isUnchanged(h history) bool {
	p := h.end()
	t := l.before.traces[keyOf(*p)]
	e := l.byName[t.name]
	t.last.Position.Cursor = p.Cursor // reading changes nothing about a file
	if t.info == nil || t.last != h.last() || e == nil || e.role == bystander || !unchanged(t.info, e.info) {
		return false
	}
	l.traces[keyOf(*p)] = t
	l.own(e, p)
	return true
}

func (l *listing) own(e *entry, p *Position) {
	l.owners[e] = p
	l.owned.add(e)
}

// lookalikes returns the suspects for a position without a file's ID, as the first release
// stored them. Its file may have been renamed to anything.
func (l *listing) lookalikes(p Position) (suspects []suspect) {
	if p.ID.Inode != 0 || !l.before.traces[keyOf(p)].missedAt.IsZero() {
		return nil
	}
	for _, e := range l.files {
		if e.role != bystander && l.owners[e] == nil && e.info.Size() >= p.Stamp.To {
			suspects = append(suspects, suspect{e, anyName})
		}
	}
	return suspects
}

// claim looks for the file of a history among some suspects, and lists what it has gained.
func (l *listing) claim(ctx context.Context, h history, suspects func(Position) []suspect) (found bool, err error) {
	last := h.last()
	p := last.Position
	before, seen := l.before.traces[keyOf(p)]
	p.Vacated = p.Vacated || before.vacated
	// The reader of an unfinished split keeps a closer watch.
	thorough := !seen || last.Done && (p.OpenEnded || before.last.Done)

	for _, s := range suspects(p) {
		owner := l.owners[s.entry]
		taken := owner != nil && !l.reserved[s.entry]
		// A reader keeps to its file wherever that goes. After that it can leave the input.
		if taken && (last.Done || s.kin != sameFile || !owner.ID.is(p.ID)) || s.role == bystander && last.Done {
			continue
		}
		c, err := l.try(s, p, thorough)
		if isMismatch(err) {
			continue
		} else if err != nil {
			return false, err
		}
		if thorough {
			err = h.checkEarlier(ctx, c)
		}
		if err == nil {
			err = l.resume(ctx, h, s, c)
		}
		changedMeanwhile := err != nil && l.Follow && isMismatch(p.Stamp.check(c, c.size, false))
		c.close()
		if err != nil && !changedMeanwhile {
			return false, objects.InFile(c.path, err)
		}
		l.own(s.entry, h.end())
		found = true
		// The reader knows more of the file than the checkpoint, and may choose a later suspect.
		l.reserved[s.entry] = l.Follow && h.isOpen() && s.kin != sameFile
		if !l.reserved[s.entry] {
			break
		}
	}
	return found, nil
}

// resume lists what the file of a history has gained, and notes where it is now.
func (l *listing) resume(ctx context.Context, h history, s suspect, c *content) error {
	last := h.last()
	key := keyOf(last.Position)
	t := trace{name: s.name, info: c.info, last: last, appearedAt: l.before.traces[key].appearedAt}
	if s.kin != sameFile && l.Follow && h.isOpen() {
		t.info = nil // there may be more suspects to keep
	}
	// Only the listing finds a file by its bytes alone, so the reader will end without it.
	if h.isOpen() && (l.Follow || s.kin != anyName) {
		l.traces[key] = t
		return nil
	}

	p := last.Position
	p.Followed = p.Followed || l.Follow
	if err := p.moveTo(c); err != nil {
		return err
	}
	if s.role == wanted && p.MovedTo != "" && !l.isCopyName(s.name, last.Position) {
		p.Name, p.MovedTo = p.MovedTo, "" // it was renamed, not rotated
	}
	var splits []Split
	if c.size > p.Stamp.To && !p.Skipped {
		var err error
		splits, err = l.divide(ctx, l.place, c, p)
		if err != nil {
			return err
		}
	}
	if len(splits) == 0 && last.Done && (c.renamed || h.isRetired() || l.Follow && p.ID != last.Position.ID) {
		splits = append(splits, note(p))
		if h.isRetired() {
			splits[0].ID = last.ID + "-back" // The usual ID may be a forgotten one.
		}
		if l.Follow && last.Position.Stamp.From == last.Position.Stamp.To && splits[0].ID != last.ID {
			l.result.Forget = append(l.result.Forget, last.ID) // an earlier note
		}
	}
	if len(splits) > 0 {
		t.last = splits[len(splits)-1]
	}
	l.add(splits...)
	l.traces[keyOf(t.last.Position)] = t
	return nil
}

func (v *survey) isCopyName(name string, of Position) bool {
	names := v.namesOf(of)
	return slices.ContainsFunc(v.originalsOf(name), func(original string) bool { return slices.Contains(names, original) })
}

// note returns a split without bytes, which has the job remember the end of a file.
func note(p Position) Split {
	p.Stamp.From, p.Stamp.Sum = p.Stamp.To, 0
	return Split{ID: fmt.Sprintf("%s#%d.%d", splitID(p), p.ID.Inode, p.ID.Born), Position: p, Done: true}
}

// miss deals with a history whose bytes are nowhere.
func (l *listing) miss(h history) error {
	p := h.last().Position
	p.Followed = p.Followed || l.Follow
	before := l.before.traces[keyOf(p)]
	home := l.byName[l.home(p)]
	t := trace{missedAt: cmp.Or(before.missedAt, time.Now()), vacated: before.vacated}
	missedBefore := !before.missedAt.IsZero()
	if l.isUnmounted(p) {
		l.traces[keyOf(p)] = trace{}
		if !l.Follow && !h.isDone() {
			return objects.InFile(l.locate(l.home(p)), objects.ErrVanished)
		}
		l.omissions = append(l.omissions, objects.Omission{Path: l.Path, Reason: "it has gone as a whole, and may come back"})
		return nil
	}
	t.vacated = t.vacated || missedBefore && home == nil && !h.isOpen()
	p.Vacated = p.Vacated || t.vacated
	l.traces[keyOf(p)] = t

	succeeded := home != nil && l.owners[home] == nil
	if succeeded {
		// A survey can miss a file that is renamed under it, so a running job looks twice.
		if err := l.checkSuccessor(p); err != nil && l.Follow && !missedBefore {
			l.own(home, &p)
		} else if err != nil {
			return err
		}
	}
	switch {
	case !p.Followed && (!h.mayVanish() || h.isOpen() && l.kind == oneFile && home == nil):
		return objects.InFile(l.locate(l.home(p)), objects.ErrVanished)
	case !l.Follow || !h.isDone() || time.Since(t.missedAt) < retireTime:
		return nil
	}
	l.retire(h)
	if home != nil && home.role == wanted && !p.Vacated && p.MovedTo == "" && !p.Packed {
		l.omissions = append(l.omissions, objects.Omission{
			Path:   fmt.Sprintf("whatever the earlier %s held after byte %d", home.path, p.Stamp.To),
			Reason: "it was truncated or replaced, and no rotated copy of it is left",
		})
	}
	return nil
}

// isUnmounted reports whether the folder of a position's file seems to be away as a whole.
// Its files must not be forgotten, or they would be read again when it comes back.
func (l *listing) isUnmounted(p Position) bool {
	// An unused mount point is another folder, and empty.
	return l.isAway(p) || len(l.files) == 0 && l.start != nil && l.start.Position.ID.Inode != 0 && l.start.Position.ID.Inode != l.rootInode()
}

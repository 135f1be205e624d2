package input

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"maps"
	"os"
	"slices"
)

// A history is the splits of one file, in order.
type history []Split

func (h history) last() Split { return h[len(h)-1] }

func histories(known []Split) []history {
	byFile := map[int]history{}
	for _, split := range known {
		byFile[split.Position.File] = append(byFile[split.Position.File], split)
	}
	var all []history
	for _, file := range slices.Sorted(maps.Keys(byFile)) {
		h := byFile[file]
		slices.SortFunc(h, func(a, b Split) int { return cmp.Compare(a.Position.Stamp.From, b.Position.Stamp.From) })
		all = append(all, h)
	}
	return all
}

// mayVanish reports whether nothing is lost if the file is gone.
func (h history) mayVanish(p place) bool {
	return !slices.ContainsFunc(h, func(s Split) bool { return !s.Done && !s.Position.mayVanish(p) })
}

// A followed file has no end, but files that have been read must be allowed to
// leave a folder. The only file of a source is expected to stay.
func (p Position) mayVanish(from place) bool {
	return p.caughtUp() && (!p.OpenEnded || from.kind != oneFile)
}

// check returns an error unless the file holds what the history stamped.
func (h history) check(ctx context.Context, file *os.File, size int64, thorough bool) error {
	if err := h.last().Position.Stamp.check(file, size, false); err != nil || !thorough {
		return err
	}
	for _, split := range h {
		if err := cmp.Or(ctx.Err(), split.Position.Stamp.check(file, size, true)); err != nil {
			return err
		}
	}
	return nil
}

// Memory spares a source that follows its input from examining files that have
// not changed since the last listing. The zero value knows nothing.
type Memory struct {
	files map[string]sighting
}

type sighting struct {
	info os.FileInfo
	// settled says that the file had nothing to add to after, which is the last
	// split of its history, if it has one.
	settled bool
	after   Split
}

// Splits checks the known splits against the files, and returns the new ones,
// and those that may have changed between endless and not.
func (s Source[T]) Splits(ctx context.Context, known []Split, memory *Memory) ([]Split, error) {
	where := resolve(s.Path)
	entries, err := where.list(s.Format.Reads)
	if err != nil {
		return nil, err
	}
	if len(entries) == 0 && len(known) == 0 && !s.Follow {
		return nil, where.nothingFound()
	}
	l := listing[T]{Source: s, present: map[string]history{}, lasts: map[Split]bool{}, nextFile: 1}
	if s.Follow {
		l.before = memory.files
	}
	if err := l.match(where, entries, histories(known)); err != nil {
		return nil, err
	}

	var splits []Split
	for _, split := range known {
		if split.Position.OpenEnded && !split.Done {
			split.Endless = s.Follow
			splits = append(splits, split)
		}
	}
	now := make(map[string]sighting, len(entries))
	for _, e := range entries {
		fresh, seen, err := l.examine(ctx, e)
		if s.Follow && errors.Is(err, fs.ErrNotExist) {
			continue // moved away just now
		} else if err != nil {
			return nil, inFile(e.path, err)
		}
		splits, now[e.name] = append(splits, fresh...), seen
	}
	memory.files = now
	return splits, nil
}

// A listing is one call of Splits.
type listing[T any] struct {
	Source[T]
	before   map[string]sighting // nil at the first listing
	present  map[string]history  // by name
	gone     []history
	lasts    map[Split]bool
	nextFile int
}

// match pairs histories with entries by name.
func (l *listing[T]) match(where place, entries []entry, all []history) error {
	if where.kind == oneFile && len(entries) == 1 && len(all) == 1 {
		entries[0].name = all[0].last().Position.Name
	}
	for _, e := range entries {
		l.present[e.name] = nil
	}
	for _, h := range all {
		last := h.last()
		l.lasts[last], l.nextFile = true, last.Position.File+1
		if _, ok := l.present[last.Position.Name]; ok {
			l.present[last.Position.Name] = h
			continue
		}
		// Later on, readers are ahead of known, so it is for them to complain.
		if l.before == nil && !h.mayVanish(where) {
			return inFile(where.locate(last.Position.Name), errVanished)
		}
		l.gone = append(l.gone, h)
	}
	return nil
}

// examine returns the splits for what no known split covers in a file.
func (l *listing[T]) examine(ctx context.Context, e entry) ([]Split, sighting, error) {
	before, seen := l.before[e.name]
	same := seen && unchanged(before.info, e.info)
	if same && before.settled && (before.after == Split{} || l.lasts[before.after]) {
		return nil, before, nil
	}
	file, info, err := openFile(e.path)
	if err != nil {
		return nil, sighting{}, err
	}
	defer func() { _ = file.Close() }() // only ever read

	h := l.present[e.name]
	renamed := h == nil
	if renamed {
		h, err = l.formerSelf(ctx, file, info.Size())
	} else if !same {
		// The reader of an unfinished split keeps a closer watch.
		err = h.check(ctx, file, info.Size(), !seen || h.last().Done)
	}
	if err != nil {
		return nil, sighting{}, err
	}

	now := sighting{info: info, settled: true}
	from := Position{File: l.nextFile}
	if h != nil {
		now.after = h.last()
		from = now.after.Position
		// A reader that follows keeps its file open through a rename.
		stillRead := from.OpenEnded && !now.after.Done && (!renamed || l.Follow)
		if stillRead || info.Size() == from.Stamp.To {
			return nil, now, nil
		}
	}
	from.Name = e.name
	splits, err := l.divide(ctx, file, info, from)
	if now.settled = len(splits) == 0; h == nil && !now.settled {
		l.nextFile++
	}
	return splits, now, err
}

// formerSelf returns the history of a file that has gone, if the given one
// starts with all its bytes, and so is that file under a new name.
func (l *listing[T]) formerSelf(ctx context.Context, file *os.File, size int64) (history, error) {
	best := -1
	for i, h := range l.gone {
		if best >= 0 && h.last().Position.Stamp.To <= l.gone[best].last().Position.Stamp.To {
			continue
		}
		if err := h.check(ctx, file, size, true); err == nil {
			best = i
		} else if !errors.Is(err, errShrank) && !errors.Is(err, errReplaced) {
			return nil, err
		}
	}
	if best < 0 {
		return nil, nil
	}
	h := l.gone[best]
	l.gone = slices.Delete(l.gone, best, best+1)
	return h, nil
}

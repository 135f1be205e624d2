package objects

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/weir/weir"
	"github.com/weir/weir/connector/internal/partition"
	"github.com/weir/weir/restart"
	"github.com/weir/weir/storage"
)

const (
	// A source that follows lists its files at these intervals, or after perFile for each if that is longer.
	localInterval  = 500 * time.Millisecond
	remoteInterval = 2 * time.Second
	perFile        = time.Millisecond
	// forgetTime is how long a file that has been read must be gone to be forgotten.
	forgetTime = time.Minute
	// maxAbsent is the number of files that are remembered for longer, in case they come back.
	// Their splits are in every checkpoint and listing.
	maxAbsent = 1000
	// atOnce is the number of new files that are examined side by side.
	atOnce = 16
)

// A Stamp is how a position names its file. Checkpoints store it.
type Stamp struct {
	Name string
	// Version is the store's when the file was listed. If it differs, Sum tells whether the contents do.
	Version, Sum string
}

// ErrUnfinished is what a file that is still being written looks like. A source that follows waits for it.
var ErrUnfinished = restart.Permanent(errors.New("it is cut short, or still being written"))

// A Format divides files into splits whose positions are of type P.
type Format[P any] struct {
	// Reads picks the files of a folder.
	Reads func(name string) bool
	// Divide returns the splits of a file, without IDs. It is called concurrently.
	Divide func(ctx context.Context, f *File) ([]weir.Split[P], error)
	// Stamp returns that of a position.
	Stamp func(P) Stamp
}

// A Query says which files to list.
type Query struct {
	Path    string
	Follow  bool
	Filters partition.Filters
}

// A Lister lists the splits of one source. The zero value is ready for use. It may outlast a restart
// from a checkpoint, so what it remembers never stands in for the known splits.
type Lister[P any] struct {
	mu     sync.Mutex
	warned Warned
	// examined has the files whose version no split has, though they have been looked into.
	examined map[storage.Object]verdict
	// goneSince has, by their IDs, when splits were first found to have lost their files.
	goneSince map[string]time.Time
}

// A verdict is what a look into a file has found.
type verdict struct {
	// sum is empty if the file has no splits.
	sum        string
	unfinished bool
}

// A listing is one call of [Lister.Splits].
type listing[P any] struct {
	Query
	Format[P]
	survey
	// known has the known splits by the names of their files.
	known map[string][]weir.Split[P]
	// departed has the known files that are no longer where they were, nor under another known name.
	departed map[identity]bool
}

// An identity is what stays the same when a file is renamed. In another partition, its rows are others.
type identity struct{ version, sum, partition string }

func identityOf(s Stamp) identity {
	return identity{s.Version, s.Sum, fmt.Sprint(partition.Values(path.Dir(s.Name)))}
}

// Splits is [weir.Source.Splits].
func (l *Lister[P]) Splits(ctx context.Context, q Query, format Format[P], known []weir.Split[P]) (result weir.Listing[P], _ error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	s, err := resolve(ctx, q.Path)
	if err != nil {
		return result, err
	}
	now := listing[P]{Query: q, Format: format, survey: survey{set: s, reads: format.Reads, filters: q.Filters}, known: map[string][]weir.Split[P]{}}
	if err := now.look(ctx); err != nil {
		return result, err
	}
	if len(now.files)+len(known) == 0 && !q.Follow {
		reasons := slices.Insert(new(Warned).Warnings(now.omissions), 0, "there is no file to read")
		return result, restart.Permanent(fmt.Errorf("%s: %s", q.Path, strings.Join(reasons, "; ")))
	}
	for _, split := range known {
		name := format.Stamp(split.Position).Name
		now.known[name] = append(now.known[name], split)
	}
	now.findDeparted(l.examined)

	fresh, verdicts, err := now.examineAll(ctx, l.examined)
	if err != nil {
		return result, err
	}
	l.examined = map[storage.Object]verdict{}
	for i, o := range now.files {
		if verdicts[i] != nil {
			l.examined[o] = *verdicts[i]
		}
		if l.examined[o].unfinished {
			now.omit(o.Name, "it is not complete yet")
		}
		result.Splits = append(result.Splits, fresh[i]...)
	}
	result.Warnings = l.warned.Warnings(now.omissions)
	if q.Follow {
		result.Forget = l.toForget(now.gone(l.examined))
		result.CaughtUp = true
		result.Again = max(localInterval, perFile*time.Duration(len(now.files)))
		if storage.IsURL(q.Path) {
			result.Again = max(result.Again, remoteInterval)
		}
	}
	return result, nil
}

// toForget returns the IDs that every listing has had as gone for the forgetTime, but for those of
// the files that have been absent for the shortest time.
func (l *Lister[P]) toForget(absent [][]string, replaced []string) []string {
	since, now := map[string]time.Time{}, time.Now()
	for _, id := range append(slices.Concat(absent...), replaced...) {
		since[id] = cmp.Or(l.goneSince[id], now)
	}
	l.goneSince = since
	// After a restart all times are the same. Later files tend to have later names.
	slices.SortFunc(absent, func(a, b []string) int {
		return cmp.Or(since[a[0]].Compare(since[b[0]]), cmp.Compare(a[0], b[0]))
	})
	oldest := absent[:max(0, len(absent)-maxAbsent)]
	return slices.DeleteFunc(append(slices.Concat(oldest...), replaced...), func(id string) bool { return now.Sub(since[id]) < forgetTime })
}

// findDeparted notes the known files that may have been renamed. An earlier verdict has the version of
// one that was touched.
func (l *listing[P]) findDeparted(earlier map[storage.Object]verdict) {
	// Objects cannot be renamed, and a copy cannot be told from new input with the same bytes.
	if storage.IsURL(l.Path) {
		return
	}
	l.departed = map[identity]bool{}
	versions := make(map[string]string, len(l.files))
	for _, o := range l.files {
		versions[o.Name] = o.Version
	}
	consider := func(s Stamp) {
		// One name under which it is present settles the matter.
		id := identityOf(s)
		departed, seen := l.departed[id]
		l.departed[id] = versions[s.Name] != s.Version && (departed || !seen)
	}
	for _, splits := range l.known {
		for _, split := range splits {
			consider(l.Stamp(split.Position))
		}
	}
	for o, v := range earlier {
		if l.knowsSum(o.Name, v.sum) {
			consider(Stamp{o.Name, o.Version, v.sum})
		}
	}
}

// examineAll returns, for each file, its splits if they are new, and a verdict unless a known split has
// its version.
func (l *listing[P]) examineAll(ctx context.Context, earlier map[storage.Object]verdict) ([][]weir.Split[P], []*verdict, error) {
	fresh, verdicts := make([][]weir.Split[P], len(l.files)), make([]*verdict, len(l.files))
	g, ctx := errgroup.WithContext(ctx)
	g.SetLimit(atOnce)
	for i, o := range l.files {
		if l.knows(o.Name, func(s Stamp) bool { return s.Version == o.Version }) {
			continue
		}
		if v, ok := earlier[o]; ok && (v.sum == "" || l.knowsSum(o.Name, v.sum)) {
			verdicts[i] = &v
			continue
		}
		verdicts[i] = new(verdict)
		g.Go(func() (err error) {
			fresh[i], *verdicts[i], err = l.examine(ctx, o)
			return InFile(l.store.location(o.Name), err)
		})
	}
	return fresh, verdicts, g.Wait()
}

func (l *listing[P]) knows(name string, matches func(Stamp) bool) bool {
	return slices.ContainsFunc(l.known[name], func(s weir.Split[P]) bool { return matches(l.Stamp(s.Position)) })
}

func (l *listing[P]) knowsSum(name, sum string) bool {
	return l.knows(name, func(s Stamp) bool { return s.Sum == sum })
}

func (l *listing[P]) examine(ctx context.Context, o storage.Object) (splits []weir.Split[P], v verdict, _ error) {
	f, err := l.store.open(ctx, o)
	if err == nil {
		splits, err = l.Divide(ctx, f)
		err = errors.Join(err, f.Close())
	}
	switch changing := errors.Is(err, fs.ErrNotExist) || errors.Is(err, ErrVanished) || errors.Is(err, ErrReplaced); {
	case l.Follow && changing:
		// The next listing sees what has become of it. This sum matches none, so it looks again.
		return nil, verdict{sum: "changing"}, nil
	case l.Follow && errors.Is(err, ErrUnfinished) && !f.Remote:
		return nil, verdict{unfinished: true}, nil
	case err != nil:
		return nil, v, err
	case len(splits) > 0:
		v.sum = l.Stamp(splits[0].Position).Sum
	}
	if l.knowsSum(o.Name, v.sum) {
		return nil, v, nil // It has only been touched, or copied back.
	}
	if len(l.known[o.Name]) > 0 && !l.Follow {
		return nil, v, ErrReplaced
	}
	for i := range splits {
		splits[i].ID = fmt.Sprintf("%s#%s@%d", strings.ToValidUTF8(o.Name, "?"), v.sum, i)
		// The rows of a renamed file belong to the splits of its old name. These only remember the new one.
		splits[i].Done = l.departed[identityOf(Stamp{o.Name, o.Version, v.sum})]
	}
	return splits, v, nil
}

// gone returns the IDs of the splits of files that have been read: by file for those that are
// absent, and together for those whose names other files have taken.
func (l *listing[P]) gone(examined map[storage.Object]verdict) (absent [][]string, replaced []string) {
	// A folder without any file may be a mount that will come back.
	if len(l.files) == 0 {
		return nil, nil
	}
	present := make(map[string]storage.Object, len(l.files))
	for _, o := range l.files {
		present[o.Name] = o
	}
	for name, splits := range l.known {
		// If only some of its splits were forgotten, a file that came back would be read in part.
		if slices.ContainsFunc(splits, func(s weir.Split[P]) bool { return !s.Done }) {
			continue
		}
		o, there := present[name]
		var ids []string
		for _, s := range splits {
			stamp := l.Stamp(s.Position)
			// Only a known successor shows that the file is another one now.
			hasSuccessor := there && stamp.Version != o.Version && l.knows(name, func(other Stamp) bool {
				return other.Sum != stamp.Sum && (other.Version == o.Version || other.Sum == examined[o].sum)
			})
			if !there || hasSuccessor {
				ids = append(ids, s.ID)
			}
		}
		if there {
			replaced = append(replaced, ids...)
		} else {
			absent = append(absent, ids)
		}
	}
	return absent, replaced
}

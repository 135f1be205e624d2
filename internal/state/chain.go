package state

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/weir/weir/internal/base/threshold"
	"github.com/weir/weir/internal/checkpoint/snapshot"
)

// A chain is the files that hold a space in an incremental checkpoint, if its backend is not on
// disk. It never changes: each checkpoint makes a new one, which shares most files with the last.
//
// A checkpoint adds a link with the entries that have changed. For a few key groups it writes an
// image instead, which makes all that earlier links hold of them obsolete. Those with the oldest
// images go first, so the oldest link is soon dropped, and no checkpoint has to write everything.
// How many are rewritten follows from three rules.
//
//   - Each byte of changes earns the credit to rewrite rewriteFactor bytes. One round through the
//     key groups therefore adds changes of at most a quarter of the state, which bounds the chain's
//     size and the time of a restore. An image that is replaced out of turn counts as changes. The
//     barrier has to estimate the other changes, and the next checkpoint makes up for a shortfall.
//     Growth makes nothing obsolete, so it counts as part of the image and not as changes.
//   - However little changes, a round takes at most MaxChain links.
//   - A key group that has had changes to half of its entries is rewritten out of turn. That covers
//     state that all keeps changing, and state that shrinks.
type chain struct {
	files []snapshot.File
	// images is by key group, counted from the start of the space's range.
	images []image
	// credit is the bytes that earlier checkpoints could have rewritten, and did not.
	credit int64
	// entryBytes is the mean size of the latest changes, by which the barrier estimates the next.
	entryBytes int64
	// growthBytes is the mean size of the latest growth. A change is taken to make at least as much
	// obsolete, since it may be a small value that replaces a large one.
	growthBytes int64
}

const rewriteFactor = 4

// An image is what a chain knows of the newest one of a key group.
type image struct {
	// link is an index into the chain's files.
	link int
	// bytes includes the growth that later links hold, and changes counts their other entries.
	bytes   int64
	changes int
	// resets is the space's count for the group at the image's barrier.
	resets int
}

// An increment is the plan for one checkpoint.
type increment struct {
	// next is the new chain, but for the new files and the places and sizes of the new images.
	next chain
	// rewritten says which key groups get an image.
	rewritten []bool
	// counts has, for each, the number of entries that are frozen, without the growth.
	counts []int
	// shards are the frozen ones of each key group.
	shards [][]*frozenShard
	// expected is the barrier's estimate of the bytes of changes.
	expected int64
	// These sum up what has been written.
	images, changes, growth volume
}

type volume struct{ bytes, entries int64 }

func (v volume) mean() int64 { return v.bytes / max(1, v.entries) }

// plan decides what the next checkpoint writes. c is nil if there is no chain yet. The result is
// nil if nothing has changed.
func (c *chain) plan(tallies []tally, resets []int, limits *threshold.Set) *increment {
	n := len(tallies)
	inc := &increment{rewritten: make([]bool, n), counts: make([]int, n), shards: make([][]*frozenShard, n)}
	inc.next.images = make([]image, n)
	if c != nil {
		changed := false
		var replaced int64
		for g, t := range tallies {
			im := c.images[g]
			changed = changed || t.unsaved > 0 || im.resets != resets[g]
			inc.rewritten[g] = im.resets != resets[g] || 2*(im.changes+t.changes()) > t.entries
			if inc.rewritten[g] {
				replaced += im.bytes
			} else {
				inc.expected += int64(t.changes()) * max(c.entryBytes, c.growthBytes)
			}
		}
		if !changed {
			return nil
		}
		inc.next.files = slices.Clone(c.files)
		inc.next.entryBytes = c.entryBytes
		inc.next.growthBytes = c.growthBytes
		copy(inc.next.images, c.images)
		earned := max(rewriteFactor*(replaced+inc.expected), limits.MinRewrite)
		inc.next.credit = c.takeTurns(inc.rewritten, c.credit+earned, limits.MaxChain)
	}
	for g, t := range tallies {
		im := &inc.next.images[g]
		im.changes += t.changes()
		inc.counts[g] = t.changes()
		if c == nil || inc.rewritten[g] {
			inc.rewritten[g] = true
			inc.counts[g] = t.entries
			*im = image{resets: resets[g]}
		} else {
			inc.growth.entries += int64(t.grown)
		}
	}
	return inc
}

// takeTurns marks the key groups whose turn it is, and returns the credit that is left.
func (c *chain) takeTurns(inTurn []bool, credit int64, maxChain int) int64 {
	n := len(c.images)
	oldestFirst := make([]int, n)
	for g := range oldestFirst {
		oldestFirst[g] = g
	}
	slices.SortStableFunc(oldestFirst, func(a, b int) int { return cmp.Compare(c.images[a].link, c.images[b].link) })
	// At an even pace of n in MaxChain, this many must go now for each to be in time.
	due := 0
	for i, g := range oldestFirst {
		age := len(c.files) - c.images[g].link
		due = max(due, i+1-n+age*n/maxChain)
	}
	for i, g := range oldestFirst {
		if i >= due && c.images[g].bytes > credit {
			return credit
		}
		inTurn[g] = true
		credit = max(0, credit-c.images[g].bytes)
	}
	return 0
}

// write adds the increment's files, and returns the new chain and the bytes written.
//
// No file holds the images of more than half of the key groups, unless it is small. It would stay
// until the next round had rewritten nearly all the state, and the chain would pass twice its size.
func (inc *increment) write(ctx context.Context, to Destination, limits *threshold.Set) (*chain, int64, error) {
	next := &inc.next
	whole := !slices.Contains(inc.rewritten, false)
	upload := snapshot.Upload // Later checkpoints would each repeat a file that is inside the metadata.
	if whole {
		upload = snapshot.Pack
	}
	var uploaded int64
	for g, part := 0, 0; g < len(inc.shards); part++ {
		name := "entries"
		if part > 0 {
			limits.Cross(threshold.LinkSplit)
			name = fmt.Sprint(part, ".entries")
		}
		f, err := writeEntries(ctx, upload, to, name, limits, func(out *entryFile) error {
			for images := 0; g < len(inc.shards) && (2*images < len(inc.shards) || out.bytes <= limits.MinRewrite); g++ {
				if err := inc.writeGroup(out, g); err != nil {
					return err
				}
				if inc.rewritten[g] {
					images++
				}
			}
			return nil
		})
		if err != nil {
			return nil, 0, err
		}
		next.files = append(next.files, f)
		uploaded += f.Size
	}
	// Changes tell best what the next ones will be like.
	next.entryBytes = cmp.Or(inc.changes.mean(), inc.images.mean(), next.entryBytes)
	next.growthBytes = cmp.Or(inc.growth.mean(), next.growthBytes)
	if whole {
		next.credit = 0
	} else {
		limits.Cross(threshold.ChangesWritten)
		next.credit += rewriteFactor * max(0, inc.changes.bytes-inc.expected)
	}
	if next.dropObsolete() && !whole {
		limits.Cross(threshold.LinkDropped)
	}
	return next, uploaded, nil
}

func (inc *increment) writeGroup(out *entryFile, g int) error {
	before := out.bytes
	if err := out.addFrozen(inc.shards[g]); err != nil {
		return err
	}
	var grown int64
	for _, shard := range inc.shards[g] {
		grown += shard.grownBytes.Load()
	}
	inc.growth.bytes += grown
	inc.next.images[g].bytes += grown
	kind := &inc.changes
	if inc.rewritten[g] {
		kind = &inc.images
		inc.next.images[g].link = len(inc.next.files)
		inc.next.images[g].bytes = out.bytes - before
	}
	kind.bytes += out.bytes - before - grown
	kind.entries += int64(inc.counts[g])
	return nil
}

// dropObsolete drops the links before the oldest image, and reports whether there were any.
func (c *chain) dropObsolete() bool {
	oldest := slices.MinFunc(c.images, func(a, b image) int { return cmp.Compare(a.link, b.link) }).link
	c.files = c.files[oldest:]
	for g := range c.images {
		c.images[g].link -= oldest
	}
	return oldest > 0
}

// describe enters the chain in a checkpoint. One file alone has only images, and so is a flat file.
func (c *chain) describe(k *snapshot.Keyed) {
	if len(c.files) == 1 {
		k.Entries = new(c.files[0])
		return
	}
	k.Chain = make([]snapshot.Link, len(c.files))
	for i, f := range c.files {
		k.Chain[i].File = f
	}
	for g, im := range c.images {
		k.Chain[im.link].Images = append(k.Chain[im.link].Images, k.Start+g)
	}
}

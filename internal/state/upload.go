package state

import (
	"context"
	"io"
	"path/filepath"
	"runtime"

	"github.com/weir/weir/internal/base/threshold"
	"github.com/weir/weir/internal/checkpoint/snapshot"
	"github.com/weir/weir/statebackend"
	"github.com/weir/weir/storage"
)

// Destination says where a capture is uploaded.
type Destination struct {
	Storage storage.Storage
	ID      snapshot.ID
	// Prefix keeps the subtask's files apart from those of the others.
	Prefix string
}

// Path names one of the files.
func (d Destination) Path(name string) string { return snapshot.DataPath(d.ID, d.Prefix+"."+name) }

// uploads tracks the files that need not be written again. Only those of the newest complete
// checkpoint are safe from clean-up.
type uploads struct {
	// base is from the newest checkpoint that is known to be complete.
	base uploaded
	// latest is the last upload, and latestID its checkpoint. The ID is zero unless the last
	// capture has been uploaded.
	latest   uploaded
	latestID snapshot.ID
}

// uploaded is a space as one checkpoint has it: either a chain, or the other fields of [snapshot.Keyed].
type uploaded struct {
	chain   *chain
	files   []snapshot.File
	entries *snapshot.File
	layered bool
}

// begin starts a new capture. It reports whether the last one's checkpoint has completed, which
// then becomes the base.
func (u *uploads) begin(completed snapshot.ID) (lastCompleted bool) {
	lastCompleted = !u.latestID.IsZero() && u.latestID == completed
	if lastCompleted {
		u.base = u.latest
	}
	u.latestID = snapshot.ID{}
	return lastCompleted
}

// Upload writes the capture to storage, and returns the number of bytes written.
func (c *Capture) Upload(ctx context.Context, to Destination) (_ *snapshot.Keyed, written int64, err error) {
	u := &c.space.uploads
	var result uploaded
	switch {
	case c.same:
		result = u.base
	case c.increment != nil:
		result.chain, written, err = c.increment.write(ctx, to, &c.space.limits)
	default:
		result, written, err = c.uploadStore(ctx, to)
	}
	if err != nil {
		return nil, 0, err
	}
	u.latest = result
	u.latestID = to.ID
	c.keyed.Files = result.files
	c.keyed.Entries = result.entries
	c.keyed.Layered = result.layered
	if result.chain != nil {
		result.chain.describe(&c.keyed)
	}
	return &c.keyed, written, nil
}

// uploadStore uploads the store's new files, and the overlay as a flat file.
func (c *Capture) uploadStore(ctx context.Context, to Destination) (uploaded, int64, error) {
	s := &saver{to: to, limits: &c.space.limits, base: map[string]snapshot.File{}}
	for _, f := range c.space.uploads.base.files {
		s.base[f.Name] = f
	}
	flat, err := writeEntries(ctx, snapshot.Pack, to, "entries", s.limits, func(out *entryFile) error {
		s.out = out
		if c.store != nil {
			if err := c.store.Save(s); err != nil {
				return err
			}
			if err := s.uploadFiles(ctx); err != nil {
				return err
			}
		}
		return out.addFrozen(c.overlay)
	})
	return uploaded{files: s.files, entries: &flat, layered: c.written}, s.uploaded + flat.Size, err
}

// An uploader is [snapshot.Upload] or [snapshot.Pack].
type uploader func(context.Context, storage.Storage, string, func(io.Writer) error) (snapshot.File, error)

// writeEntries writes a file of the entries that fill adds.
func writeEntries(ctx context.Context, upload uploader, to Destination, name string, limits *threshold.Set, fill func(*entryFile) error) (snapshot.File, error) {
	return upload(ctx, to.Storage, to.Path(name), func(w io.Writer) error {
		entries, err := snapshot.NewEntryWriter(w)
		if err != nil {
			return err
		}
		entries.BlockSize = limits.FileBlock
		if err := fill(&entryFile{entries: entries}); err != nil {
			return err
		}
		if entries.Blocks > 0 {
			limits.Cross(threshold.FileBlockFilled)
		}
		return entries.Flush()
	})
}

// An entryFile is one that is being written.
type entryFile struct {
	entries *snapshot.EntryWriter
	buf     encodeBuffers
	// bytes counts those of the frozen entries so far.
	bytes int64
}

func (f *entryFile) addFrozen(shards []*frozenShard) error {
	for _, shard := range shards {
		if err := shard.each(&f.buf, f.addEncoded); err != nil {
			return err
		}
	}
	return nil
}

// yieldBytes is a few milliseconds' worth of entries. With few cores, tasks would otherwise
// wait for the 10ms after which Go preempts.
const yieldBytes = 1 << 20

func (f *entryFile) addEncoded(entries []byte) error {
	before := f.bytes
	f.bytes += int64(len(entries))
	if f.bytes/yieldBytes > before/yieldBytes {
		runtime.Gosched()
	}
	return f.entries.AddEncoded(entries)
}

// saver implements [statebackend.Saver].
type saver struct {
	to       Destination
	limits   *threshold.Set
	base     map[string]snapshot.File
	out      *entryFile
	files    []snapshot.File
	missing  []localFile
	uploaded int64
}

// A localFile is one of the saver's files that storage does not have yet.
type localFile struct {
	index int
	path  string
}

func (s *saver) Entry(key, value []byte) error {
	return s.out.entries.Add(statebackend.Entry{Key: key, Value: value})
}

func (s *saver) File(path string, shared bool) error {
	name := filepath.Base(path)
	if f, ok := s.base[name]; ok && shared && f.Shared {
		s.limits.Cross(threshold.FileReused)
		s.files = append(s.files, f)
		return nil
	}
	s.missing = append(s.missing, localFile{len(s.files), path})
	s.files = append(s.files, snapshot.File{Name: name, Shared: shared})
	return nil
}

func (s *saver) uploadFiles(ctx context.Context) error {
	err := snapshot.Each(ctx, snapshot.IsRemote(s.to.Storage), len(s.missing), func(ctx context.Context, i int) error {
		f := &s.files[s.missing[i].index]
		stored, err := snapshot.UploadFile(ctx, s.to.Storage, s.to.Path("store."+f.Name), s.missing[i].path, f.Shared)
		stored.Name = f.Name
		stored.Shared = f.Shared
		*f = stored
		return err
	})
	for _, m := range s.missing {
		s.uploaded += s.files[m.index].Size
	}
	return err
}

package state

import (
	"context"
	"errors"
	"io"
	"path/filepath"
	"runtime"
	"sync/atomic"

	"github.com/weir/weir/internal/base/threshold"
	"github.com/weir/weir/internal/checkpoint/snapshot"
	"github.com/weir/weir/statebackend"
	"github.com/weir/weir/storage"
)

// A Capture is a space's keyed state at a barrier. That state has two layers: the backend's store,
// and over it the overlay, which is the cached entries that the store lacks. A capture goes through
// four steps.
//
//  1. [Space.Capture], on the task's goroutine, freezes the overlay. Values that cannot change in
//     place are shared with the task, copy-on-write, and the others are encoded at once. The task
//     then goes on with its records.
//  2. Cut takes a snapshot of the store. Until then the store must stay as it was at the barrier,
//     so a task that has to write to it waits. If most of the overlay has not changed since the
//     last checkpoint, Cut first flushes it into the store.
//  3. Upload copies the store's files that the last complete checkpoint lacks, and writes the
//     overlay as one flat file. If no key has been selected since that checkpoint, it writes
//     nothing and names the same files again.
//  4. Close releases the overlay and the store's snapshot.
//
// The last three run in the background, and Upload only if Cut has succeeded. The next capture may
// be taken once none of them is running. The space does not count on these calls, since a codec or
// a backend may end the goroutine that makes them: it makes a cut that it needs itself, and closes
// a capture that was left open.
type Capture struct {
	space   *space
	keyed   snapshot.Keyed
	overlay []frozen
	// flush says that the overlay goes into the store, not into the flat file.
	flush bool
	// written says that the store may hold something, and so needs a snapshot.
	written bool
	store   statebackend.Snapshot
	// same says that nothing has changed since the newest complete checkpoint.
	same bool

	cutBegun atomic.Bool
	cutEnded chan struct{}
	cutErr   error // cutErr is set before cutEnded is closed.
}

// Capture fixes the state. watermark is the one that all keys have reached;
// firing says that timers up to it may be left. completed is the newest complete
// checkpoint.
func (s *space) Capture(watermark int64, firing bool, completed snapshot.ID) (*Capture, error) {
	if s.capture != nil {
		if err := s.awaitCut(); err != nil {
			return nil, err
		}
		if err := s.capture.Close(); err != nil {
			return nil, err
		}
	}
	c := &Capture{space: s, cutEnded: make(chan struct{}), keyed: snapshot.Keyed{
		Groups: s.Groups, Start: s.Range.Start, End: s.Range.End,
		Floors:  s.Floors.raised(watermark),
		Firing:  firing,
		Backend: s.Backend.Name(),
	}}
	u := &s.uploads
	c.same = s.selection == u.selection && !u.latestID.IsZero() && u.latestID == completed
	// Deselecting drops the pointers through which an entry could change without being copied
	// first.
	s.Deselect()
	u.begin(completed, s.selection)
	if c.same {
		return c, nil
	}
	var dirty, changed int64
	for _, t := range s.tables {
		f, err := t.freeze()
		if err != nil {
			return nil, err
		}
		if f.dirty > 0 {
			c.overlay = append(c.overlay, f)
			dirty += f.dirty
			changed += f.changed
		}
	}
	// A flat file is the cheapest home for entries that keep changing. Once most
	// of it would repeat the last one, the store takes it, and checkpoints stay
	// in proportion to the change.
	c.flush = s.budget > 0 && dirty > s.limits.SmallOverlay && changed < dirty/s.limits.MaxRepeat
	if c.flush {
		for _, t := range s.tables {
			t.markStored()
		}
		s.written = true
	}
	c.written = s.written
	c.keyed.Layered = s.written && s.Backend.OnDisk()
	s.capture = c
	return c, nil
}

var errCutShort = errors.New("a codec or the state backend has panicked, or called runtime.Goexit, during a checkpoint")

// Cut takes the store's snapshot; until then the task cannot write to the store.
// The first caller does the work, and any other waits for its result. After an error
// the space is unusable.
func (c *Capture) Cut() error {
	if c.cutBegun.Load() || c.cutBegun.Swap(true) {
		<-c.cutEnded
		return c.cutErr
	}
	defer close(c.cutEnded)
	c.cutErr = errCutShort // This stays if cut never returns.
	c.cutErr = c.cut()
	return c.cutErr
}

func (c *Capture) isCut() bool {
	select {
	case <-c.cutEnded:
		return true
	default:
		return false
	}
}

func (c *Capture) cut() error {
	if c.flush {
		if err := c.flushOverlay(); err != nil {
			return err
		}
	}
	if !c.written {
		return nil
	}
	store, err := c.space.store.Snapshot()
	if err == nil {
		c.store = store
	}
	return err
}

func (c *Capture) flushOverlay() error {
	c.space.limits.Cross(threshold.OverlayFlushed)
	var b batch
	for _, f := range c.overlay {
		err := f.each(func(e statebackend.Entry) error {
			b.add(e)
			if len(b.buf) < c.space.limits.WriteChunk {
				return nil
			}
			c.space.limits.Cross(threshold.FlushChunkFilled)
			defer b.reset()
			return c.space.store.Write(b.sorted())
		})
		if err != nil {
			return err
		}
	}
	c.releaseOverlay()
	return c.space.store.Write(b.sorted())
}

func (c *Capture) releaseOverlay() {
	for _, f := range c.overlay {
		if f.release != nil {
			f.release()
		}
	}
	c.overlay = nil
}

// Close releases the entries, and the store's snapshot. It may be called again.
func (c *Capture) Close() error {
	c.releaseOverlay()
	store := c.store
	if store == nil {
		return nil
	}
	c.store = nil
	return store.Close()
}

// Destination says where a capture is uploaded.
type Destination struct {
	Storage storage.Storage
	ID      snapshot.ID
	// Prefix keeps the subtask's files apart from those of the others.
	Prefix string
}

// Path names one of the files.
func (d Destination) Path(name string) string { return snapshot.DataPath(d.ID, d.Prefix+"."+name) }

// uploads tracks the shared files that need not be copied again. Only those of
// the newest complete checkpoint are safe from clean-up.
type uploads struct {
	// base are the files of the newest checkpoint that is known to be complete.
	base []snapshot.File
	// latest is the last upload, and latestID its checkpoint. The ID is zero unless the last
	// capture has been uploaded.
	latest   snapshot.Keyed
	latestID snapshot.ID
	// selection is the space's at the last capture. State cannot change unless a key is selected.
	selection uint64
}

// begin starts a new capture. If the last one's checkpoint has completed, its files become the
// base.
func (u *uploads) begin(completed snapshot.ID, selection uint64) {
	if !u.latestID.IsZero() && u.latestID == completed {
		u.base = u.latest.Files
	}
	u.latestID = snapshot.ID{}
	u.selection = selection
}

// Upload writes the capture to storage, and returns the number of bytes written.
func (c *Capture) Upload(ctx context.Context, to Destination) (*snapshot.Keyed, int64, error) {
	u := &c.space.uploads
	if c.same {
		c.keyed.Entries = u.latest.Entries
		c.keyed.Files = u.latest.Files
		c.keyed.Layered = u.latest.Layered
		u.latestID = to.ID
		return &c.keyed, 0, nil
	}
	s := &saver{to: to, limits: &c.space.limits, base: map[string]snapshot.File{}}
	for _, f := range u.base {
		s.base[f.Name] = f
	}
	flat, err := snapshot.Pack(ctx, to.Storage, to.Path("entries"), func(w io.Writer) (err error) {
		s.entries, err = snapshot.NewEntryWriter(w)
		if err != nil {
			return err
		}
		s.entries.BlockSize = s.limits.FileBlock
		if c.store != nil {
			if err := c.store.Save(s); err != nil {
				return err
			}
			if err := s.uploadFiles(ctx); err != nil {
				return err
			}
		}
		for _, f := range c.overlay {
			if err := f.each(s.add); err != nil {
				return err
			}
		}
		return s.entries.Flush()
	})
	if err != nil {
		return nil, 0, err
	}
	if s.entries.Blocks > 1 {
		s.limits.Cross(threshold.FileBlockFilled)
	}
	c.keyed.Entries = &flat
	c.keyed.Files = s.files
	u.latest = c.keyed
	u.latestID = to.ID
	return &c.keyed, s.uploaded + flat.Size, nil
}

// saver implements [statebackend.Saver].
type saver struct {
	to       Destination
	limits   *threshold.Set
	base     map[string]snapshot.File
	entries  *snapshot.EntryWriter
	files    []snapshot.File
	missing  []localFile
	uploaded int64
	added    int
}

// A localFile is one of the saver's files that storage does not have yet.
type localFile struct {
	index int
	path  string
}

func (s *saver) Entry(key, value []byte) error {
	return s.add(statebackend.Entry{Key: key, Value: value})
}

// yieldPeriod is about half a millisecond's worth of entries. With few cores, tasks
// would otherwise wait for the 10ms after which Go preempts.
const yieldPeriod = 8192

func (s *saver) add(e statebackend.Entry) error {
	s.added++
	if s.added%yieldPeriod == 0 {
		runtime.Gosched()
	}
	return s.entries.Add(e)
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

// Package savepoint reads and rewrites savepoints and retained checkpoints,
// without the code of the job that wrote them. The weir command is built on it. A job
// starts from one through its [RestoreSettings].
//
// State is streamed, so memory does not grow with the keyed state. Operations that
// have to sort use a Pebble database in the folder for temporary files.
//
// A path may be a URL, such as s3://bucket/prefix, if its scheme is passed with it.
package savepoint

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/weir/weir/internal/checkpoint/archive"
	"github.com/weir/weir/internal/checkpoint/snapshot"
	"github.com/weir/weir/statebackend"
	"github.com/weir/weir/statebackend/hashstore"
	"github.com/weir/weir/statebackend/pebble"
	"github.com/weir/weir/storage"
)

func tools(schemes ...storage.Scheme) archive.Tools {
	return archive.Tools{Backends: []statebackend.Backend{hashstore.New(), pebble.New()}, Schemes: schemes}
}

// A Savepoint is an open savepoint or retained checkpoint. Nothing changes it.
type Savepoint struct {
	// Progress, if set, is called now and then with the number of entries read so far.
	Progress func(entries int64)

	path string
	snap archive.Snapshot
	read int64
}

// Open reads the metadata of a savepoint's folder, of a checkpoint's file in a
// checkpoints folder, or of the newest checkpoint in a job's checkpoint folder.
func Open(ctx context.Context, path string, schemes ...storage.Scheme) (*Savepoint, error) {
	snap, err := archive.Open(ctx, path, schemes...)
	if err != nil {
		return nil, err
	}
	return &Savepoint{path: path, snap: snap}, nil
}

func (s *Savepoint) operator(name string) (*snapshot.Operator, error) {
	return findOperator(s.snap.Metadata, name)
}

func findOperator(m *snapshot.Metadata, name string) (*snapshot.Operator, error) {
	var names []string
	for i, op := range m.Operators {
		if op.Signature.Name == name {
			return &m.Operators[i], nil
		} else if len(op.Signature.States)+len(op.Signature.Local) > 0 {
			names = append(names, op.Signature.Name)
		}
	}
	return nil, fmt.Errorf("there is no operator %q; those with state are %q", name, names)
}

// A Summary is what a savepoint's metadata says of it as a whole.
type Summary struct {
	Path string `json:"path"`
	// Kind is "savepoint" or "checkpoint".
	Kind       string    `json:"kind,omitzero"`
	Job        string    `json:"job,omitzero"`
	Checkpoint string    `json:"checkpoint,omitzero"`
	Created    time.Time `json:"created,omitzero"`
	// Bytes is the size of its data files. Those of a checkpoint may hold older versions of an entry too.
	Bytes int64 `json:"bytes"`
	// Terminal says that the job had finished, or was drained.
	Terminal bool `json:"terminal"`
	Edited   bool `json:"edited"`
	// Error is why [List] could not read it.
	Error string `json:"error,omitzero"`
}

// Summary describes s.
func (s *Savepoint) Summary() Summary {
	m := s.snap
	sum := Summary{Path: s.path, Kind: "checkpoint", Job: m.Job, Checkpoint: m.ID.String(), Created: m.Created.UTC(), Terminal: m.Terminal, Edited: m.Edited}
	if m.Savepoint != "" {
		sum.Kind = "savepoint"
	}
	for f := range m.Files() {
		sum.Bytes += f.Size
	}
	return sum
}

// List describes, oldest first, the savepoints in a folder, the checkpoints in a
// checkpoint folder, or the one savepoint or checkpoint that path is.
func List(ctx context.Context, path string, schemes ...storage.Scheme) ([]Summary, error) {
	paths, err := archive.List(ctx, path, schemes)
	list := []Summary{}
	for _, p := range paths {
		if s, err := Open(ctx, p, schemes...); err != nil {
			list = append(list, Summary{Path: p, Error: err.Error()})
		} else {
			list = append(list, s.Summary())
		}
	}
	slices.SortStableFunc(list, func(a, b Summary) int { return a.Created.Compare(b.Created) })
	return list, err
}

// Dispose deletes a savepoint: the files that its metadata names, and then its
// folder. It refuses a checkpoint, and leaves whatever else is in the folder.
func Dispose(ctx context.Context, path string, schemes ...storage.Scheme) error {
	s, err := Open(ctx, path, schemes...)
	if err != nil {
		return err
	}
	m, folder := s.snap, s.snap.Storage.Location(".")
	if names, err := m.Storage.List(ctx, "."); err != nil {
		return err
	} else if !slices.Contains(names, snapshot.SavepointMetadata) || m.Savepoint == "" {
		return fmt.Errorf("%s is a checkpoint, which its job removes in time; only savepoints can be disposed of", path)
	}
	data := m.Storage.Location(snapshot.DataFolder)
	local := !snapshot.IsRemote(m.Storage)
	if info, err := os.Lstat(data); local && err == nil && !info.IsDir() {
		return fmt.Errorf("%s is not a plain folder, so its files may not be the savepoint's own", data)
	}
	// The metadata goes last, so that an interrupted disposal can be repeated.
	for f := range m.Files() {
		if err := m.Storage.Delete(ctx, f.Path); err != nil {
			return err
		}
	}
	if err := m.Storage.Delete(ctx, snapshot.SavepointMetadata); err != nil || !local {
		return err
	}
	for _, dir := range []string{data, folder} {
		if err := os.Remove(dir); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return fmt.Errorf("the savepoint is deleted, but its folder is left: %w", err)
		}
	}
	return nil
}

func newName() string { return strings.ToLower(rand.Text()[:12]) }

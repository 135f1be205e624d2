package faults

import (
	"io"
	"slices"

	"github.com/weir/weir/checkpoint"
	"github.com/weir/weir/internal/checkpoint/snapshot"
	"github.com/weir/weir/internal/checkpoint/store"
)

func (r *rig) list(folder string) []string {
	r.Helper()
	names, err := r.objects.List(r.Context(), folder)
	r.must(err)
	return names
}

func (r *rig) content(name string) (content []byte) {
	r.Helper()
	r.must(snapshot.Read(r.Context(), r.objects, name, func(from io.Reader) (err error) {
		content, err = io.ReadAll(from)
		return err
	}))
	return content
}

func (r *rig) remove(name string) { r.must(r.objects.Delete(r.Context(), name)) }

// corrupt flips a bit in the middle of an object.
func (r *rig) corrupt(name string) {
	r.Helper()
	content := r.content(name)
	content[len(content)/2] ^= 1
	r.remove(name)
	r.must(r.objects.Create(r.Context(), name, func(w io.Writer) error {
		_, err := w.Write(content)
		return err
	}))
}

// filesOf returns the paths of the data that a checkpoint needs, all verified.
func (r *rig) filesOf(id checkpoint.ID) (paths []string) {
	r.Helper()
	m, err := store.New(r.objects, checkpoint.Config{}, "test").Read(r.Context(), id)
	r.must(err)
	for f := range m.Files() {
		r.must(snapshot.Download(r.Context(), r.objects, f, func(io.Reader) error { return nil }))
		paths = append(paths, f.Path)
	}
	return paths
}

// wantTidy checks that the folder holds whole checkpoints, no more than are to
// be retained, and nothing else.
func (r *rig) wantTidy() {
	r.Helper()
	var needed []string
	checkpoints := r.list(snapshot.MetadataFolder)
	for _, name := range checkpoints {
		id, _ := snapshot.WrittenFor(name)
		needed = append(needed, r.filesOf(id)...)
	}
	if len(checkpoints) > r.cfg.Checkpoints.WithDefaults().Retain {
		r.Errorf("too many checkpoints are kept: %v", checkpoints)
	}
	for _, name := range r.list(snapshot.DataFolder) {
		if !slices.Contains(needed, name) {
			r.Errorf("%s belongs to no checkpoint", name)
		}
	}
	claims := slices.DeleteFunc(r.list(snapshot.EpochFolder), func(name string) bool {
		id, _ := snapshot.WrittenFor(name)
		return snapshot.IsReceipt(name) && slices.Contains(checkpoints, snapshot.MetadataPath(id))
	})
	equal(r, "claims, and receipts of checkpoints that are gone", len(claims), 1)
}

package store

import (
	"context"
	"fmt"
	"io"
	"slices"

	"github.com/weir/weir/checkpoint"
	"github.com/weir/weir/internal/checkpoint/snapshot"
)

// Metadata that is deleted looks like metadata that was never written, and a job that took the
// one for the other would commit its output again. So each checkpoint gets a receipt in another
// folder, after its metadata and before its commits. A start that finds a receipt without its
// metadata refuses to go back. A running job that misses its own last receipt knows that the
// whole folder has been deleted, emptied or replaced.

func (s *Store) writeReceipt(ctx context.Context, name string) error {
	return s.storage.Create(ctx, name, func(w io.Writer) error { return snapshot.WriteEpoch(w, s.owner) })
}

// newestReceipt returns the newest checkpoint that has a receipt in a listing of the claims, or
// zero.
func newestReceipt(claims []string) (newest checkpoint.ID) {
	for _, name := range claims {
		if id, ok := snapshot.WrittenFor(name); ok && snapshot.IsReceipt(name) && id.Compare(newest) > 0 {
			newest = id
		}
	}
	return newest
}

// checkReceipt returns an error if a listing of the claims lacks the store's last receipt.
func (s *Store) checkReceipt(ctx context.Context, claims []string) error {
	if s.receipt == "" || slices.Contains(claims, s.receipt) {
		return nil
	}
	// A supervisor may start the job again at once, and the new process remembers nothing.
	// Should this write fail too, the error below is still the one to report.
	_ = s.writeReceipt(ctx, s.receipt)
	return fmt.Errorf("%s is %w: it held checkpoint %v, and has since been deleted, emptied or replaced",
		s.storage.Location("."), snapshot.ErrDamaged, s.Newest())
}

// checkFiles returns an error if a sorted listing of the data lacks a file that m needs. Later
// checkpoints may share that file, and would all be worthless.
func (s *Store) checkFiles(ctx context.Context, m *snapshot.Metadata, listed []string) error {
	for f := range m.Files() {
		if _, found := slices.BinarySearch(listed, f.Path); found || f.Inline {
			continue
		}
		// A successor may have swept it.
		if err := s.CheckFence(ctx); err != nil {
			return err
		}
		return fmt.Errorf("checkpoint %v needs %s: %w", m.ID, s.storage.Location(f.Path), snapshot.ErrMissing)
	}
	return nil
}

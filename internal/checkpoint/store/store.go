// Package store keeps the checkpoints of a job in its storage. It claims epochs, writes metadata,
// notices a rival instance or a lost folder, and deletes what is no longer needed.
package store

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"slices"

	"github.com/weir/weir/checkpoint"
	"github.com/weir/weir/internal/checkpoint/snapshot"
	"github.com/weir/weir/storage"
)

// A Store keeps the checkpoints of one job in its storage, and knows which of
// them may be deleted. It is used by one goroutine at a time.
type Store struct {
	storage storage.Storage
	owner   string
	retain  int

	// epoch is the last one claimed.
	epoch uint64
	// claimed says that a claim has been tried, even if its outcome is unknown.
	claimed bool
	// receipt is the path of the receipt for the last checkpoint that this store has completed.
	receipt string

	// retained are the checkpoints to keep, newest first. Their transactions are left out, since
	// they can be large.
	retained []*snapshot.Metadata
	// doubtful are the checkpoints whose write is not known to have succeeded. If the metadata was written
	// all the same, a restart resumes it, so they are kept whole until a later one is complete.
	doubtful []*snapshot.Metadata
}

// New returns a store. owner tells this instance from all others.
func New(s storage.Storage, cfg checkpoint.Config, owner string) *Store {
	return &Store{storage: s, owner: owner, retain: cfg.WithDefaults().Retain}
}

// list returns the checkpoints that have metadata, newest first.
func (s *Store) list(ctx context.Context) ([]checkpoint.ID, error) {
	names, err := s.storage.List(ctx, snapshot.MetadataFolder)
	var ids []checkpoint.ID
	for _, name := range names {
		if id, ok := snapshot.WrittenFor(name); ok && name == snapshot.MetadataPath(id) {
			ids = append(ids, id)
		}
	}
	slices.SortFunc(ids, func(a, b checkpoint.ID) int { return b.Compare(a) })
	return ids, err
}

// highestEpoch returns the highest epoch in a listing of the claims, or zero.
func highestEpoch(claims []string) (epoch uint64) {
	for _, name := range claims {
		if id, ok := snapshot.WrittenFor(name); ok && name == snapshot.EpochPath(id) {
			epoch = max(epoch, id.Epoch)
		}
	}
	return epoch
}

// Claim takes a new epoch, which fences every instance with a lower one. An
// instance that has been fenced itself gets [ErrFenced]. The epoch is higher than
// above, so that IDs also rise across a restore from elsewhere.
func (s *Store) Claim(ctx context.Context, above uint64) (epoch uint64, err error) {
	// These are listed before the claims, so that a successor's checkpoint is
	// never seen without its claim.
	checkpoints, err := s.list(ctx)
	if err != nil {
		return 0, err
	}
	claims, err := s.storage.List(ctx, snapshot.EpochFolder)
	if err != nil {
		return 0, err
	}
	epoch = highestEpoch(claims)
	if s.claimed && epoch > s.epoch {
		if err := s.checkOwner(ctx, epoch); err != nil {
			return 0, err
		}
	}
	if err := s.checkReceipt(ctx, claims); err != nil {
		return 0, err
	}
	// A folder that was copied without its claims must not repeat an ID either.
	if len(checkpoints) > 0 {
		epoch = max(epoch, checkpoints[0].Epoch)
	}
	s.epoch = max(epoch, s.epoch, above)
	s.claimed = true
	err = s.storage.Create(ctx, snapshot.EpochPath(checkpoint.ID{Epoch: s.epoch + 1}), func(w io.Writer) error {
		return snapshot.WriteEpoch(w, s.owner)
	})
	if errors.Is(err, fs.ErrExist) {
		err = s.checkOwner(ctx, s.epoch+1) // The claim may be from an earlier try of this store.
	}
	if err != nil {
		return 0, err
	}
	s.epoch++
	return s.epoch, s.CheckFence(ctx)
}

func (s *Store) checkOwner(ctx context.Context, epoch uint64) error {
	return snapshot.Read(ctx, s.storage, snapshot.EpochPath(checkpoint.ID{Epoch: epoch}), func(r io.Reader) error {
		owner, err := snapshot.ReadEpoch(r)
		if err == nil && owner != s.owner {
			return checkpoint.ErrFenced
		}
		return err
	})
}

// CheckFence returns [checkpoint.ErrFenced] if another instance has a higher epoch.
func (s *Store) CheckFence(ctx context.Context) error {
	claims, err := s.storage.List(ctx, snapshot.EpochFolder)
	if err != nil {
		return err
	}
	return s.fencedBy(claims)
}

// fencedBy returns [ErrFenced] if a listing of the claims has a higher epoch.
func (s *Store) fencedBy(claims []string) error {
	if highestEpoch(claims) > s.epoch {
		return fmt.Errorf("%w in %s", checkpoint.ErrFenced, s.storage.Location("."))
	}
	return nil
}

// Checkpoints lists the checkpoints, newest first. The newest is among them even if only its
// receipt is left, so that reading it fails and no older one is resumed in its place.
func (s *Store) Checkpoints(ctx context.Context) ([]checkpoint.ID, error) {
	// A receipt is written after its metadata, so receipts must be listed first.
	claims, err := s.storage.List(ctx, snapshot.EpochFolder)
	if err != nil {
		return nil, err
	}
	ids, err := s.list(ctx)
	if err != nil {
		return nil, err
	}
	if promised := newestReceipt(claims); !promised.IsZero() && (len(ids) == 0 || promised.Compare(ids[0]) > 0) {
		ids = slices.Insert(ids, 0, promised)
	}
	if len(ids) > 0 {
		return ids, nil
	}
	// No state is uploaded before an epoch's first metadata is durable.
	files, err := s.storage.List(ctx, snapshot.DataFolder)
	isState := func(name string) bool {
		_, ok := snapshot.WrittenFor(name)
		return ok && !snapshot.IsBlob(name)
	}
	if slices.ContainsFunc(files, isState) {
		return nil, fmt.Errorf("%s is %w: it is empty, although %s holds state", s.storage.Location(snapshot.MetadataFolder),
			snapshot.ErrDamaged, s.storage.Location(snapshot.DataFolder))
	}
	return nil, err
}

// Newest returns the last checkpoint that this store has completed, or zero.
func (s *Store) Newest() checkpoint.ID {
	id, _ := snapshot.WrittenFor(s.receipt)
	return id
}

// Read returns the metadata of a checkpoint.
func (s *Store) Read(ctx context.Context, id checkpoint.ID) (m *snapshot.Metadata, err error) {
	err = snapshot.Read(ctx, s.storage, snapshot.MetadataPath(id), func(r io.Reader) error {
		m, err = snapshot.ReadMetadata(r)
		if err == nil && m.ID != id {
			return fmt.Errorf("%w: it holds checkpoint %v", snapshot.ErrDamaged, m.ID)
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	return m, nil
}

// Begin writes the first checkpoint of the claimed epoch. older are the checkpoints that were
// listed after the claim.
func (s *Store) Begin(ctx context.Context, first *snapshot.Metadata, older []checkpoint.ID) error {
	s.retained, s.doubtful = nil, nil
	for _, id := range older {
		m, err := s.Read(ctx, id)
		if errors.Is(err, snapshot.ErrDamaged) {
			continue // It is of no use to anyone, and it is not the one being resumed.
		}
		if err != nil {
			return err
		}
		s.retained = append(s.retained, m.Committed())
	}
	if err := s.Write(ctx, first); err != nil {
		return err
	}
	s.Retain()
	return nil
}

// Write completes a checkpoint. After an error it may exist all the same, but
// its transactions must not be committed. It stays doubtful until [Store.Retain].
func (s *Store) Write(ctx context.Context, m *snapshot.Metadata) error {
	s.doubtful = append(s.doubtful, m.Committed())
	err := s.storage.Create(ctx, snapshot.MetadataPath(m.ID), func(w io.Writer) error { return snapshot.WriteMetadata(w, m) })
	if err != nil {
		return err
	}
	receipt := snapshot.ReceiptPath(m.ID, s.owner)
	if err := s.writeReceipt(ctx, receipt); err != nil {
		return err
	}
	claims, err := s.storage.List(ctx, snapshot.EpochFolder)
	if err != nil {
		return err
	}
	// A successor that listed before this write resumes an older checkpoint.
	if err := s.fencedBy(claims); err != nil {
		return err
	}
	if err := s.checkReceipt(ctx, claims); err != nil {
		return err
	}
	s.receipt = receipt
	return nil
}

// Retain lets the checkpoint that has just been written replace the older ones. It is for when the tasks will
// be told that it is complete: until then, their next checkpoint builds on the files of the last.
func (s *Store) Retain() {
	m := s.doubtful[len(s.doubtful)-1]
	kept := []*snapshot.Metadata{m}
	var spared []*snapshot.Metadata
	for _, old := range s.retained {
		if old.ID == m.Keep {
			spared = append(spared, old)
		} else if len(kept) < s.retain && !slices.ContainsFunc(kept, func(k *snapshot.Metadata) bool { return supersedes(k, old) }) {
			kept = append(kept, old)
		}
	}
	s.retained = append(kept, spared...)
	s.doubtful = nil
}

// supersedes reports whether a checkpoint makes an older one worthless. Either it repeats that one,
// as every restart does, or it has passed it over: that one landed too late to be resumed, and its
// transactions have been discarded.
func supersedes(m, older *snapshot.Metadata) bool {
	order := m.Origin.Compare(older.Origin)
	return order == 0 || order < 0 && m.Lineage == older.Lineage
}

// Package restore decides what a job starts from, and records that as the first
// checkpoint of a new epoch.
//
// State from a savepoint is copied into the checkpoint folder on the way, and
// state of another shape is converted. So the first checkpoint is whole and fits
// the job, and a start that fails before it has changed nothing.
package restore

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"path/filepath"
	"slices"
	"time"

	"github.com/weir/weir/internal/base/location"
	"github.com/weir/weir/internal/checkpoint/archive"
	"github.com/weir/weir/internal/checkpoint/snapshot"
	"github.com/weir/weir/internal/checkpoint/store"
	"github.com/weir/weir/restart"
	"github.com/weir/weir/savepoint/settings"
	"github.com/weir/weir/storage"
)

// A Start holds all that one start of a job depends on.
type Start struct {
	settings.Restore
	archive.Tools
	Store   *store.Store
	Storage storage.Storage // Storage is the one that Store uses.
	// Job is nil to take over the state as it is, without the job's code.
	Job *Job
	// Name is the job's, if it is known.
	Name string
	// Lineage is the ID to use if the start begins a new lineage.
	Lineage string
	// Restart says that this run of the job has started before.
	Restart bool
	Now     time.Time
	// Bound puts a timeout on each step that moves no state.
	Bound  func(context.Context) (context.Context, context.CancelFunc)
	Logger *slog.Logger
}

// A Report says what a start does.
type Report struct {
	// From is where the state comes from. It is empty at a fresh start.
	From    string
	Rewinds bool
	Changes []Change
	// Notes say why From is not Path, and which migrations are not used.
	Notes []string
}

// A choice is the snapshot to start from.
type choice struct {
	// Snapshot's metadata already has the lineage that the job goes on in.
	archive.Snapshot
	Report
	// foreign says that the snapshot's files must be copied into the checkpoint folder.
	foreign bool
	// upgrade says that the job goes on from Path for the first time.
	upgrade bool
}

// Begin claims an epoch, and returns its first checkpoint once that is durable.
// From then on no checkpoint of an earlier epoch can be resumed, however late it
// lands, so sinks may settle their transactions.
func (s Start) Begin(ctx context.Context) (*snapshot.Metadata, Report, error) {
	source, err := s.openSource(ctx)
	if err != nil {
		return nil, Report{}, err
	}
	bounded, cancel := s.Bound(ctx)
	defer cancel()
	epoch, err := s.Store.Claim(bounded, source.epoch())
	if err != nil {
		return nil, Report{}, err
	}
	w := &archive.Writer{Storage: s.Storage, ID: snapshot.ID{Epoch: epoch}}
	c, ids, err := s.prepare(ctx, source, w)
	if err != nil {
		return nil, c.Report, errors.Join(err, w.Discard(ctx))
	}
	if c.Rewinds {
		s.Logger.Warn("rewinding; output committed since then will be repeated, and pushes into an inbox since then must be made again", "to", c.From)
	}
	for _, change := range c.Changes {
		if change.Fate != Migrated && change.Fate != Dropped {
			continue
		}
		level := slog.LevelInfo
		if change.Loses {
			level = slog.LevelWarn
		}
		s.Logger.Log(ctx, level, "state is "+string(change.Fate), "operator", change.Operator, "state", change.State, "details", change.Details)
	}
	c.ID = w.ID
	c.Created = s.Now
	c.Job = cmp.Or(s.Name, c.Job)
	bounded, cancel = s.Bound(ctx)
	defer cancel()
	return c.Metadata, c.Report, s.Store.Begin(bounded, c.Metadata, ids)
}

// DryRun reports what Begin would do. It reads all files and runs all
// migrations, but writes nothing to any checkpoint folder.
func (s Start) DryRun(ctx context.Context) (Report, error) {
	source, err := s.openSource(ctx)
	if err != nil {
		return Report{}, err
	}
	c, _, err := s.prepare(ctx, source, &archive.Writer{Storage: discard{}})
	return c.Report, err
}

// Preview returns the error with which Begin would refuse Path, from metadata alone.
func (s Start) Preview(ctx context.Context) error {
	source, err := s.openSource(ctx)
	if err != nil {
		return err
	}
	ids, err := s.Store.Checkpoints(ctx)
	if err == nil || errors.Is(err, snapshot.ErrDamaged) {
		_, err = s.choose(ctx, source, ids)
	}
	return err
}

// prepare chooses a snapshot and fits it to the job. It returns the epoch's first checkpoint, still
// without its new ID, and the IDs of the checkpoints before it.
func (s Start) prepare(ctx context.Context, src source, w *archive.Writer) (c choice, ids []snapshot.ID, err error) {
	bounded, cancel := s.Bound(ctx)
	defer cancel()
	ids, err = s.Store.Checkpoints(bounded)
	// With a path, files without metadata are no damage: they are from a restore that crashed.
	if err != nil && (s.Path == "" || !errors.Is(err, snapshot.ErrDamaged)) {
		return c, nil, err
	}
	c, err = s.choose(bounded, src, ids)
	if err != nil {
		return c, nil, err
	}
	c.Artifacts, err = s.artifacts(ctx, c, w)
	if err != nil {
		return c, nil, err
	}
	_, dry := w.Storage.(discard)
	mv := mover{s.Tools, c.Storage, w, c.foreign || dry}
	if s.Job == nil {
		for i := 0; err == nil && i < len(c.Operators); i++ {
			op := &c.Operators[i]
			op.Keyed, err = mv.keep(ctx, op.Keyed)
			if err == nil {
				op.ChannelState, err = mv.keepChannelState(ctx, op.ChannelState)
			}
		}
		return c, ids, err
	}
	p, err := newPlan(c.Metadata, *s.Job, s.AllowNonRestoredState)
	if err != nil && mv.forgetEmpty(ctx, c.Metadata) {
		p, err = newPlan(c.Metadata, *s.Job, s.AllowNonRestoredState)
	}
	if p != nil {
		c.Changes = p.changes
		c.Notes = append(c.Notes, p.unused(*s.Job)...)
		err = errors.Join(err, s.checkBackends(p))
	}
	if err != nil {
		err = fmt.Errorf("cannot resume %s: %w\nundo the change, or start over with a new checkpoint folder", c.From, err)
		return c, nil, restart.Permanent(otherJob(err, c.From, c.Job, s.Name))
	}
	if p.migrates() && !c.foreign {
		c.Keep = c.ID
	}
	c.Operators, err = mv.apply(ctx, p)
	if err != nil && (!c.foreign || c.Keep == c.ID) {
		err = s.SuggestOlder(ctx, err, c.ID)
	}
	return c, ids, err
}

// otherJob puts the likeliest cause in front of a refusal. Another name is no reason
// to refuse, since jobs get renamed.
func otherJob(refusal error, where, owner, job string) error {
	if owner == job || owner == "" || job == "" {
		return refusal
	}
	return fmt.Errorf("%s belongs to job %q, not %q\n%w", where, owner, job, refusal)
}

func (s Start) checkBackends(p *plan) error {
	for _, op := range p.operators {
		for _, part := range op.from.Keyed {
			if _, err := part.BackendAmong(s.Backends); err != nil && len(part.Files) > 0 {
				return fmt.Errorf("operator %q: %w", op.to.Name, err)
			}
		}
	}
	return nil
}

// A source is the snapshot that Path names, or the error of opening it. That error counts only if
// the job still needs the snapshot.
type source struct {
	archive.Snapshot
	path string
	err  error
}

func (src source) epoch() uint64 {
	if src.Metadata == nil {
		return 0
	}
	return src.ID.Epoch
}

// Own returns the checkpoint of a job's storage that path is the location of. Those can
// be named whatever the storage is, even if no scheme opens it.
func Own(s storage.Storage, path string) (snapshot.ID, bool) {
	id, ok := snapshot.WrittenFor(filepath.Base(path))
	return id, ok && s != nil && path == s.Location(snapshot.MetadataPath(id))
}

func (s Start) openSource(ctx context.Context) (src source, err error) {
	if s.Path == "" {
		return src, nil
	}
	id, own := Own(s.Storage, s.Path)
	src.path = s.Path
	if !own || !location.IsURL(s.Path) {
		src.path, err = location.Abs(s.Path, ".")
		if err != nil {
			return src, err
		}
	}
	if own {
		src.Storage = s.Storage
		src.Metadata, src.err = s.Store.Read(ctx, id)
		return src, ctx.Err()
	}
	src.Snapshot, src.err = archive.Open(ctx, s.Path, s.Schemes...)
	if src.err != nil {
		src.Metadata = nil
	}
	return src, ctx.Err()
}

// choose decides between the job's own newest checkpoint and the snapshot at Path. The checkpoint
// wins if it descends from that snapshot, unless the job is to rewind. A checkpoint of any other
// history is given up only by a rewind.
func (s Start) choose(ctx context.Context, src source, ids []snapshot.ID) (choice, error) {
	own := choice{Snapshot: archive.Snapshot{Metadata: &snapshot.Metadata{Lineage: s.Lineage}, Storage: s.Storage}}
	var damage error
	if len(ids) > 0 {
		newest, err := s.Store.Read(ctx, ids[0])
		damage = err
		if err == nil {
			own.Metadata = newest
			own.From = s.Storage.Location(snapshot.MetadataPath(ids[0]))
		} else if !s.Rewind || !errors.Is(err, snapshot.ErrDamaged) || s.hasRewound(ctx, src, ids[1:]) {
			return own, s.SuggestOlder(ctx, err, ids[0])
		}
	}
	if s.Path == "" {
		return own, nil
	}

	newest := own.Metadata
	restored := newest.Restored.Path == src.path && (errors.Is(src.err, fs.ErrNotExist) || errors.Is(src.err, snapshot.ErrMissing))
	if src.err == nil {
		restored = newest.Restored.Identity == src.Identity()
	}
	// A rewind happens once, so that the same command is safe after a crash.
	if restored && (!s.Rewind || newest.Restored.Rewound) {
		s.Logger.Info("the job has been restored from this already; resuming its newer checkpoint", "restored", s.Path, "checkpoint", newest.ID)
		newest.Restored.Path = src.path // The snapshot may have been moved.
		own.Notes = []string{s.descends()}
		if s.Rewind {
			own.Notes[0] = fmt.Sprintf("not from %s: the job has gone back to it already, and --rewind does so only once", s.Path)
		}
		return own, nil
	}
	if src.err != nil {
		return own, restart.Permanent(src.err)
	}
	sameLine := newest.Lineage == src.Lineage
	order := newest.Origin.Compare(src.Origin)
	if sameLine && !src.Edited && (order == 0 || order > 0 && !s.Rewind) {
		if order > 0 {
			s.Logger.Warn("resuming a newer checkpoint that descends from this; going back takes --rewind", "restore", s.Path, "checkpoint", newest.ID)
			own.Notes = []string{s.descends()}
		} else if own.From != s.Path {
			own.Notes = []string{"that checkpoint has the same state as " + s.Path}
		}
		newest.Restored = snapshot.Source{Identity: src.Identity(), Path: src.path, Rewound: s.Rewind}
		newest.Keep = cmp.Or(newest.Keep, s.ownID(ctx, src))
		own.upgrade = order == 0
		return own, nil
	}
	behind := damage != nil || !newest.Origin.IsZero() && (!sameLine || newest.Origin.Compare(src.Origin) > 0)
	if behind && !s.Rewind {
		folder, job := s.Storage.Location("."), cmp.Or(s.Name, src.Job)
		err := fmt.Errorf("%s holds checkpoint %v, which does not descend from %s; use another checkpoint folder, "+
			"or go back on purpose with --rewind, which repeats the output since then", folder, newest.ID, s.Path)
		return own, restart.Permanent(otherJob(otherJob(err, folder, newest.Job, job), s.Path, src.Job, job))
	}
	return s.branch(ctx, src, newest), nil
}

// hasRewound reports whether the newest readable checkpoint among ids descends from a rewind to
// src. A setting that was left in place since then is no consent to going back once more.
func (s Start) hasRewound(ctx context.Context, src source, ids []snapshot.ID) bool {
	for _, id := range ids {
		if m, err := s.Store.Read(ctx, id); err == nil {
			return src.err == nil && m.Restored.Rewound && m.Restored.Identity == src.Identity()
		}
	}
	return false
}

func (s Start) descends() string {
	return fmt.Sprintf("not from %s: the checkpoint folder has newer checkpoints that descend from it, and going back takes --rewind", s.Path)
}

// branch starts a new lineage at the source.
func (s Start) branch(ctx context.Context, src source, abandoned *snapshot.Metadata) choice {
	m := src.Clone()
	m.Restored = snapshot.Source{Identity: src.Identity(), Path: src.path, Rewound: s.Rewind}
	m.Lineage = s.Lineage
	m.Ancestors = nil
	m.Savepoint = ""
	m.Edited = false
	m.Keep = s.ownID(ctx, src)
	// The abandoned lineage counts as an ancestor too, so that sinks accept its output as the job's
	// own.
	for _, lineage := range slices.Concat([]string{src.Lineage}, src.Ancestors, []string{abandoned.Lineage}, abandoned.Ancestors) {
		if lineage != s.Lineage && lineage != "" && !slices.Contains(m.Ancestors, lineage) {
			m.Ancestors = append(m.Ancestors, lineage)
		}
	}
	return choice{
		Snapshot: archive.Snapshot{Metadata: m, Storage: src.Storage},
		Report:   Report{From: s.Path, Rewinds: s.Rewind},
		foreign:  true,
		upgrade:  true,
	}
}

// ownID returns the source's ID if it is one of the job's own checkpoints, which
// retention must then spare: a job does not delete what it was restored from.
func (s Start) ownID(ctx context.Context, src source) snapshot.ID {
	if twin, err := s.Store.Read(ctx, src.ID); err == nil && twin.Identity() == src.Identity() {
		return src.ID
	}
	return snapshot.ID{}
}

// An advisedError is an error about damage that already names the way out.
type advisedError struct{ error }

func (e advisedError) Unwrap() error { return e.error }

// SuggestOlder adds the way out to an error about damage to a checkpoint.
func (s Start) SuggestOlder(ctx context.Context, err error, bad snapshot.ID) error {
	if !errors.Is(err, snapshot.ErrDamaged) || errors.As(err, new(advisedError)) {
		return err
	}
	// The advice is worth having even if it cannot name a checkpoint.
	ids, _ := s.Store.Checkpoints(ctx)
	var origin snapshot.ID
	if m, readErr := s.Store.Read(ctx, bad); readErr == nil {
		origin = m.Origin
	}
	for _, id := range ids {
		if m, readErr := s.Store.Read(ctx, id); readErr == nil && id.Compare(bad) < 0 && (origin.IsZero() || m.Origin.Compare(origin) < 0) {
			return advisedError{fmt.Errorf("%w\nto go back to an older checkpoint, and repeat the output since then, use: restore %s --rewind (Config.Restore)",
				err, s.Storage.Location(snapshot.MetadataPath(id)))}
		}
	}
	return advisedError{fmt.Errorf("%w\nthere is no older checkpoint to go back to; put the files back as they were, or else repeat output: "+
		"go back to a savepoint with restore PATH --rewind (Config.Restore), or start over with a new checkpoint folder", err)}
}

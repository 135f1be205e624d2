package file

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/weir/weir"
	"github.com/weir/weir/connector/file/internal/format"
	"github.com/weir/weir/connector/file/internal/input"
	"github.com/weir/weir/connector/internal/objects"
	"github.com/weir/weir/restart"
	"github.com/weir/weir/storage"
)

const (
	defaultMaxRecordBytes = 16 << 20
	// listInterval is how often a source that follows looks for new files.
	listInterval = 500 * time.Millisecond
)

// A Source reads the files at a path: a file, a folder with its subfolders, or a
// glob, in which ** stands for any number of folders. The last two leave out names
// that start with a dot, and markers such as _SUCCESS. The path may be a URL such as
// s3://bucket/prefix, whose scheme the job must have in [weir.Config.Schemes].
//
// A column that a file lacks is taken from a folder on its path that is named like day=2024-01-31.
//
// Options change the source and return it. One that is invalid, or does not
// apply to the format, fails the job as it starts.
type Source[T any] struct {
	config  input.Config
	options format.Options
	format  func(format.Options) (format.Format[T], error)

	mu      sync.Mutex // for a source that is given to several jobs
	memory  input.Memory
	pool    input.Pool
	objects objects.Lister[input.Position]
}

// Position is how a checkpoint stores a place in a file. Its fields are not
// part of the API.
type Position input.Position

func newSource[T any](path string, f func(format.Options) (format.Format[T], error)) *Source[T] {
	config := input.Config{Path: path, MaxRecordBytes: defaultMaxRecordBytes}
	return &Source[T]{config: config, format: f}
}

// Follow keeps reading as files grow and appear, so the source never ends. A
// last line waits for its line break. Logs may be rotated and compressed meanwhile.
// A job may be resumed with or without it.
func (s *Source[T]) Follow() *Source[T] {
	s.config.Follow = true
	return s
}

// CheckBounded implements [weir.BoundChecker].
func (s *Source[T]) CheckBounded() error {
	if s.config.Follow {
		return errors.New("it follows its files")
	}
	return nil
}

// SplitSize sets the size of the pieces in which a large uncompressed file is
// read in parallel. The default is 32 MiB. An object in a bucket is divided only if
// this is set, since that takes a second download.
func (s *Source[T]) SplitSize(bytes int64) *Source[T] {
	s.config.SplitBytes = cmp.Or(bytes, -1) // Zero is no size either.
	return s
}

func (s *Source[T]) input(ctx context.Context) (input.Source[T], error) {
	if err := objects.Check(ctx, s.config.Path, s.config.Filters); err != nil {
		return input.Source[T]{}, err
	}
	f, err := s.format(s.options)
	if s.config.MaxRecordBytes <= 0 || s.config.SplitBytes < 0 {
		err = errors.New("MaxRecord and SplitSize must be positive")
	}
	if err != nil {
		err = restart.Permanent(fmt.Errorf("cannot read %q: %w", s.config.Path, err))
	}
	return input.Source[T]{Config: s.config, Format: f}, err
}

// Splits implements [weir.Source].
func (s *Source[T]) Splits(ctx context.Context, known []weir.Split[Position]) (listing weir.Listing[Position], err error) {
	in, err := s.input(ctx)
	if err != nil {
		return listing, err
	}
	inBucket := storage.IsURL(s.config.Path)
	if slices.ContainsFunc(known, func(k weir.Split[Position]) bool { return (k.Position.Object.Name != "") != inBucket }) {
		return listing, restart.Permanent(fmt.Errorf("%s: a source cannot be resumed in a bucket if it has read local files, or the reverse; give it a new name", s.config.Path))
	}
	if inBucket {
		return listObjects(ctx, &s.objects, s.config, in.ObjectFormat(), known)
	}
	splits := make([]input.Split, len(known))
	for i, k := range known {
		splits[i] = input.Split{ID: k.ID, Position: input.Position(k.Position), Endless: k.Endless, Done: k.Done}
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	found, err := in.Splits(ctx, splits, &s.memory)
	if err != nil {
		return listing, err
	}
	listing.Forget = found.Forget
	listing.Warnings = found.Warnings
	for _, split := range found.Splits {
		listing.Splits = append(listing.Splits, weir.Split[Position]{ID: split.ID, Position: Position(split.Position), Endless: split.Endless, Done: split.Done})
	}
	if s.config.Follow {
		listing.Again = listInterval
		listing.CaughtUp = true
	}
	return listing, nil
}

func listObjects(ctx context.Context, lister *objects.Lister[input.Position], c input.Config, f objects.Format[input.Position], known []weir.Split[Position]) (weir.Listing[Position], error) {
	splits := make([]weir.Split[input.Position], len(known))
	for i, k := range known {
		splits[i] = weir.Split[input.Position]{ID: k.ID, Position: input.Position(k.Position), Done: k.Done}
	}
	found, err := lister.Splits(ctx, objects.Query{Path: c.Path, Follow: c.Follow, Filters: c.Filters}, f, splits)
	listing := weir.Listing[Position]{Again: found.Again, Forget: found.Forget, Warnings: found.Warnings, CaughtUp: found.CaughtUp}
	for _, split := range found.Splits {
		listing.Splits = append(listing.Splits, weir.Split[Position]{ID: split.ID, Position: Position(split.Position)})
	}
	return listing, err
}

// Open implements [weir.Source].
func (s *Source[T]) Open(ctx context.Context, split weir.Split[Position], _ func()) (weir.Reader[T, Position], error) {
	in, err := s.input(ctx)
	if err != nil {
		return nil, err
	}
	if storage.IsURL(s.config.Path) {
		r, err := in.OpenObject(ctx, input.Position(split.Position))
		return &objectReader[T]{r}, err
	}
	return &reader[T]{in.Open(input.Position(split.Position), &s.pool)}, nil
}

// The readers embed nothing, for the reason that [writer] gives.
type reader[T any] struct{ file *input.Reader[T] }

func (r *reader[T]) Read(out *weir.Collector[T]) error {
	err := r.file.Read(out)
	if at, ok := r.file.CaughtUp(); ok {
		out.CaughtUp(time.Since(at))
	}
	return err
}

func (r *reader[T]) Position() Position { return Position(r.file.Position()) }
func (r *reader[T]) Close() error       { return r.file.Close() }

type objectReader[T any] struct{ object *input.ObjectReader[T] }

func (r *objectReader[T]) Read(out *weir.Collector[T]) error { return r.object.Read(out) }
func (r *objectReader[T]) Position() Position                { return Position(r.object.Position()) }
func (r *objectReader[T]) Close() error                      { return r.object.Close() }

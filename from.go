package weir

import (
	"context"
	"errors"
	"fmt"
	"time"
	"unicode/utf8"

	"github.com/benbjohnson/clock"

	"github.com/weir/weir/graph"
	"github.com/weir/weir/internal/base/mailbox"
	"github.com/weir/weir/internal/checkpoint/snapshot"
	"github.com/weir/weir/internal/codec"
	"github.com/weir/weir/internal/task/operator"
	"github.com/weir/weir/restart"
	"github.com/weir/weir/storage"
)

// From adds a source to the job. Its name is its identity in checkpoints.
func From[T, P any](job *Job, name string, source Source[T, P]) Stream[T] {
	n := job.addNode(graph.Source, name, "source")
	settings := &sourceSettings{time: operator.SourceTime{Ingestion: job.cfg.Time == IngestionTime}, clock: job.cfg.Clock}
	n.source = settings
	declareDeadLetters[string](n)
	positions, err := codec.For[P](job.cfg.Codecs...)
	if err != nil {
		n.mistake("its position: %w", err)
		return outputOf[T](n, "")
	}
	a := &sourceAdapter[T, P]{source, positions, settings, job.cfg.Schemes}
	n.code.Signature.Local = []snapshot.State{{Name: "positions", Kind: snapshot.PositionState, Value: positions.Plan().Schema(), UpgradeValue: positions.Plan().Upgrade}}
	n.code.Lister = a
	if keeper, ok := source.(ConnectionKeeper); ok {
		n.code.KeepConnections = keeper.KeepConnections
	}
	n.code.New = func(env *operator.Env, outputs operator.Outputs) operator.Operator {
		failed := onFailureFrom[string](n, env, outputs)
		timeOf, _ := n.timeOf.(func(T) time.Time)
		out := operator.NewCollector(operator.Emitter[T](outputs, ""), operator.Emitter[T](outputs, futureSide), timeOf, settings.time.Ingestion)
		if settings.stamper != nil && settings.stamper != n {
			out.StampLater()
		}
		return operator.NewSource(env, operator.SourceSpec{
			Open: func(split snapshot.Split, wake func()) (operator.SplitReader, error) {
				return a.open(env.Context, split, wake, out)
			},
			Reject: func(from operator.SplitReader, raw string, err error) {
				// Reading the same input again would find the same fault.
				failed(raw, operator.NoTime, restart.Permanent(err), originOf(from.(*readerAdapter[T, P]).reader))
			},
			Time:      settings.time,
			Rate:      settings.rate,
			Alignment: job.cfg.Checkpoints.Alignment,
		}, out.Turn())
	}
	return outputOf[T](n, "")
}

func originOf[T, P any](reader Reader[T, P]) *Origin {
	if reporter, ok := reader.(OriginReporter); ok {
		return reporter.Origin()
	}
	return nil
}

type sourceSettings struct {
	time operator.SourceTime
	// stamper is the operator that is given EventTime, and setsAside the one that is given SetAsideFuture.
	stamper, setsAside *node
	rate               *operator.Rate
	clock              clock.Clock
}

// watermarkSince returns the watermark that a [Split.Since] stands for, or unset if that is zero.
func (s *sourceSettings) watermarkSince(since time.Time, unset int64) int64 {
	switch {
	case since.IsZero(), s.time.Ingestion, s.time.MaxDelay == operator.EndOfTime:
		return unset
	case s.time.MaxAhead > 0 && since.UnixMilli() > s.clock.Now().UnixMilli()+s.time.MaxAhead:
		return operator.NoTime // A record of that time would be set aside, and would not move the watermark.
	}
	return operator.Plus(since.UnixMilli(), -s.time.MaxDelay-1)
}

// RateLimit caps the records per second of all the source's subtasks together.
// It goes by the wall clock, and changes no timestamp of event time.
func (s Stream[T]) RateLimit(perSecond float64) Stream[T] {
	s.core.setRateLimit(perSecond)
	return s
}

func (s *stream) setRateLimit(perSecond float64) {
	n := s.emitter("RateLimit")
	if n.source == nil || s.taps[0].side != "" {
		n.mistake("RateLimit applies only to the stream that From returns")
		return
	}
	if !(perSecond > 0) {
		n.mistake("its rate limit is %v; it must be above zero", perSecond)
	}
	n.source.rate = operator.NewRate(perSecond)
}

// sourceAdapter turns a source's positions into bytes and back.
type sourceAdapter[T, P any] struct {
	source    Source[T, P]
	positions *codec.Codec[P]
	settings  *sourceSettings
	schemes   []storage.Scheme
}

func (a *sourceAdapter[T, P]) decode(stored ...snapshot.Split) ([]Split[P], error) {
	splits := make([]Split[P], len(stored))
	for i, s := range stored {
		splits[i] = Split[P]{ID: s.ID, Endless: s.Endless, Done: s.Done}
		if err := a.positions.Decode(s.Position, &splits[i].Position); err != nil {
			return nil, restart.Permanent(fmt.Errorf("position of split %q: %w", s.ID, err))
		}
	}
	return splits, nil
}

func (a *sourceAdapter[T, P]) List(ctx context.Context, stored []snapshot.Split) (operator.Listing, error) {
	known, err := a.decode(stored...)
	if err != nil {
		return operator.Listing{}, err
	}
	listing, err := a.source.Splits(storage.WithSchemes(ctx, a.schemes), known)
	if err != nil {
		return operator.Listing{}, err
	}
	if listing.Again < 0 {
		return operator.Listing{}, restart.Permanent(fmt.Errorf("a listing asks to be repeated in %v", listing.Again))
	}
	splits, err := a.encode(listing.Splits)
	return operator.Listing{
		Splits: splits, Again: listing.Again, Forget: listing.Forget, Warnings: listing.Warnings,
		Pin: listing.Pin, Recheck: listing.Recheck, CaughtUp: listing.CaughtUp,
		Unlisted: a.settings.watermarkSince(listing.Since, operator.EndOfTime),
	}, err
}

func (a *sourceAdapter[T, P]) encode(listed []Split[P]) (splits []snapshot.Split, err error) {
	seen := map[string]bool{}
	for _, s := range listed {
		if seen[s.ID] || !utf8.ValidString(s.ID) {
			return nil, restart.Permanent(fmt.Errorf("split id %q is listed twice, or is not valid UTF-8", s.ID))
		}
		seen[s.ID] = true
		split := snapshot.Split{ID: s.ID, Endless: s.Endless, Done: s.Done, Watermark: a.settings.watermarkSince(s.Since, operator.NoTime)}
		split.Position, err = a.positions.Append(nil, &s.Position)
		if err != nil {
			return nil, fmt.Errorf("position of split %q: %w", s.ID, err)
		}
		splits = append(splits, split)
	}
	return splits, nil
}

func (a *sourceAdapter[T, P]) Checkpointed(ctx context.Context, stored []snapshot.Split) error {
	listener, ok := a.source.(CheckpointListener[P])
	if !ok {
		return nil
	}
	splits, err := a.decode(stored...)
	if err == nil {
		listener.Checkpointed(storage.WithSchemes(ctx, a.schemes), splits)
	}
	return err
}

func (a *sourceAdapter[T, P]) HasRecords(ctx context.Context, split snapshot.Split) (bool, error) {
	signal := mailbox.NewSignal()
	out := operator.PausingCollector(func(T, int64) {}, func(string, error) {})
	reader, err := a.open(ctx, split, signal.Wake, out)
	if err != nil {
		return false, err
	}
	return awaitRecord(ctx, reader, out.Turn(), signal)
}

// awaitRecord reports whether a reader shows a record, and closes it. What it reads is dropped.
func awaitRecord(ctx context.Context, reader operator.SplitReader, turn *operator.Turn, signal *mailbox.Signal) (bool, error) {
	patience, cancel := context.WithTimeout(ctx, fetchPatience)
	defer cancel()
	has, err := turn.HasRecords(reader)
	for _, fetches := reader.Unread(); fetches && !has && err == nil && patience.Err() == nil; {
		select {
		case <-signal.Woken():
		case <-patience.Done():
		}
		has, err = turn.HasRecords(reader)
	}
	return has, errors.Join(err, reader.Close())
}

// fetchPatience is how long a reader that fetches in the background gets to show a record.
const fetchPatience = time.Second

func (a *sourceAdapter[T, P]) CheckStop() error { return checkStop(a.source) }

func checkStop[T, P any](source Source[T, P]) error {
	if s, ok := source.(StopChecker); ok {
		return s.CheckStop()
	}
	return nil
}

func (a *sourceAdapter[T, P]) CheckBounded() error {
	if s, ok := a.source.(BoundChecker); ok {
		return s.CheckBounded()
	}
	return nil
}

func (a *sourceAdapter[T, P]) MayIdle() bool { return a.settings.time.IdleAfter > 0 }
func (a *sourceAdapter[T, P]) MaxLag() int64 { return a.settings.time.MaxLag }
func (a *sourceAdapter[T, P]) ByClock() bool { return a.settings.time.Ingestion }

func (a *sourceAdapter[T, P]) open(ctx context.Context, stored snapshot.Split, wake func(), out *operator.Collector[T]) (operator.SplitReader, error) {
	splits, err := a.decode(stored)
	if err != nil {
		return nil, err
	}
	reader, err := a.source.Open(storage.WithSchemes(ctx, a.schemes), splits[0], wake)
	return &readerAdapter[T, P]{reader, (*Collector[T])(out), a.positions}, err
}

type readerAdapter[T, P any] struct {
	reader    Reader[T, P]
	out       *Collector[T]
	positions *codec.Codec[P]
}

func (r *readerAdapter[T, P]) Read() error  { return r.reader.Read(r.out) }
func (r *readerAdapter[T, P]) Close() error { return r.reader.Close() }

func (r *readerAdapter[T, P]) Unread() (int64, bool) {
	if lag, ok := r.reader.(LagReporter); ok {
		return lag.Unread(), true
	}
	return 0, false
}

func (r *readerAdapter[T, P]) Checkpointed(stored []byte) error {
	listener, ok := r.reader.(PositionListener[P])
	if !ok {
		return nil
	}
	var position P
	if err := r.positions.Decode(stored, &position); err != nil {
		return err
	}
	listener.Checkpointed(position)
	return nil
}

func (r *readerAdapter[T, P]) Position() ([]byte, error) {
	return r.positions.Append(nil, new(r.reader.Position()))
}

package kafka

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"sync"
	"time"

	"github.com/weir/weir"
	"github.com/weir/weir/restart"
)

const (
	defaultDiscovery = 30 * time.Second
	// recheckPeriod is how often the source looks for new partitions while event time waits for that.
	recheckPeriod = 100 * time.Millisecond
)

// A Source reads what has been committed to topics. Each partition is a split, and a
// record's event time is its timestamp.
//
// Options change the source and return it. One that is invalid fails the job as it starts.
type Source[T any] struct {
	subscription
	mapping mapping[T]
	setSpan func(*T, Span) // may be nil
}

// A subscription is the part of a source that does not depend on its records' type.
type subscription struct {
	cluster    Cluster
	topics     []string
	pattern    *string
	start, end *Point
	discovery  *time.Duration
	group      string
	skipLost   bool

	// keeper has the client of listings.
	keeper keeper
	mirror mirror

	mu sync.Mutex
	// unrecorded is the first listing, until a checkpoint has it.
	unrecorded []weir.Split[Position]
	mirrored   offsets           // the last that the mirror was given
	deleted    map[topicRef]bool // as far as the brokers have last said
	feeds      map[*feed]bool    // of all open readers
	// consumers has one for each subtask, which is known by its context.
	consumers map[<-chan struct{}]*consumer
}

// Bytes reads records as they are.
func Bytes(cluster Cluster, topics ...string) *Source[Record] {
	return Decode(cluster, func(r Record) (Record, error) { return r, nil }, topics...)
}

// JSON reads a T from each value, with [JSONSerde].
func JSON[T any](cluster Cluster, topics ...string) *Source[T] {
	return Values(cluster, JSONSerde[T](), topics...)
}

// Values reads a T from each value. A tombstone is a bad record, unless the source has the field
// [Tombstone].
func Values[T any](cluster Cluster, serde Serde[T], topics ...string) *Source[T] {
	return newSource(cluster, mapping[T]{serde: serde}, topics)
}

// Decode reads what decode makes of each record. Subtasks call it concurrently. Its
// errors count as those of a [Serde].
func Decode[T any](cluster Cluster, decode func(Record) (T, error), topics ...string) *Source[T] {
	return newSource(cluster, mapping[T]{fromWhole: decode}, topics)
}

func newSource[T any](cluster Cluster, m mapping[T], topics []string) *Source[T] {
	return &Source[T]{mapping: m, subscription: subscription{
		cluster: cluster, topics: slices.Clone(topics),
		deleted: map[topicRef]bool{}, feeds: map[*feed]bool{}, consumers: map[<-chan struct{}]*consumer{},
	}}
}

// Fields sets fields of each record from its message's key or headers.
func (s *Source[T]) Fields(fields ...Field[T]) *Source[T] {
	s.mapping.add(fields)
	return s
}

// Spans calls set with each record and its [Span], before the record is emitted. Subtasks call it concurrently.
func (s *Source[T]) Spans(set func(*T, Span)) *Source[T] {
	s.setSpan = set
	return s
}

// Pattern also reads the topics whose whole name matches a regular expression, except
// for Kafka's internal ones.
func (s *Source[T]) Pattern(expr string) *Source[T] {
	s.pattern = &expr
	return s
}

// Discover sets how often an endless source looks for new topics and partitions, which
// are read from their beginning. The default is 30s. It also looks before event time moves on.
func (s *Source[T]) Discover(every time.Duration) *Source[T] {
	s.discovery = &every
	return s
}

// Start sets where a job without a checkpoint begins. The default is [Earliest].
func (s *Source[T]) Start(p Point) *Source[T] {
	s.start = &p
	s.mu.Lock()
	defer s.mu.Unlock()
	s.unrecorded = nil
	return s
}

// End makes the source stop before [Latest] or [At], as the job's first start finds it.
func (s *Source[T]) End(p Point) *Source[T] {
	s.end = &p
	return s
}

// Group copies the offsets of each checkpoint to a consumer group, for tools that show
// lag and for [Committed]. The source does not join the group.
func (s *Source[T]) Group(name string) *Source[T] {
	s.group = name
	return s
}

// SkipLost goes on with what is left when records were deleted before they were read,
// or a topic was deleted or truncated. By default the job ends with [ErrLost].
func (s *Source[T]) SkipLost() *Source[T] {
	s.skipLost = true
	return s
}

// CheckBounded implements [weir.BoundChecker].
func (s *Source[T]) CheckBounded() error {
	if s.end == nil {
		return errors.New("it has no End")
	}
	return nil
}

// Splits implements [weir.Source].
func (s *Source[T]) Splits(ctx context.Context, known []weir.Split[Position]) (listing weir.Listing[Position], err error) {
	pattern, err := s.validate()
	err = errors.Join(err, s.mapping.validate())
	if err != nil {
		return listing, restart.Permanent(err)
	}
	if s.end == nil {
		listing.Again = defaultDiscovery
		if s.discovery != nil {
			listing.Again = *s.discovery
		}
		listing.Recheck = recheckPeriod
		listing.CaughtUp = true
	}
	listing.Pin = len(known) == 0 && s.start != nil && s.start.kind != earliest
	listing.Splits, err = s.list(ctx, pattern, known)
	return listing, err
}

// KeepConnections implements [weir.ConnectionKeeper].
func (s *Source[T]) KeepConnections() (release func()) {
	releaseListing := s.keeper.keep()
	releaseMirror := s.mirror.keeper.keep()
	return func() {
		s.mirror.finish()
		releaseMirror()
		releaseListing()
	}
}

// Open implements [weir.Source].
func (s *Source[T]) Open(ctx context.Context, split weir.Split[Position], wake func()) (weir.Reader[T, Position], error) {
	f := newFeed(split.Position, wake)
	if err := s.attach(ctx, f); err != nil {
		return nil, err
	}
	return &reader[T]{ctx: ctx, source: s, feed: f, at: split.Position}, nil
}

// validate returns the compiled pattern, if there is one.
func (s *subscription) validate() (*regexp.Regexp, error) {
	switch {
	case len(s.topics) == 0 && s.pattern == nil:
		return nil, errors.New("neither a topic nor a Pattern is given")
	case slices.Contains(s.topics, ""):
		return nil, errors.New("a topic's name is empty")
	case s.discovery != nil && (*s.discovery <= 0 || s.end != nil):
		return nil, errors.New("the period of Discover must be positive, and the source without an End")
	case s.start != nil && s.start.kind == committed && s.group == "":
		return nil, errors.New("a start at Committed needs a Group")
	case s.end != nil && s.end.kind != latest && s.end.kind != atTime:
		return nil, errors.New("the End must be Latest or At a time")
	}
	if err := errors.Join(s.start.validate(), s.end.validate(), s.cluster.check()); err != nil || s.pattern == nil {
		return nil, err
	}
	if _, err := regexp.Compile(*s.pattern); err != nil {
		return nil, fmt.Errorf("the Pattern: %w", err)
	}
	return regexp.Compile("^(?:" + *s.pattern + ")$")
}

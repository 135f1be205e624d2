package kafka

import (
	"context"
	"errors"
	"fmt"
	"math"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/weir/weir/restart"
)

// ErrLost says that input is gone which the job has not read, or cannot tell that it has.
var ErrLost = errors.New("input is lost")

const (
	noEnd   = math.MaxInt64
	noEpoch = -1
)

// Position is how a checkpoint stores a place in a partition. Its fields are not part
// of the API.
type Position struct {
	Topic     string
	TopicID   [16]byte
	Partition int32
	// Offset is the next to read, and End the first not to.
	Offset, End int64
	// Epoch is the leader's at the last record. With it a broker can tell of truncation.
	Epoch int32
	// Emitted is the offset after the last record that was emitted, or zero.
	Emitted int64
}

// A topicRef is one life of a topic.
type topicRef struct {
	name string
	id   topicID
}

type partitionRef struct {
	topic     string
	partition int32
}

func (p Position) topic() topicRef         { return topicRef{p.Topic, p.TopicID} }
func (p Position) partition() partitionRef { return partitionRef{p.Topic, p.Partition} }

// splitID has the topic's id, so that a topic which is created again under its name has new splits.
func (p Position) splitID() string { return fmt.Sprintf("%s/%d/%x", p.Topic, p.Partition, p.TopicID) }

func (p Position) lost(why string) error {
	return restart.Permanent(fmt.Errorf("topic %q partition %d at offset %d: %w: %s; to go on with what is left, use SkipLost",
		p.Topic, p.Partition, p.Offset, ErrLost, why))
}

// A Point is a place in every partition. The zero value is [Earliest].
type Point struct {
	kind pointKind
	time time.Time
	// offsets is behind a pointer so that points can be compared.
	offsets *offsets
}

type pointKind uint8

const (
	earliest pointKind = iota
	latest
	atTime
	committed
	atOffsets
)

// Earliest is the oldest record that is kept.
func Earliest() Point { return Point{kind: earliest} }

// Latest is after the last record, or else before the oldest open transaction.
func Latest() Point { return Point{kind: latest} }

// At is the first record with a timestamp of t or later, or else [Latest]. t must have passed.
func At(t time.Time) Point { return Point{kind: atTime, time: t} }

// Committed is the offset of the [Source.Group], or else [Earliest].
func Committed() Point { return Point{kind: committed} }

// Offsets is the given offset in each of some partitions of a topic, and [Earliest] in all others. If
// the records there have been deleted, the job ends with [ErrLost].
func Offsets(topic string, byPartition map[int32]int64) Point {
	given := offsets{}
	for partition, offset := range byPartition {
		given[partitionRef{topic, partition}] = offset
	}
	return Point{kind: atOffsets, offsets: &given}
}

func (p *Point) validate() error {
	if p != nil && p.kind == atTime && (p.time.UnixMilli() < 0 || p.time.After(time.Now())) {
		return fmt.Errorf("the time %s is not between 1970 and now", p.time.Format(time.RFC3339))
	}
	return nil
}

// offsets has a number for each partition.
type offsets map[partitionRef]int64

// resolve finds the point in all partitions of some topics.
func (p Point) resolve(ctx context.Context, admin *kadm.Client, group string, topics []string) (offsets, error) {
	switch p.kind {
	case latest:
		return listed(admin.ListCommittedOffsets(ctx, topics...))
	case atTime:
		// Without a match the answer is the end, which may lie within an open transaction.
		stable, err := Latest().resolve(ctx, admin, group, topics)
		if err != nil {
			return nil, err
		}
		found, err := listed(admin.ListOffsetsAfterMilli(ctx, p.time.UnixMilli(), topics...))
		for ref, offset := range found {
			found[ref] = min(offset, stable[ref])
		}
		return found, err
	case committed:
		found, err := Earliest().resolve(ctx, admin, group, topics)
		if err != nil {
			return nil, err
		}
		stored, err := groupOffsets(ctx, admin, group)
		stored.Each(func(o kadm.OffsetResponse) {
			if o.At >= 0 {
				found[partitionRef{o.Topic, o.Partition}] = o.At
			}
		})
		return found, err
	case atOffsets:
		found, startErr := Earliest().resolve(ctx, admin, group, topics)
		ends, endErr := listed(admin.ListEndOffsets(ctx, topics...))
		if err := errors.Join(startErr, endErr); err != nil {
			return nil, err
		}
		for ref, offset := range *p.offsets {
			if end, exists := ends[ref]; !exists || offset < 0 || offset > end {
				return nil, restart.Permanent(fmt.Errorf("the start is at offset %d of topic %q partition %d, which the source does not have; "+
					"has the topic been created anew?", offset, ref.topic, ref.partition))
			}
			found[ref] = offset
		}
		return found, nil
	default:
		return listed(admin.ListStartOffsets(ctx, topics...))
	}
}

func listed(list kadm.ListedOffsets, err error) (offsets, error) {
	err = errors.Join(err, list.Error())
	if err != nil {
		return nil, fmt.Errorf("list offsets: %w", err)
	}
	found := offsets{}
	list.Each(func(o kadm.ListedOffset) { found[partitionRef{o.Topic, o.Partition}] = o.Offset })
	return found, nil
}

// groupOffsets returns a group's offsets once no transaction is about to change them.
func groupOffsets(ctx context.Context, admin *kadm.Client, group string) (kadm.OffsetResponses, error) {
	return unsettledOffsets(kadm.RequireStable(ctx), admin, group)
}

func unsettledOffsets(ctx context.Context, admin *kadm.Client, group string) (kadm.OffsetResponses, error) {
	stored, err := admin.FetchOffsets(ctx, group)
	err = errors.Join(err, stored.Error())
	if err != nil && !errors.Is(err, kerr.GroupIDNotFound) {
		return nil, fmt.Errorf("offsets of group %q: %w", group, err)
	}
	return stored, nil
}

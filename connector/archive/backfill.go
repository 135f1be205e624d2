package archive

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/weir/weir"
	"github.com/weir/weir/connector/kafka"
	"github.com/weir/weir/connector/parquet"
	"github.com/weir/weir/restart"
)

// These are the columns of an [Entry].
const (
	partitionColumn = "partition"
	offsetColumn    = "offset"
	spanStartColumn = "span_start"
	spanEndColumn   = "span_end"
	timeColumn      = "time"
)

// Position is how a checkpoint stores a place in a backfill: in the archive, or in the topic.
type Position = weir.Either[parquet.Position, kafka.Position]

// Backfill returns a source that reads the archive in a folder as the job's first start finds it, and then
// the topic from the next offset of each partition on. If a file has been removed, or the topic has deleted
// records that the archive lacks, the job ends with [kafka.ErrLost].
//
// The archive is read in the order of time, so windows close on the way. Event time goes no further than
// the slowest partition's end in the archive until the topic has been reached.
func (t Topic[T]) Backfill(dir string) weir.Source[Entry[T], Position] {
	files := parquet.Read[Entry[T]](dir).OrderBy(timeColumn).Statistics(partitionColumn, offsetColumn, timeColumn, spanStartColumn, spanEndColumn)
	b := &backfill[T]{topic: t, dir: dir, live: t.Live()}
	b.concatenation = weir.Concat(history[T]{files, t.skipLost}, b.live).(concatenation[T])
	return b
}

// concatenation has all the methods of what [weir.Concat] returns.
type concatenation[T any] interface {
	weir.Source[Entry[T], Position]
	weir.CheckpointListener[Position]
	weir.ConnectionKeeper
	weir.StopChecker
	weir.BoundChecker
}

// history is an archive as it was first listed. To list it again would be to chase its writer.
type history[T any] struct {
	*parquet.Source[Entry[T]]
	skipLost bool
}

func (h history[T]) Splits(ctx context.Context, known []weir.Split[parquet.Position]) (weir.Listing[parquet.Position], error) {
	if len(known) > 0 {
		return weir.Listing[parquet.Position]{}, nil
	}
	// A listing takes time. It may miss a file that appears meanwhile, and yet see the one after it. A second
	// one has all that come before those of the first.
	first, err := h.Source.Splits(ctx, nil)
	if err != nil {
		return first, err
	}
	second, err := h.Source.Splits(ctx, first.Splits)
	ends := endsOf(first.Splits)
	for _, split := range second.Splits {
		if e := extentOf(split.Position); e.offsets.Min < ends[e.partition].next {
			first.Splits = append(first.Splits, split)
		}
	}
	slices.SortStableFunc(first.Splits, func(a, b weir.Split[parquet.Position]) int { return a.Since.Compare(b.Since) })
	return first, cmp.Or(err, checkOrder(first.Splits, h.skipLost))
}

// An extent is what a row group has of the topic.
type extent struct {
	partition      int32
	offsets, times parquet.Range
	span           kafka.Span
}

func extentOf(p parquet.Position) extent {
	return extent{int32(p.Ranges[0].Min), p.Ranges[1], p.Ranges[2], kafka.Span{Start: p.Ranges[3].Min, End: p.Ranges[4].Max}}
}

// checkOrder refuses files that are not all those of one archive, since records would be repeated or left out.
func checkOrder(splits []weir.Split[parquet.Position], skipLost bool) error {
	splits = slices.SortedFunc(slices.Values(splits), func(a, b weir.Split[parquet.Position]) int {
		x, y := extentOf(a.Position), extentOf(b.Position)
		return cmp.Or(cmp.Compare(x.partition, y.partition), cmp.Compare(x.offsets.Min, y.offsets.Min))
	})
	// next has each partition's offset after its last record so far, and covered that after its last span.
	next, covered := map[int32]int64{}, map[int32]int64{}
	for i, split := range splits {
		p, e := split.Position, extentOf(split.Position)
		if e.span.Start == 0 && next[e.partition] > 0 && e.offsets.Min > covered[e.partition] {
			e.span.Start = e.offsets.Min // A job that has started afresh knows nothing of what came before.
		}
		switch {
		case p.Ranges[0].Min != p.Ranges[0].Max:
			return restart.Permanent(fmt.Errorf("%s has records of several partitions, so it is not from an archive's sink", p.File))
		case e.offsets.Min < next[e.partition]:
			return restart.Permanent(fmt.Errorf("%s and %s both cover offset %d of partition %d; has the archive's job been rewound, or the topic created anew?",
				splits[i-1].Position.File, p.File, e.offsets.Min, e.partition))
		case e.span.Start > next[e.partition] && !skipLost:
			return restart.Permanent(fmt.Errorf("%w: the archive lacks records of partition %d from offset %d to %d, before %s; "+
				"put their files back or, to go on with what is left, use SkipLost", kafka.ErrLost, e.partition, next[e.partition], e.span.Start-1, p.File))
		}
		next[e.partition] = e.offsets.Max + 1
		covered[e.partition] = e.span.End
	}
	return nil
}

// An end is where the archive leaves off in one partition.
type end struct {
	next int64
	// newest is the time that the partition has reached, or longAgo.
	newest time.Time
}

// longAgo holds event time back altogether. The zero time would not hold it at all.
var longAgo = time.Time{}.Add(time.Hour)

func endsOf(splits []weir.Split[parquet.Position]) map[int32]end {
	ends, now := map[int32]end{}, time.Now()
	for _, split := range splits {
		e := extentOf(split.Position)
		last := cmp.Or(ends[e.partition], end{newest: longAgo})
		last.next = max(last.next, e.offsets.Max+1, e.span.End)
		// A record that is dated in the future says nothing of those that follow it.
		for _, t := range []time.Time{time.UnixMilli(e.times.Min), time.UnixMilli(e.times.Max)} {
			if t.After(last.newest) && !t.After(now) {
				last.newest = t
			}
		}
		ends[e.partition] = last
	}
	return ends
}

type backfill[T any] struct {
	concatenation[T]
	topic Topic[T]
	dir   string
	live  *kafka.Source[Entry[T]]
	// partitions are those of the topic, or nil until they have been asked for.
	partitions []int32
}

// Splits carries offsets and event time across the seam.
func (b *backfill[T]) Splits(ctx context.Context, known []weir.Split[Position]) (weir.Listing[Position], error) {
	if slices.ContainsFunc(known, func(s weir.Split[Position]) bool { return s.Position.IsRight }) {
		return b.concatenation.Splits(ctx, known)
	}
	ends := endsOf(archived(known))
	b.live.Start(b.startAt(ends))
	listing, err := b.concatenation.Splits(ctx, known)
	if err != nil {
		return listing, err
	}
	if len(known) == 0 {
		ends = endsOf(archived(listing.Splits))
	}
	if len(ends) == 0 {
		return listing, nil // The archive's files have no rows, so this has been a listing of the topic.
	}
	if slices.ContainsFunc(listing.Splits, func(s weir.Split[Position]) bool { return s.Position.IsRight }) {
		// Each partition takes up event time where a job that had read it from the start would have it.
		for i := range listing.Splits {
			listing.Splits[i].Since = ends[listing.Splits[i].Position.Right.Partition].newest
		}
		return listing, nil
	}

	isFirst := b.partitions == nil
	if isFirst {
		b.partitions, err = b.listPartitions(ctx, ends)
		if err != nil {
			return listing, err
		}
	}
	reached := func(partition int32) time.Time { return cmp.Or(ends[partition].newest, longAgo) }
	byTime := func(p, q int32) int { return reached(p).Compare(reached(q)) }
	slowest, fastest := slices.MinFunc(b.partitions, byTime), slices.MaxFunc(b.partitions, byTime)
	listing.Since = reached(slowest)
	if isFirst && reached(fastest).Sub(reached(slowest)) > worthAWarning {
		why := "has no record in " + b.dir
		if reached(slowest) != longAgo {
			why = fmt.Sprintf("ends at %s in %s", reached(slowest).UTC().Format(time.RFC3339), b.dir)
		}
		listing.Warnings = append(listing.Warnings, fmt.Sprintf("partition %d %s, so all later windows stay open until the topic is reached", slowest, why))
	}
	return listing, nil
}

// worthAWarning is how far the archive of one partition may be behind that of another without one.
const worthAWarning = time.Hour

func archived(splits []weir.Split[Position]) (files []weir.Split[parquet.Position]) {
	for _, s := range splits {
		if !s.Position.IsRight {
			files = append(files, weir.Split[parquet.Position]{Position: s.Position.Left})
		}
	}
	return files
}

func (b *backfill[T]) startAt(ends map[int32]end) kafka.Point {
	offsets := map[int32]int64{}
	for partition, e := range ends {
		offsets[partition] = e.next
	}
	return kafka.Offsets(b.topic.name, offsets)
}

// listPartitions also finds out now, and not after the replay, if the topic does not go on from the archive.
func (b *backfill[T]) listPartitions(ctx context.Context, ends map[int32]end) (partitions []int32, _ error) {
	listing, err := b.topic.Live().Start(b.startAt(ends)).Splits(ctx, nil)
	if err != nil {
		return nil, err
	}
	for _, split := range listing.Splits {
		partitions = append(partitions, split.Position.Partition)
	}
	return partitions, nil
}

package worker

import (
	"errors"
	"fmt"

	"github.com/weir/weir/internal/base/threshold"
	"github.com/weir/weir/internal/checkpoint/snapshot"
	"github.com/weir/weir/internal/task/exchange"
	"github.com/weir/weir/internal/task/fault"
	"github.com/weir/weir/internal/task/message"
	"github.com/weir/weir/internal/task/operator"
	"github.com/weir/weir/internal/task/shuffle"
)

// A spill buffers about spillBytes for all its consumers, in blocks of at least minBlock.
const (
	spillBytes = 1 << 20
	minBlock   = 2 << 10
)

// A spill writes one blocking partition. Watermarks are left out: the consumer's time
// stands still until it has read all, so no record is late for it.
type spill struct {
	shuffle.Writer
	env    *operator.Env
	blocks []snapshot.RecordBlock // by consumer
}

// spill returns the channels into a new partition.
func (t *task) spill(env *operator.Env, dataSet int) []*exchange.Channel {
	span := t.Graph.Consumers(dataSet, t.Subtask)
	n := span.End - span.Start
	limits := t.Faults.Thresholds()
	s := &spill{env: env, blocks: make([]snapshot.RecordBlock, n)}
	size := min(max(spillBytes/n, minBlock), limits.SpillBlock)
	c, err := t.Program.Codec(t.Graph.DataSets[dataSet].Edge)
	if err == nil {
		s.Writer, err = t.Shuffle.Create(message.PartitionID{DataSet: dataSet, Producer: t.Subtask, Attempt: t.Attempt}, n)
	}
	s.check(err)
	if err == nil {
		t.spills = append(t.spills, s)
	}
	channels := make([]*exchange.Channel, n)
	for i := range channels {
		add := func(value []byte, time int64) {
			s.blocks[i].Add(snapshot.Record{Time: time, Value: value})
			if len(s.blocks[i].Bytes) >= size {
				limits.Cross(threshold.SpillBlockFilled)
				s.flush(i)
			}
		}
		channels[i] = exchange.Spill(func(b exchange.Batch) { s.check(c.Encode(b, func(int64) {}, add)) })
	}
	return channels
}

func (s *spill) check(err error) {
	if err != nil {
		s.env.Fail(fmt.Errorf("write to a blocking edge: %w", err))
	}
}

func (s *spill) flush(consumer int) {
	if b := &s.blocks[consumer]; len(b.Bytes) > 0 {
		s.check(s.Write(consumer, b.Bytes))
		b.Reset()
	}
}

func (s *spill) finish() {
	for consumer := range s.blocks {
		s.flush(consumer)
	}
	if !s.env.Failed() {
		s.check(s.Finish())
	}
}

// A fetcher reads a task's blocking partitions, one after the other.
type fetcher struct {
	first   map[int]int // by data set: the channel that its producer 0 has, or would have
	waiting []message.Partition
	reader  shuffle.Reader // of waiting[0], once it is open
	records []snapshot.Record
}

func (f *fetcher) close() {
	if f.reader != nil {
		f.reader.Close()
		f.reader = nil
	}
}

// fetch returns the next block of the partitions at hand, or the end of one.
func (t *task) fetch() (_ exchange.Element, ok bool) {
	f := &t.fetcher
	if len(f.waiting) == 0 {
		return exchange.Element{}, false
	}
	id := f.waiting[0]
	batch, err := t.readBlock(id)
	if err != nil {
		t.chain.links[0].env.Fail(err)
		return exchange.Element{}, false
	}
	e := exchange.Element{Channel: f.first[id.DataSet] + id.Producer, Batch: batch}
	if batch == nil {
		f.close()
		f.waiting = f.waiting[1:]
		e.Kind = exchange.End
	}
	return e, true
}

func (t *task) readBlock(id message.Partition) (_ exchange.Batch, err error) {
	f := &t.fetcher
	if f.reader == nil {
		struck := t.Faults.Task(t.Context, t.id, fault.Fetch)
		if struck != nil && t.Context.Err() == nil {
			t.Shuffle.Release(id.PartitionID)
		}
		f.reader, err = t.Shuffle.Open(t.Context, id, t.Subtask-t.Graph.Consumers(id.DataSet, id.Producer).Start)
		if err != nil {
			return nil, errors.Join(err, struck)
		}
	}
	block, err := f.reader.Next()
	if block == nil {
		return nil, err
	}
	f.records, err = snapshot.AppendRecords(f.records[:0], block, 1)
	if err != nil {
		return nil, err
	}
	c, err := t.Program.Codec(t.Graph.DataSets[id.DataSet].Edge)
	if err != nil {
		return nil, err
	}
	return c.Decode(f.records...)
}

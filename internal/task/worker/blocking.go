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

// A partitionWriter buffers about spillBytes for all its consumers together, in blocks of at least
// minBlock bytes.
const (
	spillBytes = 1 << 20
	minBlock   = 2 << 10
)

// A partitionWriter writes one blocking partition. Watermarks are left out: the consumer's time
// stands still until it has read everything, so no record is late for it.
type partitionWriter struct {
	shuffle.Writer
	env    *operator.Env
	blocks []snapshot.RecordBlock // by consumer
}

// createPartition starts a blocking partition, and returns a channel into it for each consumer.
func (t *task) createPartition(env *operator.Env, dataSet int) []*exchange.Channel {
	span := t.Graph.Consumers(dataSet, t.Subtask)
	n := span.End - span.Start
	limits := t.Thresholds
	s := &partitionWriter{env: env, blocks: make([]snapshot.RecordBlock, n)}
	size := min(max(spillBytes/n, minBlock), limits.SpillBlock)
	c, err := t.Program.Codec(t.Graph.DataSets[dataSet].Edge)
	if err == nil {
		s.Writer, err = t.Shuffle.Create(message.PartitionID{DataSet: dataSet, Producer: t.Subtask, Attempt: t.Attempt}, n)
	}
	s.check(err)
	if err == nil {
		t.partitions = append(t.partitions, s)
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

func (s *partitionWriter) check(err error) {
	if err != nil {
		s.env.Fail(fmt.Errorf("write to a blocking edge: %w", err))
	}
}

func (s *partitionWriter) flush(consumer int) {
	if b := &s.blocks[consumer]; len(b.Bytes) > 0 {
		s.check(s.Write(consumer, b.Bytes))
		b.Reset()
	}
}

func (s *partitionWriter) finish() {
	for consumer := range s.blocks {
		s.flush(consumer)
	}
	if !s.env.Failed() {
		s.check(s.Finish())
	}
}

// A fetcher reads a task's blocking partitions, one after the other.
type fetcher struct {
	// first has, for each data set, the number to add to a producer's index to get its channel.
	first map[int]int
	// waiting are the finished partitions that have not been read to their end.
	waiting []message.Partition
	// reader reads the first of them, and is nil until that is opened.
	reader  shuffle.Reader
	records []snapshot.Record
}

func (f *fetcher) close() {
	if f.reader != nil {
		f.reader.Close()
		f.reader = nil
	}
}

// fetch returns the next block of the waiting partitions, or an End element after a partition's
// last block.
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
		injected := t.Faults.Task(t.Context, t.id, fault.Fetch)
		if injected != nil && t.Context.Err() == nil {
			t.Shuffle.Release(id.PartitionID)
		}
		f.reader, err = t.Shuffle.Open(t.Context, id, t.Subtask-t.Graph.Consumers(id.DataSet, id.Producer).Start)
		if err != nil {
			return nil, errors.Join(err, injected)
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

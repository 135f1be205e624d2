package kafka

import (
	"context"
	"errors"
	"io"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// stallPeriod is how long a partition gets no record before its tail is looked at.
const stallPeriod = 200 * time.Millisecond

// watchEnds ends the partitions that have only aborted or compacted records left. The
// client passes over those and does not say how far it has come.
func (c *consumer) watchEnds(ctx context.Context) {
	before := map[*feed]int64{}
	for sleep(ctx, stallPeriod) {
		now := map[*feed]int64{}
		for _, f := range c.openFeeds() {
			fetched, starved := f.progress()
			if !starved {
				continue
			}
			at := f.from
			at.Offset = fetched
			if offset, ok := before[f]; ok && offset == at.Offset {
				if err := c.probe(ctx, at); err != nil {
					f.put(nil, err)
				}
			}
			now[f] = at.Offset
		}
		before = now
	}
}

// probe returns io.EOF if no record is left between a position and its end, another
// error if the end is out of reach, and nil if there are records or it cannot tell.
func (c *consumer) probe(ctx context.Context, at Position) error {
	for at.Offset < at.End {
		raw, err := c.fetch(ctx, at)
		if err != nil {
			return c.checkTopic(ctx, at)
		}
		part, next := kgo.ProcessFetchPartition(kgo.ProcessFetchPartitionOpts{Offset: at.Offset, IsolationLevel: kgo.ReadCommitted()},
			raw, kgo.DefaultDecompressor(), nil)
		switch outOfRange := errors.Is(part.Err, kerr.OffsetOutOfRange); {
		case outOfRange && !c.skipLost:
			return c.explain(ctx, at, part.Err)
		case outOfRange:
			start, err := c.logStart(ctx, at)
			if err != nil || start <= at.Offset {
				return nil //nolint:nilerr // the next probe asks again
			}
			at.Offset = start
		case part.Err != nil:
			return c.checkTopic(ctx, at)
		case len(part.Records) > 0 && part.Records[0].Offset < at.End, next <= at.Offset:
			return nil
		default:
			at.Offset = next
		}
	}
	return io.EOF
}

func (c *consumer) logStart(ctx context.Context, at Position) (int64, error) {
	starts, err := Earliest().resolve(ctx, kadm.NewClient(c.client), "", []string{at.Topic})
	return starts[at.partition()], err
}

// fetch asks a partition's leader for the batches at a position, outside the client's session.
func (c *consumer) fetch(ctx context.Context, at Position) (*kmsg.FetchResponseTopicPartition, error) {
	leader, _, err := c.client.PartitionLeader(at.Topic, at.Partition)
	if err != nil || leader < 0 {
		return nil, errors.Join(kerr.LeaderNotAvailable, err)
	}
	part := kmsg.NewFetchRequestTopicPartition()
	part.Partition = at.Partition
	part.FetchOffset = at.Offset
	part.PartitionMaxBytes = 1 << 20
	req := kmsg.NewPtrFetchRequest()
	req.IsolationLevel, req.SessionEpoch = 1, -1
	req.Topics = []kmsg.FetchRequestTopic{{Topic: at.Topic, TopicID: at.TopicID, Partitions: []kmsg.FetchRequestTopicPartition{part}}}
	resp, err := req.RequestWith(ctx, c.client.Broker(int(leader)))
	if err != nil {
		return nil, err
	} else if len(resp.Topics) != 1 || len(resp.Topics[0].Partitions) != 1 {
		return nil, errors.New("the fetch was throttled or refused")
	}
	return &resp.Topics[0].Partitions[0], nil
}

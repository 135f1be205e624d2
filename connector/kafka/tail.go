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

const (
	// watchPeriod is how often the ends of the partitions are looked at.
	watchPeriod = 200 * time.Millisecond
	// staleAfter is how long a proof that a partition has been read keeps its reader from being stalled.
	staleAfter = 2 * time.Second
	// watchTimeout bounds one look, so that a frozen broker does not end the watch over the others.
	watchTimeout = 10 * time.Second
)

// A tail is what the watch knows of the end of one partition.
type tail struct {
	// end is where the log ended at askedAt, which is zero if that has been proved or is not known.
	end     int64
	askedAt time.Time
	// fetched is how far the feed had come at the last look.
	fetched int64
	// clear is an offset up to which no record is left to fetch.
	clear int64
}

// watchEnds finds out when a feed has had all that its partition holds, since the client reports
// neither an empty fetch nor records that it passes over. That ends a bounded partition. Of an endless
// one it proves that the silence is the producers', and not the broker's.
func (c *consumer) watchEnds(ctx context.Context) {
	tails := map[*feed]tail{}
	for sleep(ctx, watchPeriod) {
		feeds := c.openFeeds()
		askedAt := time.Now()
		ends := c.listEnds(ctx, feeds)
		verdicts := map[topicRef]error{}
		before := tails
		tails = make(map[*feed]tail, len(feeds))
		for _, f := range feeds {
			t := before[f]
			end, answered := ends[f.from.partition()]
			// A busy partition is never read to its newest end, so an older one is kept until it is reached.
			if answered && (t.askedAt.IsZero() || t.end == end) {
				t.end = end
				t.askedAt = askedAt
			}
			err := c.follow(ctx, f, &t)
			if err == nil && (!answered || c.isDeleted(f.from)) {
				topic := f.from.topic()
				if _, checked := verdicts[topic]; !checked {
					verdicts[topic] = c.checkTopic(ctx, f.position())
				}
				err = verdicts[topic]
			}
			if err != nil {
				f.put(nil, err)
			}
			tails[f] = t
		}
	}
}

// follow compares a feed with the end of its partition, and returns how its reader ends, if it does.
func (c *consumer) follow(ctx context.Context, f *feed, t *tail) error {
	fetched, starved := f.progress()
	stuck := starved && fetched == t.fetched
	t.fetched = fetched
	t.clear = max(t.clear, fetched)
	if t.askedAt.IsZero() {
		return nil
	}
	if t.clear < t.end && stuck {
		// Only aborted or compacted records may be left.
		at := f.from
		at.Offset = t.clear
		at.End = t.end
		none, err := c.probe(ctx, at)
		if !none {
			return err
		}
		t.clear = t.end
	}
	switch {
	case t.clear >= f.from.End:
		return io.EOF
	case t.clear >= t.end:
		f.prove(t.askedAt)
		t.askedAt = time.Time{}
	}
	return nil
}

// listEnds returns the offsets that the feeds have to reach, for the partitions whose leaders answer.
// They count the records of open transactions, for which time has to wait.
func (c *consumer) listEnds(ctx context.Context, feeds []*feed) offsets {
	ends := offsets{}
	partitions := map[string][]kmsg.ListOffsetsRequestTopicPartition{}
	for _, f := range feeds {
		if f.from.End != noEnd {
			ends[f.from.partition()] = f.from.End
			continue
		}
		p := kmsg.NewListOffsetsRequestTopicPartition()
		p.Partition = f.from.Partition
		p.Timestamp = -1 // This asks for the end.
		partitions[f.from.Topic] = append(partitions[f.from.Topic], p)
	}
	if len(partitions) == 0 {
		return ends
	}
	req := kmsg.NewPtrListOffsetsRequest()
	for topic, wanted := range partitions {
		req.Topics = append(req.Topics, kmsg.ListOffsetsRequestTopic{Topic: topic, Partitions: wanted})
	}
	ctx, cancel := context.WithTimeout(ctx, watchTimeout)
	defer cancel()
	for _, shard := range c.client.RequestSharded(ctx, req) {
		resp, ok := shard.Resp.(*kmsg.ListOffsetsResponse)
		if !ok || shard.Err != nil {
			continue
		}
		for _, topic := range resp.Topics {
			for _, p := range topic.Partitions {
				if p.ErrorCode == 0 && p.Offset >= 0 {
					ends[partitionRef{topic.Topic, p.Partition}] = p.Offset
				}
			}
		}
	}
	return ends
}

// probe reports whether it is certain that no record is left between a position and its end. Its
// error is how the reader ends, if the end is out of reach.
func (c *consumer) probe(ctx context.Context, at Position) (none bool, err error) {
	for at.Offset < at.End {
		raw, err := c.fetch(ctx, at)
		if err != nil {
			return false, c.checkTopic(ctx, at)
		}
		part, next := kgo.ProcessFetchPartition(kgo.ProcessFetchPartitionOpts{Offset: at.Offset, IsolationLevel: kgo.ReadCommitted()},
			raw, kgo.DefaultDecompressor(), nil)
		switch outOfRange := errors.Is(part.Err, kerr.OffsetOutOfRange); {
		case outOfRange && !c.skipLost:
			return false, c.explain(ctx, at, part.Err)
		case outOfRange:
			start, err := c.logStart(ctx, at)
			if err != nil || start <= at.Offset {
				return false, nil //nolint:nilerr // the next probe asks again
			}
			at.Offset = start
		case part.Err != nil:
			return false, c.checkTopic(ctx, at)
		case len(part.Records) > 0 && part.Records[0].Offset < at.End, next <= at.Offset:
			return false, nil
		default:
			at.Offset = next
		}
	}
	return true, nil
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

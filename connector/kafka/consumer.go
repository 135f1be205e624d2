package kafka

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
)

// pauseAfter is how long a reader that does not take its records may keep others
// waiting. A pause throws away what was fetched ahead, so it is not the first resort.
const pauseAfter = 50 * time.Millisecond

// A consumer is the client that the readers of one subtask share. For each partition
// there is at most one fetch with the reader, one in its feed and one in the client.
type consumer struct {
	*subscription
	subtask <-chan struct{}
	client  *kgo.Client
	cancel  context.CancelFunc
	running sync.WaitGroup
	nudged  chan struct{}

	// These are guarded by the subscription's lock.
	open   map[partitionRef]*feed
	served map[partitionRef]bool
	ids    map[string]topicID
}

// attach starts to fill a feed.
func (s *subscription) attach(ctx context.Context, f *feed) error {
	p := f.from
	s.mu.Lock()
	defer s.mu.Unlock()
	if p.Offset >= p.End {
		return nil
	}
	c := s.consumers[ctx.Done()]
	if c == nil || !c.admits(p) {
		var err error
		c, err = s.newConsumer(ctx)
		if err != nil {
			return err
		}
		s.consumers[ctx.Done()] = c
	}
	f.consumer, s.feeds[f] = c, true
	c.open[p.partition()], c.served[p.partition()], c.ids[p.Topic] = f, true, p.TopicID
	c.client.AddConsumePartitions(map[string]map[int32]kgo.Offset{
		p.Topic: {p.Partition: kgo.NewOffset().At(p.Offset).WithEpoch(p.Epoch)},
	})
	c.nudge()
	return nil
}

// detach stops filling a feed. Whatever ran only for it has ended on return.
func (s *subscription) detach(f *feed) {
	s.mu.Lock()
	c, attached := f.consumer, s.feeds[f]
	if !attached {
		s.mu.Unlock()
		return
	}
	delete(s.feeds, f)
	delete(c.open, f.from.partition())
	unused, last := len(c.open) == 0, len(s.feeds) == 0
	if unused && s.consumers[c.subtask] == c {
		delete(s.consumers, c.subtask)
	}
	s.mu.Unlock()

	if unused {
		c.cancel()
		c.running.Wait()
		c.client.Close()
	} else {
		// Removing the partition would drop the fetches of all others.
		c.client.PauseFetchPartitions(f.partitions())
		c.nudge()
	}
	if last {
		s.mirror.finish()
	}
}

func (s *subscription) newConsumer(ctx context.Context) (*consumer, error) {
	reset := kgo.NoResetOffset()
	if s.skipLost {
		reset = kgo.NewOffset().AtStart()
	}
	// With the markers of transactions, a position can reach the end of the log.
	client, err := s.cluster.client(kgo.KeepControlRecords(), kgo.ConsumeResetOffset(reset))
	if err != nil {
		return nil, err
	}
	c := &consumer{
		subscription: s, subtask: ctx.Done(), client: client, nudged: make(chan struct{}, 1),
		open: map[partitionRef]*feed{}, served: map[partitionRef]bool{}, ids: map[string]topicID{},
	}
	ctx, c.cancel = context.WithCancel(ctx)
	c.running.Go(func() { c.poll(ctx) })
	c.running.Go(func() { c.watchEnds(ctx) })
	return c, nil
}

// admits reports whether the client has nothing of an earlier reader that could pass for p's.
func (c *consumer) admits(p Position) bool {
	id, ok := c.ids[p.Topic]
	return !c.served[p.partition()] && (!ok || id == p.TopicID)
}

func (c *consumer) nudge() {
	select {
	case c.nudged <- struct{}{}:
	default:
	}
}

func (c *consumer) openFeeds() []*feed {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.Collect(maps.Values(c.open))
}

func (c *consumer) poll(ctx context.Context) {
	for {
		fetches := c.client.PollFetches(ctx)
		if err := ctx.Err(); err != nil || fetches.IsClientClosed() {
			c.failAll(errors.Join(kgo.ErrClientClosed, err))
			return
		}
		for _, fetch := range fetches {
			for _, topic := range fetch.Topics {
				for _, part := range topic.Partitions {
					c.deliver(ctx, topic, part)
				}
			}
		}
		c.awaitRoom(ctx)
	}
}

func (c *consumer) failAll(err error) {
	for _, f := range c.openFeeds() {
		f.put(nil, c.cluster.classify(err))
	}
}

func (c *consumer) deliver(ctx context.Context, topic kgo.FetchTopic, part kgo.FetchPartition) {
	c.mu.Lock()
	f := c.open[partitionRef{topic.Topic, part.Partition}]
	served := c.served[partitionRef{topic.Topic, part.Partition}]
	c.mu.Unlock()
	if f == nil {
		if !served && part.Err != nil { // it is not about one partition
			c.failAll(part.Err)
		}
		return
	}
	at := f.position()
	if !sameTopic(topic.TopicID, at.TopicID) {
		f.put(nil, c.gone(at))
		return
	}
	// The client moves a first offset into the log without a word if it had to look it up.
	if len(part.Records) > 0 && at.Offset == f.from.Offset && !c.skipLost {
		if first := part.Records[0].Offset; first < at.Offset || first > at.Offset && part.LogStartOffset > at.Offset {
			part.Records = nil
			part.Err = kerr.OffsetOutOfRange
		}
	}
	if len(part.Records) > 0 {
		f.stable.Store(part.LastStableOffset)
	}
	f.put(part.Records, c.explain(ctx, at, part.Err))
}

// explain returns what a fetch's error means to the reader at a position, if anything.
func (c *consumer) explain(ctx context.Context, at Position, err error) error {
	loss, truncated := errors.AsType[*kgo.ErrDataLoss](err)
	switch {
	case err == nil, truncated && c.skipLost:
		return nil
	case truncated:
		return at.lost(fmt.Sprintf("the log was cut back to offset %d", loss.ResetTo))
	case errors.Is(err, kerr.OffsetOutOfRange):
		return at.lost("the offset is not in the log, which has been cut by retention or truncated")
	case errors.Is(err, kerr.UnknownTopicID):
		return c.checkTopic(ctx, at)
	}
	if _, ok := errors.AsType[*kerr.Error](err); ok && kerr.IsRetriable(err) {
		return nil
	}
	return c.cluster.classify(fmt.Errorf("topic %q partition %d at offset %d: %w", at.Topic, at.Partition, at.Offset, err))
}

// checkTopic returns how a reader ends if its topic is gone, and nil if that is not certain.
func (c *consumer) checkTopic(ctx context.Context, at Position) error {
	topics, err := describeExpecting(ctx, c.client, []string{at.Topic}, map[string]topicID{at.Topic: at.TopicID})
	if t, ok := topics[at.Topic]; err != nil || ok && sameTopic(t.id, at.TopicID) {
		return nil //nolint:nilerr // the next fetch fails too, and asks again
	}
	return c.gone(at)
}

// gone returns how the reader of a deleted topic ends.
func (c *consumer) gone(at Position) error {
	if err := c.markDeleted(at); err != nil {
		return err
	}
	return io.EOF
}

// awaitRoom returns when every feed is empty or paused.
func (c *consumer) awaitRoom(ctx context.Context) {
	timer := time.NewTimer(pauseAfter)
	defer timer.Stop()
	for overdue := false; ; {
		var anyFull, anyStarved bool
		feeds := c.openFeeds()
		for _, f := range feeds {
			full, starved := f.state()
			anyFull, anyStarved = anyFull || full, anyStarved || starved
		}
		if !anyFull || overdue && anyStarved {
			for _, f := range feeds {
				f.pauseIfFull()
			}
			return
		}
		select {
		case <-c.nudged:
		case <-timer.C:
			overdue = true
		case <-ctx.Done():
			return
		}
	}
}

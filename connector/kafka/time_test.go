package kafka_test

import (
	"context"
	"errors"
	"slices"
	"strconv"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/weir/weir"
	"github.com/weir/weir/connector/kafka"
	"github.com/weir/weir/storage"
	"github.com/weir/weir/weirtest"
)

// countByTens starts a job that takes numbers for seconds, and counts those of each ten.
func countByTens(t *testing.T, source *kafka.Source[int], settings func(weir.Stream[int])) reading[int] {
	job, out := weir.NewJob("test", config(nil)), weirtest.NewOutput[int]("out")
	numbers := weir.From(job, "in", source).EventTime(func(n int) time.Time { return time.Unix(int64(n), 0) }, 0)
	settings(numbers)
	tens := weir.KeyBy(numbers, func(int) int { return 0 }).Tumbling(10 * time.Second)
	counts := weir.Aggregate(tens, "count", func(count, _ int) int { return count + 1 }, nil)
	out.Collect(weir.Map(counts, func(r weir.Result[int, int]) int { return r.Value }))
	return reading[int]{start(t, job), out, t}
}

// letPass waits until the source has looked at the ends of its partitions so many times.
func (b *broker) letPass(looks int) {
	seen := b.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.ListOffsets}, Observe: true, Count: -1})
	defer seen.Remove()
	eventually(b.t, "looks at the ends", func() bool { return seen.Hits() >= looks })
}

func TestRecordsOfANewPartitionAreNotLate(t *testing.T) {
	t.Parallel()
	b := anyBroker(t, 1)
	r := countByTens(t, b.source(), func(weir.Stream[int]) {})
	b.put("in", 0, 1, 11)
	r.await(1)
	b.growTopic("in", 2)
	b.put("in", 1, 12, 13, 22)
	b.put("in", 0, 21)
	wantNumbers(t, r.await(2), 1, 3)
}

func TestMaxLagWaitsForAnOpenTransactionAndPassesAnAbortedOne(t *testing.T) {
	t.Parallel()
	b := anyBroker(t, 2)
	b.put("in", 1, 1)
	commit := b.begin("first", 2)
	var looks atomic.Int64
	b.cluster = b.tap(func(r *request) {
		if r.key == kmsg.ListOffsets {
			looks.Add(1)
		}
	})
	r := countByTens(t, b.source(), func(s weir.Stream[int]) { s.MaxLag(time.Millisecond) })
	eventually(t, "looks at the ends", func() bool { return looks.Load() >= 10 })
	abort := b.begin("second", 3)
	commit(kgo.TryCommit)
	abort(kgo.TryAbort)
	wantNumbers(t, r.await(1), 2)
}

func TestTimeStandsWhileAPartitionsBrokerIsAway(t *testing.T) {
	t.Parallel()
	for name, settings := range map[string]func(weir.Stream[int]){
		"IdleAfter": func(s weir.Stream[int]) { s.IdleAfter(time.Millisecond) },
		"MaxLag":    func(s weir.Stream[int]) { s.MaxLag(time.Millisecond) },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			b := newBroker(t, 2)
			must(t, errors.Join(b.MoveTopicPartition("in", 0, 0), b.MoveTopicPartition("in", 1, 1)))
			b.put("in", 0, 1, 11)
			b.put("in", 1, 2)
			var back atomic.Bool
			b.ControlKey(kmsg.Fetch.Int16(), func(kmsg.Request) (kmsg.Response, error, bool) {
				b.KeepControl()
				return nil, errors.New("hang up"), b.CurrentNode() == 1 && !back.Load()
			})
			r := countByTens(t, b.source(), settings)
			b.letPass(10)
			back.Store(true)
			if got := r.await(1); got[0] != 2 {
				t.Errorf("the first window has %d records, want 2", got[0])
			}
		})
	}
}

func TestLatestIsInACheckpointBeforeARecordIsRead(t *testing.T) {
	t.Parallel()
	b := anyBroker(t, 1)
	b.put("in", 0, 0)
	cfg := config(storage.Memory())
	cfg.Checkpoints.Interval = time.Hour
	job, out := collect(cfg, b.source().Start(kafka.Latest()))
	h := start(t, job)
	eventually(t, "a checkpoint", func() bool { return h.Status().Checkpoints.Completed == 1 })
	b.put("in", 0, 1)
	eventually(t, "the record", func() bool { return slices.Equal(out.Take(), []int{1}) })
}

// deny has brokers answer that they know no topic, while denying says so.
func (b *broker) deny(denying func(node int32) bool) {
	truth, err := kmsg.NewPtrMetadataRequest().RequestWith(b.t.Context(), b.client)
	must(b.t, err)
	b.ControlKey(kmsg.Metadata.Int16(), func(req kmsg.Request) (kmsg.Response, error, bool) {
		b.KeepControl()
		resp := req.ResponseKind().(*kmsg.MetadataResponse)
		resp.Brokers = truth.Brokers
		for _, topic := range req.(*kmsg.MetadataRequest).Topics {
			resp.Topics = append(resp.Topics, kmsg.MetadataResponseTopic{Topic: topic.Topic, ErrorCode: kerr.UnknownTopicOrPartition.Code})
		}
		return resp, nil, denying(b.CurrentNode())
	})
}

func TestTopicThatSomeBrokersDenyIsNotDeleted(t *testing.T) {
	t.Parallel()
	b := newBroker(t, 1, kfake.NumBrokers(5))
	listing, err := b.source().Splits(t.Context(), nil)
	must(t, err)
	b.deny(func(node int32) bool { return node != 3 })
	for range 5 {
		_, err = b.source().Splits(t.Context(), listing.Splits)
		must(t, err)
	}
}

func TestTopicThatMayNotBeReadIsNotDeleted(t *testing.T) {
	t.Parallel()
	b := newBroker(t, 1)
	listing, err := b.source().Splits(t.Context(), nil)
	must(t, err)
	b.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.Metadata}, Topic: "in", Err: kerr.TopicAuthorizationFailed, Count: -1})
	_, err = b.source().SkipLost().Splits(t.Context(), listing.Splits)
	wantPermanent(t, err, kerr.TopicAuthorizationFailed)
}

func TestTopicThatAllBrokersHaveDeniedIsReadOnWhenItIsBack(t *testing.T) {
	t.Parallel()
	b := newBroker(t, 1)
	source := b.source().SkipLost().Discover(10 * time.Millisecond)
	r := follow(t, config(nil), source)
	// Without a reader, Lag has nothing to ask the brokers.
	ended, cancel := context.WithCancel(t.Context())
	cancel()
	for n := range 2 {
		b.put("in", 0, n)
		r.await(n + 1)
		var denying atomic.Bool
		denying.Store(true)
		b.deny(func(int32) bool { return denying.Load() })
		eventually(t, "denial "+strconv.Itoa(n)+" to end the reader", func() bool {
			lags, err := source.Lag(ended)
			return err == nil && len(lags) == 0
		})
		denying.Store(false)
	}
	b.put("in", 0, 2)
	wantNumbers(t, r.await(3), 0, 1, 2)
}

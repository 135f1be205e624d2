package kafka_test

import (
	"context"
	"errors"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/weir/weir/connector/kafka"
	"github.com/weir/weir/restart"
)

const shortTimeout = time.Second

func slowDown(r *request) {
	if r.key == kmsg.Produce {
		time.Sleep(shortTimeout / 4)
	}
}

// slowLink returns a broker whose every produce request takes a quarter of a transaction's timeout,
// and the output of two checkpoints, each from two subtasks, that takes several such requests.
func slowLink(t *testing.T) (b *broker, pending txns, count int) {
	b = anyBroker(t, 1)
	b.cluster = b.cluster.With(kgo.TransactionTimeout(shortTimeout))
	must(t, b.sink().Recover(t.Context(), own(t, firstStart), nil))
	b.cluster = b.tap(slowDown)
	count = 40_000
	for i, numbers := range slices.Collect(slices.Chunk(upTo(count), count/4)) {
		txn := prepare(t, b.sink(), uint64(1+i/2), numbers...)[0]
		txn.ID.Subtask = i % 2
		pending = append(pending, txn)
	}
	return b, pending, count
}

func TestOutputGetsThroughASlowLinkInPieces(t *testing.T) {
	t.Parallel()
	b, pending, count := slowLink(t)
	must(t, b.sink().Commit(t.Context(), pending))
	if !slices.Equal(b.output(), upTo(count)) {
		t.Error("the output is not exact and in order")
	}
}

func TestEachStartGoesOnFromTheLastPiece(t *testing.T) {
	t.Parallel()
	b, pending, count := slowLink(t)
	// Each start gets one piece through, and fails in the next.
	var ends atomic.Int64
	b.cluster = b.tap(func(r *request) {
		slowDown(r)
		if r.key == kmsg.EndTxn && ends.Add(1) > 1 {
			r.refusal = kerr.TransactionalIDAuthorizationFailed
		}
	})
	starts := 1
	for ; b.sink().AtLeastOnce().Recover(t.Context(), own(t, resuming(2)), pending) != nil; starts++ {
		ends.Store(0)
		slices.Reverse(pending) // The marker must not depend on their order.
	}
	if starts < 3 || !slices.Equal(b.output(), upTo(count)) {
		t.Errorf("after %d starts the output has %d records, want %d in order", starts, len(b.output()), count)
	}
}

func TestNoPieceShowsBeforeTheCheckpointIsComplete(t *testing.T) {
	t.Parallel()
	b, pending, _ := slowLink(t)
	failed := errors.New("the checkpoint has failed")
	if err := b.sink().CommitEarly(t.Context(), pending, func() error { return failed }); !errors.Is(err, failed) {
		t.Fatal(err)
	}
	wantNumbers(t, b.output())
}

func TestCommitThatOutlastsTheCheckpointTimeoutIsAnOutage(t *testing.T) {
	t.Parallel()
	b, pending, _ := slowLink(t)
	ctx, cancel := context.WithTimeout(t.Context(), 100*time.Millisecond)
	defer cancel()
	if err := b.sink().Commit(ctx, pending); !restart.IsOutage(err) || restart.IsPermanent(err) {
		t.Errorf("got the error %v, want an outage", err)
	}
}

func TestMarkerOfTheFirstReleaseCoversItsWholeCheckpoint(t *testing.T) {
	t.Parallel()
	b := newBroker(t, 1)
	req := kmsg.NewPtrOffsetCommitRequest()
	req.Group = markerGroup
	part := kmsg.NewOffsetCommitRequestTopicPartition()
	part.Metadata = new(`{"Committed":{"Epoch":1,"Seq":1}}`)
	req.Topics = []kmsg.OffsetCommitRequestTopic{{Topic: "out", TopicID: b.TopicInfo("out").TopicID, Partitions: []kmsg.OffsetCommitRequestTopicPartition{part}}}
	_, err := req.RequestWith(t.Context(), b.client)
	must(t, err)
	pending := append(prepare(t, b.sink(), 1, 0), prepare(t, b.sink(), 2, 1)...)
	must(t, b.sink().IfUnknown(kafka.Stop).Recover(t.Context(), resuming(2), pending))
	wantNumbers(t, b.output(), 1)
}

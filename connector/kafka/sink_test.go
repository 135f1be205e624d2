package kafka_test

import (
	"errors"
	"maps"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/kversion"

	"github.com/weir/weir"
	"github.com/weir/weir/checkpoint"
	"github.com/weir/weir/connector/kafka"
	"github.com/weir/weir/restart"
)

const markerGroup = "weir/job/out/one"

type txns = []weir.Txn[kafka.Txn]

func (b *broker) sink() *kafka.Sink[int] { return b.sinkVia(b.cluster) }

func (b *broker) sinkVia(cluster kafka.Cluster) *kafka.Sink[int] {
	return kafka.JSONSink[int](cluster, b.name("out"))
}

func id(seq uint64) checkpoint.ID { return checkpoint.ID{Epoch: 1, Seq: seq} }

var firstStart = weir.Start{Job: "job", Sink: "out", Lineage: "one", Epoch: 1}

func resuming(seq uint64) weir.Start {
	return weir.Start{Job: "job", Sink: "out", Lineage: "one", Epoch: 2, Resumed: id(seq)}
}

func branching(lineage string, seq uint64) weir.Start {
	return weir.Start{Job: "job", Sink: "out", Lineage: lineage, Ancestors: []string{"one"}, Epoch: 2, Resumed: id(seq)}
}

// own gives a start the test's own job name, and so its own transactional ids and groups.
func own(t testing.TB, start weir.Start) weir.Start {
	start.Job = prefixOf(t) + start.Job
	return start
}

// anyBegun is [begun] for a test that can run on Apache Kafka.
func anyBegun(t *testing.T) *broker {
	b := anyBroker(t, 2)
	must(t, b.sink().Recover(t.Context(), own(t, firstStart), nil))
	return b
}

// begun returns a broker on which the first lineage has started.
func begun(t *testing.T, options ...kfake.Opt) *broker {
	b := newBroker(t, 2, options...)
	must(t, b.sink().Recover(t.Context(), firstStart, nil))
	return b
}

func open[T any](t *testing.T, sink *kafka.Sink[T]) weir.Writer[T, kafka.Txn] {
	w, err := sink.Open(t.Context(), own(t, firstStart), 0)
	must(t, err)
	t.Cleanup(func() { must(t, w.Close()) })
	return w
}

// prepare returns what a checkpoint of the first lineage holds of some records.
func prepare[T any](t *testing.T, sink *kafka.Sink[T], seq uint64, records ...T) txns {
	w := open(t, sink)
	for _, v := range records {
		must(t, w.Write(v))
	}
	txnID := weir.TxnID{Lineage: "one", Checkpoint: id(seq)}
	txn, ok, err := w.Prepare(txnID, false)
	must(t, err)
	if !ok {
		return nil
	}
	return txns{{ID: txnID, Value: txn}}
}

func (b *broker) transactionIsOpen() bool {
	stable, written := b.ends("out")
	return !maps.Equal(stable, written)
}

// commitAndGiveUp leaves the records of a commit in an open transaction.
func (b *broker) commitAndGiveUp(pending txns) {
	cluster := b.tap(func(r *request) {
		if r.key == kmsg.EndTxn {
			r.refusal = kerr.TransactionalIDAuthorizationFailed
		}
	})
	if err := b.sinkVia(cluster).Commit(b.t.Context(), pending); err == nil {
		b.t.Fatal("a commit has succeeded without the end of its transaction")
	}
}

func TestOutputOfAnExpiredTransactionIsSentAgain(t *testing.T) {
	t.Parallel()
	b := anyBroker(t, 2)
	b.cluster = b.cluster.With(kgo.TransactionTimeout(500 * time.Millisecond))
	must(t, b.sink().Recover(t.Context(), own(t, firstStart), nil))
	pending := prepare(t, b.sink(), 1, 0, 1, 2)
	b.commitAndGiveUp(pending)
	eventually(t, "the broker to abort", func() bool { return !b.transactionIsOpen() })
	wantNumbers(t, b.output())
	must(t, b.sink().Recover(t.Context(), own(t, resuming(1)), pending))
	wantNumbers(t, b.output(), 0, 1, 2)
}

func TestRepeatedRestoreTellsCommittedFromAborted(t *testing.T) {
	t.Parallel()
	for name, versions := range map[string]*kversion.Versions{"newest": kversion.Stable(), "3.8": kversion.V3_8_0(), "2.6": kversion.V2_6_0()} {
		t.Run(name, func(t *testing.T) {
			var b *broker
			if onApache() {
				// The broker cannot be made older, but the client can.
				b = anyBegun(t)
				b.cluster = b.cluster.With(kgo.MaxVersions(versions))
			} else {
				b = begun(t, kfake.MaxVersions(versions))
			}
			committed, aborted := prepare(t, b.sink(), 1, 0, 1), prepare(t, b.sink(), 2, 2, 3)
			must(t, b.sink().Commit(t.Context(), committed))
			b.commitAndGiveUp(aborted)
			if !b.transactionIsOpen() {
				t.Fatal("no transaction is open")
			}
			for range 3 {
				must(t, b.sink().Recover(t.Context(), own(t, resuming(2)), append(committed, aborted...)))
				wantNumbers(t, b.output(), 0, 1, 2, 3)
			}
		})
	}
}

func TestCommitWhoseReplyIsLostIsNotRepeated(t *testing.T) {
	t.Parallel()
	b := anyBegun(t)
	pending, other := prepare(t, b.sink(), 1, 0, 1), b.newClient(kgo.MaxVersions(kversion.V3_8_0()))
	var lost, looked atomic.Bool
	cluster := b.tap(func(r *request) {
		switch {
		case r.key == kmsg.EndTxn && !lost.Swap(true):
			resp, err := r.endTxn(t).RequestWith(t.Context(), other)
			if err != nil || resp.ErrorCode != 0 {
				t.Errorf("the commit is answered with %v, %v", resp, err)
			}
			r.refusal = kerr.UnknownServerError
		case r.key == kmsg.OffsetFetch && lost.Load() && !looked.Swap(true):
			r.hangUp = true
		}
	})
	must(t, b.sinkVia(cluster).Commit(t.Context(), pending))
	if !looked.Load() {
		t.Error("the first look at the marker has not failed")
	}
	wantNumbers(t, b.output(), 0, 1)
	must(t, b.sink().Recover(t.Context(), own(t, resuming(1)), pending))
	wantNumbers(t, b.output(), 0, 1)
}

func TestDelayedEndOfTransactionMissesTheNext(t *testing.T) {
	t.Parallel()
	b := anyBegun(t)
	var delayed atomic.Pointer[kmsg.EndTxnRequest]
	cluster := b.tap(func(r *request) {
		r.hangUp = r.key == kmsg.EndTxn && delayed.CompareAndSwap(nil, r.endTxn(t))
	})
	must(t, b.sinkVia(cluster).Commit(t.Context(), prepare(t, b.sink(), 1, 0, 1)))
	next := prepare(t, b.sink(), 2, 2, 3)
	b.commitAndGiveUp(next)

	resp, err := delayed.Load().RequestWith(t.Context(), b.newClient(kgo.MaxVersions(kversion.V3_8_0())))
	must(t, err)
	if resp.ErrorCode != kerr.ProducerFenced.Code || !b.transactionIsOpen() {
		t.Fatalf("the late request is answered with %v, or has ended the next transaction", kerr.ErrorForCode(resp.ErrorCode))
	}
	must(t, b.sink().Recover(t.Context(), own(t, resuming(2)), next))
	wantNumbers(t, b.output(), 0, 1, 2, 3)
}

func TestInstanceFrozenInACommitDoublesNothing(t *testing.T) {
	t.Parallel()
	for _, key := range []kmsg.Key{kmsg.InitProducerID, kmsg.OffsetFetch, kmsg.AddOffsetsToTxn, kmsg.TxnOffsetCommit, kmsg.AddPartitionsToTxn, kmsg.Produce, kmsg.EndTxn} {
		t.Run(key.Name(), func(t *testing.T) {
			b := anyBegun(t)
			pending := prepare(t, b.sink(), 1, 0, 1)
			held, released := make(chan struct{}), make(chan struct{})
			freeze := sync.OnceFunc(func() {
				close(held)
				<-released
			})
			cluster := b.tap(func(r *request) {
				if r.key == key {
					freeze()
				}
			})
			stale := make(chan error)
			go func() { stale <- b.sinkVia(cluster).Commit(t.Context(), pending) }()
			<-held
			must(t, b.sink().Recover(t.Context(), own(t, resuming(1)), pending))
			must(t, b.sink().Commit(t.Context(), prepare(t, b.sink(), 2, 2)))
			close(released)
			must(t, <-stale)
			wantNumbers(t, b.output(), 0, 1, 2)
		})
	}
}

func TestCommitRidesOutPassingErrors(t *testing.T) {
	t.Parallel()
	b := begun(t)
	for key, err := range map[kmsg.Key]*kerr.Error{
		kmsg.InitProducerID: kerr.ConcurrentTransactions, kmsg.OffsetFetch: kerr.UnstableOffsetCommit, kmsg.AddOffsetsToTxn: kerr.ConcurrentTransactions,
		kmsg.TxnOffsetCommit: kerr.CoordinatorLoadInProgress, kmsg.Produce: kerr.UnknownProducerID, kmsg.EndTxn: kerr.ConcurrentTransactions,
	} {
		b.Fault(kfake.Fault{Keys: []kmsg.Key{key}, Err: err})
	}
	must(t, b.sink().Commit(t.Context(), prepare(t, b.sink(), 1, 0, 1)))
	wantNumbers(t, b.output(), 0, 1)
}

func TestCommitGivesUpOnABrokerThatStaysAway(t *testing.T) {
	t.Parallel()
	b := begun(t)
	pending := prepare(t, b.sink(), 1, 0)
	b.Close()
	err := kafka.JSONSink[int](b.cluster.With(kgo.RetryTimeout(50*time.Millisecond)), "out").Commit(t.Context(), pending)
	if err == nil || restart.IsPermanent(err) {
		t.Errorf("got the error %v, want one that restarts the job", err)
	}
}

func TestMissingMarkerIsTheUsersDecision(t *testing.T) {
	t.Parallel()
	for name, resolution := range map[string]kafka.Resolution{"resend": kafka.Resend, "drop": kafka.Drop} {
		t.Run(name, func(t *testing.T) {
			b := anyBegun(t)
			pending := prepare(t, b.sink(), 1, 0)
			b.expire("one")
			if err := b.sink().Commit(t.Context(), pending); !errors.Is(err, kafka.ErrUnknownOutcome) {
				t.Fatalf("Commit returns %v", err)
			}
			for range 2 {
				wantPermanent(t, b.sink().Recover(t.Context(), own(t, resuming(1)), pending), kafka.ErrUnknownOutcome)
			}
			must(t, b.sink().IfUnknown(resolution).Recover(t.Context(), own(t, resuming(1)), pending))
			must(t, b.sink().Recover(t.Context(), own(t, resuming(1)), pending))
			if resolution == kafka.Resend {
				wantNumbers(t, b.output(), 0)
			} else {
				wantNumbers(t, b.output())
			}
		})
	}
}

func TestIdleSinkRenewsItsMarker(t *testing.T) {
	t.Parallel()
	b := anyBegun(t)
	if prepare(t, b.sink(), 1) != nil {
		t.Error("a checkpoint without records has a transaction")
	}
	var written atomic.Bool
	cluster := b.tap(func(r *request) {
		if r.key == kmsg.TxnOffsetCommit {
			written.Store(true)
		}
	})
	must(t, b.sinkVia(cluster).Commit(t.Context(), prepare(t, b.sink().RenewEvery(0), 2)))
	if !written.Load() {
		t.Error("the marker was not written")
	}
	// That was no output, so an older checkpoint repeats none.
	must(t, b.sink().Recover(t.Context(), own(t, resuming(1)), nil))
}

func TestRestoreThatWouldRepeatOutputIsRefused(t *testing.T) {
	t.Parallel()
	b := anyBegun(t)
	refused := func(want string, err error) {
		t.Helper()
		if !restart.IsPermanent(err) || !strings.Contains(err.Error(), want) {
			t.Fatalf("got the error %v, want a permanent one with %q", err, want)
		}
	}
	first := prepare(t, b.sink(), 1, 0)
	must(t, b.sink().Commit(t.Context(), append(first, prepare(t, b.sink(), 2, 1)...)))
	refused("old copy", b.sink().Recover(t.Context(), own(t, resuming(1)), first))
	for range 2 {
		refused("--rewind", b.sink().Recover(t.Context(), own(t, branching("two", 1)), first))
	}
	rewind := own(t, branching("two", 1))
	rewind.Rewound = true
	must(t, b.sink().Recover(t.Context(), rewind, first))

	// A branch at the newest output ends its parent, and later an idle sibling.
	must(t, b.sink().Recover(t.Context(), own(t, branching("three", 2)), nil))
	refused("taken over", b.sink().Commit(t.Context(), prepare(t, b.sink(), 3, 2)))
	must(t, b.sink().Recover(t.Context(), own(t, branching("four", 2)), nil))
	refused("taken over", b.sink().Recover(t.Context(), own(t, branching("three", 2)), nil))
	wantNumbers(t, b.output(), 0, 1)
}

func TestMessageThatTheTopicRefusesFailsInWrite(t *testing.T) {
	t.Parallel()
	b := anyBroker(t, 1)
	b.createTopic("small", map[string]string{"max.message.bytes": "1000", "cleanup.policy": "compact"})
	sink := kafka.BytesSink(b.cluster.With(kgo.ProducerBatchCompression(kgo.NoCompression())), b.name("small"))
	must(t, sink.Recover(t.Context(), own(t, firstStart), nil))
	for want, m := range map[string]kafka.Message{
		"max.message.bytes": {Key: []byte("k"), Value: make([]byte, 872)},
		"compacted":         {Value: []byte("v")},
		"before 1970":       {Key: []byte("k"), Time: time.Unix(-1, 0)},
	} {
		if err := open(t, sink).Write(m); !restart.IsPermanent(err) || !strings.Contains(err.Error(), want) {
			t.Errorf("got the error %v, want a permanent one with %q", err, want)
		}
	}
	largest := kafka.Message{Key: []byte("k"), Value: make([]byte, 871)}
	pending := prepare(t, sink, 1, largest, largest, largest)

	b.configureTopic("small", "max.message.bytes", "600")
	wantPermanent(t, sink.Commit(t.Context(), pending), kerr.MessageTooLarge)
	b.configureTopic("small", "max.message.bytes", "1000")
	must(t, sink.Recover(t.Context(), own(t, resuming(1)), pending))
	if got := len(b.records("small")); got != 3 {
		t.Errorf("the topic has %d records, want 3", got)
	}
}

func TestWriterIsFullAtItsBuffer(t *testing.T) {
	t.Parallel()
	b := anyBroker(t, 1)
	w := open(t, kafka.BytesSink(b.cluster, b.name("out")).Buffer(100))
	for _, want := range []bool{false, true} {
		must(t, w.Write(kafka.Message{Value: make([]byte, 60)}))
		if got := w.(weir.BufferingWriter).Full(); got != want {
			t.Fatalf("Full is %t, want %t", got, want)
		}
	}
}

func TestAtLeastOnceReportsAFailedMessage(t *testing.T) {
	t.Parallel()
	b := newBroker(t, 1)
	b.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.Produce}, Err: kerr.InvalidRecord})
	w := open(t, b.sink().AtLeastOnce())
	_ = w.Write(0) // which may or may not have heard of it
	_, _, err := w.Prepare(weir.TxnID{}, false)
	wantPermanent(t, err, kerr.InvalidRecord)
	wantPermanent(t, w.Write(1), kerr.InvalidRecord)
}

func TestChangedSinkCommitsWhatWasPending(t *testing.T) {
	t.Parallel()
	b := anyBegun(t)
	renamed := own(t, resuming(1))
	renamed.Sink = "other"
	must(t, kafka.JSONSink[int](b.cluster, b.name("in")).AtLeastOnce().Recover(t.Context(), renamed, prepare(t, b.sink(), 1, 0)))
	wantNumbers(t, b.output(), 0)
}

func TestOutputForADeletedTopicCanBeDropped(t *testing.T) {
	t.Parallel()
	b := anyBegun(t)
	pending := prepare(t, b.sink(), 1, 0)
	must(t, b.sink().Commit(t.Context(), pending))
	b.deleteTopic("out")
	moved := func() *kafka.Sink[int] { return kafka.JSONSink[int](b.cluster, b.name("in")) }
	must(t, moved().IfUnknown(kafka.Drop).Recover(t.Context(), own(t, resuming(1)), pending))
	wantPermanent(t, moved().Recover(t.Context(), own(t, resuming(1)), pending), kafka.ErrUnknownOutcome)
	wantPermanent(t, moved().IfUnknown(kafka.Resend).Recover(t.Context(), own(t, resuming(1)), pending), kafka.ErrUnknownOutcome)
}

func TestSinkMistakes(t *testing.T) {
	t.Parallel()
	b := anyBegun(t)
	for want, sink := range map[string]*kafka.Sink[int]{
		"is empty":            kafka.JSONSink[int](b.cluster, ""),
		"does not exist":      kafka.JSONSink[int](b.cluster, "typo"),
		"Buffer must":         b.sink().Buffer(0),
		"does not apply":      b.sink().Buffer(1).AtLeastOnce(),
		"IfUnknown must":      b.sink().IfUnknown(9),
		"kgo.RecordDelivery":  kafka.JSONSink[int](b.cluster.With(kgo.RecordDeliveryTimeout(time.Minute)), "out"),
		"kgo.TransactionalID": kafka.JSONSink[int](b.cluster.With(kgo.TransactionalID("mine")), "out"),
	} {
		if err := sink.Recover(t.Context(), own(t, firstStart), nil); !restart.IsPermanent(err) || !strings.Contains(err.Error(), want) {
			t.Errorf("got the error %v, want a permanent one with %q", err, want)
		}
	}
	cut := prepare(t, b.sink(), 1, 0, 12345)
	cut[0].Value.Messages = cut[0].Value.Messages[:len(cut[0].Value.Messages)-2]
	if err := b.sink().Commit(t.Context(), cut); !restart.IsPermanent(err) || !strings.Contains(err.Error(), "malformed") {
		t.Errorf("a transaction that is cut short gives %v", err)
	}
	wantNumbers(t, b.output())
}

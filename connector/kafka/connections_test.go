package kafka_test

import (
	"errors"
	"net"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/kversion"
	"github.com/twmb/franz-go/pkg/sasl/plain"

	"github.com/weir/weir"
	"github.com/weir/weir/connector/kafka"
	"github.com/weir/weir/restart"
)

type connectCounter struct{ atomic.Int64 }

func (c *connectCounter) OnBrokerConnect(kgo.BrokerMetadata, time.Duration, net.Conn, error) {
	c.Add(1)
}

// keptSink returns a sink that has started, and that keeps its connections as in a job.
func (b *broker) keptSink(t *testing.T) *kafka.Sink[int] {
	sink := b.sink()
	t.Cleanup(sink.KeepConnections())
	must(t, sink.Recover(t.Context(), own(t, firstStart), nil))
	return sink
}

func TestRunningJobKeepsItsConnections(t *testing.T) {
	t.Parallel()
	b, connects := newBroker(t, 1, kfake.NumBrokers(1)), new(connectCounter)
	b.cluster = b.cluster.With(kgo.WithHooks(connects))
	job := weir.NewJob("test", config(nil))
	weir.To(weir.From(job, "in", b.source().Group("g").Discover(time.Millisecond)), "out", b.sink())
	h := start(t, job)
	const commits = 40
	for n := range commits {
		b.put("in", 0, n)
		eventually(t, "the commit", func() bool { return len(b.output()) > n })
	}
	must(t, h.Stop())
	wantNumbers(t, b.output(), upTo(commits)...)
	if n := connects.Load(); n > commits/2 {
		t.Errorf("the job has connected %d times for %d commits", n, commits)
	}
}

func TestUnansweredRequestEndsTheEpoch(t *testing.T) {
	t.Parallel()
	b := anyBroker(t, 2)
	var epochs atomic.Int64
	var delaying atomic.Bool
	delayed := make(chan *kmsg.EndTxnRequest, 1)
	b.cluster = b.tap(func(r *request) {
		switch {
		case r.key == kmsg.InitProducerID:
			epochs.Add(1)
		case r.key == kmsg.EndTxn && delaying.Swap(false):
			delayed <- r.endTxn(t)
			r.hangUp = true
		}
	})
	sink := b.keptSink(t)
	epochs.Store(0)
	must(t, sink.Commit(t.Context(), prepare(t, sink, 1, 0)))
	delaying.Store(true)
	must(t, sink.Commit(t.Context(), prepare(t, sink, 2, 1)))
	if epochs.Load() != 0 {
		t.Error("a commit without faults has taken a new epoch")
	}

	// The request arrives while the next transaction waits for a checkpoint that then fails.
	failed := errors.New("the checkpoint has failed")
	err := sink.CommitEarly(t.Context(), prepare(t, sink, 3, 2), func() error {
		late := <-delayed
		_, err := late.RequestWith(t.Context(), b.newClient(kgo.MaxVersions(kversion.V3_8_0())))
		return errors.Join(failed, err)
	})
	if !errors.Is(err, failed) {
		t.Fatal(err)
	}
	wantNumbers(t, b.output(), 0, 1)
}

func TestKeptEpochThatWasFencedRepeatsNothing(t *testing.T) {
	t.Parallel()
	b := anyBroker(t, 2)
	stale := b.keptSink(t)
	pending := prepare(t, stale, 1, 0, 1)
	must(t, b.sink().Recover(t.Context(), own(t, resuming(1)), pending))
	must(t, stale.Commit(t.Context(), pending))
	wantNumbers(t, b.output(), 0, 1)
}

func TestRefusedHandshakeEndsTheJobOnlyIfThePasswordIsWrong(t *testing.T) {
	t.Parallel()
	fake, err := kfake.NewCluster(kfake.NumBrokers(1), kfake.SeedTopics(1, "in"), kfake.EnableSASL(), kfake.Superuser("PLAIN", "user", "secret"))
	must(t, err)
	t.Cleanup(fake.Close)
	var refusal atomic.Pointer[string]
	fake.ControlKey(kmsg.SASLAuthenticate.Int16(), func(req kmsg.Request) (kmsg.Response, error, bool) {
		fake.KeepControl()
		resp := req.ResponseKind().(*kmsg.SASLAuthenticateResponse)
		resp.ErrorCode = kerr.SaslAuthenticationFailed.Code
		resp.ErrorMessage = refusal.Load()
		return resp, nil, resp.ErrorMessage != nil
	})
	auth := kgo.SASL(plain.Auth{User: "user", Pass: "secret"}.AsMechanism())
	source := kafka.JSON[int](kafka.Brokers(fake.ListenAddrs()...).With(hasty...).With(auth, kgo.RetryTimeout(50*time.Millisecond)), "in")
	list := func(answer *string) error {
		refusal.Store(answer)
		_, err := source.Splits(t.Context(), nil)
		return err
	}
	wantOutage := func(err error) {
		t.Helper()
		if !restart.IsOutage(err) || restart.IsPermanent(err) {
			t.Errorf("got the error %v, want an outage", err)
		}
	}
	wantPermanent(t, list(new("Invalid username or password")), kerr.SaslAuthenticationFailed)
	wantOutage(list(new("Too many connects")))
	must(t, list(nil))
	wantOutage(list(new("Try again later")))
}

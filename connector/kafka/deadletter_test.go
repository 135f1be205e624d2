package kafka_test

import (
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/weir/weir"
	"github.com/weir/weir/connector/kafka"
	"github.com/weir/weir/internal/testing/testutil"
	"github.com/weir/weir/weirtest"
)

func TestDeadLetterIsTextAndFitsItsTopic(t *testing.T) {
	t.Parallel()
	b := newBroker(t, 1)
	value := "\x00\xff" + strings.Repeat("x", 5000)
	b.produce(&kgo.Record{Topic: "in", Value: []byte(value)})
	job, out := weir.NewJob("test", config(nil)), weirtest.NewOutput[weir.DeadLetter[string]]("letters")
	letters := weir.DeadLetters[string](weir.From(job, "in", b.source().End(kafka.Latest())))
	out.Collect(letters)
	weir.To(letters, "out", kafka.DeadLetterSink(b.cluster.With(kgo.ProducerBatchMaxBytes(2000)), "out"))
	must(t, run(t, job))

	testutil.Equal(t, out.Committed()[0].Record, "\uFFFD\uFFFD"+value[2:])
	sent := b.records("out")[0]
	testutil.Equal(t, sent.Headers[len(sent.Headers)-1], kafka.Header{Key: "weir.size", Value: []byte("5002")})
	if len(sent.Value) < 1000 || !strings.HasPrefix(value, string(sent.Value)) {
		t.Errorf("the value has become %q", sent.Value)
	}
}

package kafka_test

import (
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/weir/weir"
	"github.com/weir/weir/connector/kafka"
	"github.com/weir/weir/internal/testing/testutil"
	"github.com/weir/weir/table"
	"github.com/weir/weir/weirtest"
)

func TestTableComesFromATopicAndGoesToOne(t *testing.T) {
	t.Parallel()
	b := newBroker(t, 1)
	job, letters := weir.NewJob("test", config(nil)), weirtest.NewOutput[weir.DeadLetter[string]]("letters")
	changes := weir.From(job, "in", kafka.Changes(b.cluster, kafka.String(), kafka.JSONSerde[int](), "in"))
	letters.Collect(weir.DeadLetters[string](changes))
	doubled := table.Map(table.FromChanges(changes, "rows"), func(_ string, n int) int { return 2 * n })
	weir.To(doubled.Changes(), "out", kafka.ChangeSink(b.cluster, kafka.String(), kafka.JSONSerde[int](), "out"))
	start(t, job)

	b.produce(&kgo.Record{Topic: "in", Value: []byte("1")}, &kgo.Record{Topic: "in", Key: []byte("a"), Value: []byte("21")})
	eventually(t, "the row", func() bool { return len(b.records("out")) == 1 })
	b.produce(&kgo.Record{Topic: "in", Key: []byte("a")})
	eventually(t, "the delete", func() bool { return len(b.records("out")) == 2 })

	var got []kafka.Message
	for _, r := range b.records("out") {
		got = append(got, kafka.Message{Key: r.Key, Value: r.Value})
	}
	testutil.Equal(t, got, []kafka.Message{{Key: []byte("a"), Value: []byte("42")}, {Key: []byte("a")}})
	testutil.Equal(t, len(letters.Committed()), 1)
}

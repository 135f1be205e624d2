package kafka_test

import (
	"strconv"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/weir/weir"
	"github.com/weir/weir/connector/debezium"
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

func TestChangesOfAKeyStayInOrderAtAnyParallelismOfTheSink(t *testing.T) {
	t.Parallel()
	b := newBroker(t, 1)
	var changes []table.Change[string, int]
	var want []string
	for row := range 20 {
		changes = append(changes, table.Change[string, int]{Key: "a", Row: row})
		want = append(want, strconv.Itoa(row))
	}
	job := weir.NewJob("test", config(nil))
	in := weir.From(job, "in", weirtest.Records(changes)).Parallelism(1)
	weir.To(in, "out", kafka.ChangeSink(b.cluster, kafka.String(), kafka.JSONSerde[int](), "out")).Parallelism(3)
	must(t, job.Run(t.Context()))
	var got []string
	for _, r := range b.records("out") {
		got = append(got, string(r.Value))
	}
	testutil.Equal(t, got, want)
}

func TestTableComesFromDebeziumsTopic(t *testing.T) {
	t.Parallel()
	type order struct{ ID, Cents int }
	b := newBroker(t, 1)
	b.produce(
		&kgo.Record{Topic: "in", Key: []byte(`{"id":1}`), Value: []byte(`{"op":"c","before":null,"after":{"id":1,"cents":5}}`)},
		&kgo.Record{Topic: "in", Key: []byte(`{"id":1}`)},
	)
	job, out := weir.NewJob("test", config(nil)), weirtest.NewOutput[table.Change[int, order]]("out")
	out.Collect(weir.From(job, "in", debezium.Topics(b.cluster, func(o order) int { return o.ID }, "in")))
	start(t, job)
	eventually(t, "both changes", func() bool { return len(out.Committed()) == 2 })
	got := out.Committed()
	testutil.Equal(t, got[0], table.Change[int, order]{Key: 1, Row: order{1, 5}})
	testutil.Equal(t, got[1].Key == 1 && got[1].Deleted, true)
}

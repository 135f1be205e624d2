package kafka_test

import (
	"context"
	"errors"
	"math"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/weir/weir"
	"github.com/weir/weir/connector/kafka"
	"github.com/weir/weir/internal/testing/testutil"
	"github.com/weir/weir/restart"
	"github.com/weir/weir/weirtest"
)

type account struct {
	ID      int64  `json:"-"`
	Trace   string `json:"-"`
	Deleted bool   `json:"-"`
	Name    string
}

var accountFields = []kafka.Field[account]{
	kafka.Key(kafka.Int64(), func(a *account) *int64 { return &a.ID }),
	kafka.NamedHeader("trace", kafka.String(), func(a *account) *string { return &a.Trace }),
	kafka.Tombstone(func(a *account) *bool { return &a.Deleted }),
}

func TestFieldsGoOutAndComeIn(t *testing.T) {
	t.Parallel()
	b := anyBroker(t, 1)
	accounts := []account{{ID: 258, Trace: "é", Name: "first"}, {ID: -1, Deleted: true}}
	job := weir.NewJob("test", config(nil))
	weir.To(weir.From(job, "in", weirtest.Records(accounts)), "out", kafka.JSONSink[account](b.cluster, b.name("out")).Fields(accountFields...))
	must(t, run(t, job))

	records := b.records("out")
	testutil.Equal(t, string(records[0].Key), "\x00\x00\x00\x00\x00\x00\x01\x02")
	testutil.Equal(t, string(records[0].Value), `{"Name":"first"}`)
	testutil.Equal(t, records[0].Headers, []kafka.Header{{Key: "trace", Value: []byte("é")}})
	testutil.Equal(t, records[1].Value == nil, true)

	twice := []kafka.Header{{Key: "trace", Value: []byte("old")}, {Key: "trace", Value: []byte("new")}}
	b.produce(&kgo.Record{Topic: "out", Value: []byte(`{"Name":"bare"}`)}, &kgo.Record{Topic: "out", Value: []byte(`{}`), Headers: twice})
	got := readAll(t, kafka.JSON[account](b.cluster, b.name("out")).Fields(accountFields...).End(kafka.Latest()))
	testutil.Equal(t, got, append(accounts, account{Name: "bare"}, account{Trace: "new"}))
}

func wantBytes[T any](t *testing.T, serde kafka.Serde[T], v T, want string) {
	t.Helper()
	data, err := serde.Serialize(t.Context(), kafka.Part{}, v)
	must(t, err)
	testutil.Equal(t, data, []byte(want))
	back, err := serde.Deserialize(t.Context(), kafka.Part{}, data)
	must(t, err)
	testutil.Equal(t, back, v)
}

func TestSerdesHaveJavasBytes(t *testing.T) {
	wantBytes(t, kafka.Int32(), -2, "\xff\xff\xff\xfe")
	wantBytes(t, kafka.Int64(), math.MinInt64, "\x80\x00\x00\x00\x00\x00\x00\x00")
	wantBytes(t, kafka.Float64(), 1.5, "\x3f\xf8\x00\x00\x00\x00\x00\x00")
	wantBytes(t, kafka.String(), "", "")
	wantBytes(t, kafka.Raw(), []byte{0xff}, "\xff")
	_, tooShort := kafka.Int64().Deserialize(t.Context(), kafka.Part{}, []byte("42"))
	_, notText := kafka.String().Deserialize(t.Context(), kafka.Part{}, []byte{0xff})
	if tooShort == nil || notText == nil {
		t.Errorf("got the errors %v and %v", tooShort, notText)
	}
}

func TestDeadLetterKeepsItsMessage(t *testing.T) {
	t.Parallel()
	type dated struct {
		ID int64 `json:"-"`
		At time.Time
	}
	b := anyBroker(t, 2)
	sent := time.UnixMilli(1_600_000_000_123)
	key, headers := make([]byte, 8), []kafka.Header{{Key: "h", Value: []byte{0xff}}, {Key: "h"}}
	bad := map[string]*kgo.Record{
		"invalid character": {Key: key, Value: []byte("\x00\xff")},
		"tombstone":         {Key: key},
		"its key":           {Key: []byte("7"), Value: []byte(`{"At":"2024-01-01T00:00:00Z"}`)},
		"is zero":           {Value: []byte(`{ }`)},
	}
	for _, r := range bad {
		r.Topic, r.Partition, r.Timestamp, r.Headers = "in", 1, sent, headers
		b.produce(r)
	}
	job := weir.NewJob("test", config(nil))
	source := kafka.JSON[dated](b.cluster, b.name("in")).Fields(kafka.Key(kafka.Int64(), func(d *dated) *int64 { return &d.ID }))
	history := weirtest.Records[dated](nil)
	in := weir.From(job, "in", weir.Concat(history, source.End(kafka.Latest()))).EventTime(func(d dated) time.Time { return d.At }, 0)
	weir.To(weir.DeadLetters[string](in), "bad", kafka.DeadLetterSink(b.cluster, b.name("out")))
	must(t, run(t, job))

	letters := b.records("out")
	testutil.Equal(t, len(letters), len(bad))
	for why, r := range bad {
		want := append(headers[:2:2], []kafka.Header{
			{Key: "weir.topic", Value: []byte(b.name("in"))}, {Key: "weir.partition", Value: []byte("1")},
			{Key: "weir.offset", Value: []byte{'0' + byte(r.Offset)}}, {Key: "weir.timestamp", Value: []byte("1600000000123")},
		}...)
		found := 0
		for _, l := range letters {
			if last := l.Headers[len(l.Headers)-1]; last.Key == "weir.error" && strings.Contains(string(last.Value), why) {
				found++
				testutil.Equal(t, kafka.Message{Key: l.Key, Value: l.Value, Headers: l.Headers[:len(l.Headers)-1]}, kafka.Message{Key: r.Key, Value: r.Value, Headers: want})
			}
		}
		testutil.Equal(t, found, 1)
	}
}

// A flakySerde is away at its first use in each direction.
type flakySerde struct {
	kafka.Serde[int]
	wrote, read atomic.Bool
}

var errAway = restart.Outage(errors.New("away"))

func (s *flakySerde) Serialize(ctx context.Context, part kafka.Part, v int) ([]byte, error) {
	if !s.wrote.Swap(true) {
		return nil, errAway
	}
	return s.Serde.Serialize(ctx, part, v)
}

func (s *flakySerde) Deserialize(ctx context.Context, part kafka.Part, data []byte) (int, error) {
	if !s.read.Swap(true) {
		return 0, errAway
	}
	return s.Serde.Deserialize(ctx, part, data)
}

func TestOutageOfASerdeMakesNoDeadLetter(t *testing.T) {
	t.Parallel()
	b, cfg := anyBroker(t, 1), config(nil)
	cfg.Restart = restart.FixedDelay{Attempts: 2}
	b.put("in", 0, 0, 1)
	serde := &flakySerde{Serde: kafka.JSONSerde[int]()}
	job, letters := weir.NewJob("test", cfg), weirtest.NewOutput[weir.DeadLetter[string]]("letters")
	in := weir.From(job, "in", kafka.Values(b.cluster, serde, b.name("in")).End(kafka.Latest()))
	letters.Collect(weir.To(in, "out", kafka.ValueSink(b.cluster, serde, b.name("out"))).DeadLetters().Union(weir.DeadLetters[string](in)))
	must(t, run(t, job))
	wantNumbers(t, b.output(), 0, 1)
	testutil.Equal(t, letters.Committed(), nil)
}

func TestFieldMistakes(t *testing.T) {
	t.Parallel()
	b := newBroker(t, 1)
	for want, field := range map[string]kafka.Field[int]{
		"is empty":    {},
		"picks":       kafka.Key[int](kafka.String(), nil),
		"serde":       kafka.NamedHeader("h", nil, func(n *int) *int { return n }),
		"a Field is ": kafka.Tombstone[int](nil),
	} {
		_, err := b.source().Fields(field).Splits(t.Context(), nil)
		wantRefusal(t, err, want)
		wantRefusal(t, b.sink().Fields(field).Recover(t.Context(), firstStart, nil), want)
	}
}

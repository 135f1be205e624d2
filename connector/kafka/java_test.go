package kafka_test

import (
	"fmt"
	"math"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/weir/weir"
	"github.com/weir/weir/connector/kafka"
	"github.com/weir/weir/internal/testing/testserver"
	"github.com/weir/weir/weirtest"
)

type keyed[K any] struct {
	Key   K `json:"-"`
	Label string
}

// sendKeys adds a sink of each mode that writes the keys to "out". It returns the same records for Java's producer.
func sendKeys[K string | int64](job *weir.Job, b *broker, serde kafka.Serde[K], keys []K) (java []testserver.JavaRecord) {
	for _, mode := range []string{"ExactlyOnce", "AtLeastOnce"} {
		name := fmt.Sprintf("%T-%s", keys[0], mode)
		var records []keyed[K]
		for i, key := range keys {
			label := fmt.Sprint(name, "-", i)
			records = append(records, keyed[K]{key, label})
			java = append(java, testserver.Keyed(key, fmt.Sprintf(`{"Label":%q}`, label)))
		}
		sink := kafka.JSONSink[keyed[K]](b.cluster, b.name("out")).Fields(kafka.Key(serde, func(r *keyed[K]) *K { return &r.Key }))
		if mode == "AtLeastOnce" {
			sink.AtLeastOnce()
		}
		weir.To(weir.From(job, "from-"+name, weirtest.Records(records)), "to-"+name, sink)
	}
	return java
}

// This is the one test that runs on Apache Kafka even when the others run on kfake.
func TestKeysAreWrittenAndPartitionedAsJavaDoes(t *testing.T) {
	t.Parallel()
	if testing.Short() && !onApache() {
		t.Skip("starts three JVMs")
	}
	// With a power of two, most bits of the hash would not count.
	b := apacheBroker(t, 7)
	texts := []string{"", " ", "\x00", "é", "日本語", "🙂"}
	numbers := []int64{math.MinInt64, math.MaxInt64}
	for n := range 40 {
		texts = append(texts, strings.Repeat("k", n%9)+fmt.Sprint(n))
		numbers = append(numbers, int64(n-20), int64(n)<<n)
	}
	job := weir.NewJob("test", config(nil))
	records := append(sendKeys(job, b, kafka.String(), texts), sendKeys(job, b, kafka.Int64(), numbers)...)
	must(t, run(t, job))
	must(t, apache.JavaProduce(t.Context(), b.name("in"), records...))

	const place = "key %x, null %t, in partition %d"
	want, got := map[string]string{}, map[string]string{}
	for _, r := range readAll(t, kafka.Bytes(b.cluster, b.name("in")).End(kafka.Latest())) {
		want[string(r.Value)] = fmt.Sprintf(place, r.Key, r.Key == nil, r.Partition)
	}
	written, err := apache.JavaConsume(t.Context(), b.name("out"))
	must(t, err)
	for _, r := range written {
		got[string(r.Value)] = fmt.Sprintf(place, r.Key, r.Key == nil, r.Partition)
	}
	if diff := cmp.Diff(want, got); diff != "" || len(want) != len(records) || len(written) != len(records) {
		t.Errorf("of %d records Java has written %d and weir %d (-Java +weir):\n%s", len(records), len(want), len(written), diff)
	}
}

package registry_test

import (
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/sr/srfake"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/weir/weir/connector/kafka"
	"github.com/weir/weir/connector/kafka/avro"
	"github.com/weir/weir/connector/kafka/internal/shoppb"
	"github.com/weir/weir/connector/kafka/jsonschema"
	"github.com/weir/weir/connector/kafka/protobuf"
	"github.com/weir/weir/connector/kafka/registry"
	"github.com/weir/weir/internal/testing/testutil"
)

func BenchmarkSerdes(b *testing.B) {
	type order struct {
		ID       string
		Cents    int64
		Currency string
		At       time.Time
	}
	fake := srfake.New()
	defer fake.Close()
	reg := registry.New(fake.URL())
	o := order{"order-123456", 1999, "EUR", time.Unix(1_700_000_000, 0).UTC()}
	benchmark(b, "Avro", avro.Serde[order](reg), o)
	benchmark(b, "Protobuf", protobuf.Serde[*shoppb.Order](reg),
		&shoppb.Order{Id: o.ID, Total: &shoppb.Money{Cents: o.Cents, CurrencyCode: o.Currency}, At: timestamppb.New(o.At)})
	benchmark(b, "JSONSchema", jsonschema.Serde[order](reg), o)
	benchmark(b, "PlainJSON", kafka.JSONSerde[order](), o)
}

func benchmark[T any](b *testing.B, name string, serde kafka.Serde[T], v T) {
	ctx, part := b.Context(), kafka.Part{Topic: name}
	data := testutil.Must(serde.Serialize(ctx, part, v))
	testutil.Must(serde.Deserialize(ctx, part, data))
	b.Run(name+"/write", func(b *testing.B) {
		b.ReportAllocs()
		for b.Loop() {
			testutil.Must(serde.Serialize(ctx, part, v))
		}
	})
	b.Run(name+"/read", func(b *testing.B) {
		b.ReportAllocs()
		for b.Loop() {
			testutil.Must(serde.Deserialize(ctx, part, data))
		}
	})
}

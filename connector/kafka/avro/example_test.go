package avro_test

import (
	"context"
	"fmt"

	"github.com/twmb/franz-go/pkg/sr/srfake"

	"github.com/weir/weir/connector/kafka"
	"github.com/weir/weir/connector/kafka/avro"
	"github.com/weir/weir/connector/kafka/registry"
)

func ExampleSerde() {
	type Order struct {
		ID    string `avro:"id"`
		Cents int64  `avro:"cents,default=0"`
	}
	server := srfake.New()
	defer server.Close()
	reg := registry.New(server.URL())

	// A job gives this to kafka.Values, kafka.ValueSink or kafka.Key.
	serde := avro.Serde[Order](reg, avro.Name("com.shop.Order"))
	data, err := serde.Serialize(context.Background(), kafka.Part{Topic: "orders"}, Order{"a", 1})
	fmt.Printf("%q %v\n", data, err)
	// Output: "\x00\x00\x00\x00\x01\x02a\x02" <nil>
}

package protobuf_test

import (
	"context"
	"fmt"

	"github.com/twmb/franz-go/pkg/sr/srfake"

	"github.com/weir/weir/connector/kafka"
	"github.com/weir/weir/connector/kafka/internal/shoppb"
	"github.com/weir/weir/connector/kafka/protobuf"
	"github.com/weir/weir/connector/kafka/registry"
)

func ExampleSerde() {
	server := srfake.New()
	defer server.Close()
	reg := registry.New(server.URL())

	// A job gives this to kafka.Values, kafka.ValueSink or kafka.Key.
	serde := protobuf.Serde[*shoppb.Order](reg)
	data, err := serde.Serialize(context.Background(), kafka.Part{Topic: "orders"}, &shoppb.Order{Id: "a"})
	fmt.Printf("%q %v\n", data, err)
	// Output: "\x00\x00\x00\x00\x02\x00\n\x01a" <nil>
}

package jsonschema_test

import (
	"context"
	"fmt"

	"github.com/twmb/franz-go/pkg/sr/srfake"

	"github.com/weir/weir/connector/kafka"
	"github.com/weir/weir/connector/kafka/jsonschema"
	"github.com/weir/weir/connector/kafka/registry"
)

func ExampleSerde() {
	type Order struct {
		ID string `json:"id"`
	}
	server := srfake.New()
	defer server.Close()
	reg := registry.New(server.URL())

	// A job gives this to kafka.Values, kafka.ValueSink or kafka.Key.
	serde := jsonschema.Serde[Order](reg)
	data, err := serde.Serialize(context.Background(), kafka.Part{Topic: "orders"}, Order{"a"})
	fmt.Printf("%q %v\n", data, err)
	// Output: "\x00\x00\x00\x00\x01{\"id\":\"a\"}" <nil>
}

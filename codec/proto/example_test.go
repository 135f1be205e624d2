package proto_test

import (
	"fmt"
	"log"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/weir/weir/codec"
	"github.com/weir/weir/codec/proto"
)

// A job takes the codec in weir.Config.Codecs.
func ExampleCodec() {
	type call struct {
		Caller string
		Length *durationpb.Duration
	}
	c, err := codec.For[call](proto.Codec())
	if err != nil {
		log.Fatal(err)
	}
	stored, err := c.Append(nil, call{"100", durationpb.New(time.Minute)})
	if err != nil {
		log.Fatal(err)
	}
	back, err := c.Decode(stored)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(back.Caller, back.Length.AsDuration())
	// Output: 100 1m0s
}

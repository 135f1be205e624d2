package proto_test

import (
	"bytes"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/testing/protocmp"
	"google.golang.org/protobuf/types/descriptorpb"
	"google.golang.org/protobuf/types/dynamicpb"
	"google.golang.org/protobuf/types/known/structpb"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/weir/weir/codec/proto"
	"github.com/weir/weir/internal/codec"
	"github.com/weir/weir/internal/testing/testutil"
)

func TestMessagesRoundTripWhereverTheyOccur(t *testing.T) {
	type state struct {
		Doc     *structpb.Struct
		Values  []*structpb.Value
		Times   map[string]*timestamppb.Timestamp
		Partial *descriptorpb.UninterpretedOption_NamePart
		ToNil   **timestamppb.Timestamp
	}
	newer := &timestamppb.Timestamp{Seconds: 1}
	newer.ProtoReflect().SetUnknown(protowire.AppendVarint(protowire.AppendTag(nil, 99, protowire.VarintType), 7))
	want := state{
		Doc:     testutil.Must(structpb.NewStruct(map[string]any{"a": 1, "b": "two", "c": nil, "d": []any{true}, "e": 0})),
		Values:  []*structpb.Value{structpb.NewBoolValue(false), {}, nil},
		Times:   map[string]*timestamppb.Timestamp{"unknown field": newer},
		Partial: &descriptorpb.UninterpretedOption_NamePart{},
		ToNil:   new(*timestamppb.Timestamp),
	}
	c := testutil.Must(codec.For[state](proto.Codec()))
	got := testutil.Must(codec.Clone(c, want))
	if diff := cmp.Diff(want, got, protocmp.Transform()); diff != "" {
		t.Error(diff)
	}
	if got.Values[1] == nil || got.Values[2] != nil || got.ToNil == nil || *got.ToNil != nil {
		t.Errorf("nil and empty were confused: %v", got)
	}
	if got.Doc == want.Doc {
		t.Error("the clone shares a message")
	}
	for range 20 {
		if a, b := testutil.Must(c.Append(nil, &want)), testutil.Must(c.Append(nil, &got)); !bytes.Equal(a, b) {
			t.Fatalf("equal values gave %x and %x", a, b)
		}
	}
}

func TestEmbeddedMessageDropsNoField(t *testing.T) {
	type noted struct {
		*timestamppb.Timestamp
		Note string
	}
	got := testutil.Must(codec.Clone(testutil.Must(codec.For[*noted](proto.Codec())), &noted{&timestamppb.Timestamp{Seconds: 1}, "kept"}))
	if got.GetSeconds() != 1 || got.Note != "kept" {
		t.Errorf("got %d, %q", got.GetSeconds(), got.Note)
	}
}

func TestSchemaNamesTheMessage(t *testing.T) {
	const want = "custom(proto:google.protobuf.Value v0)"
	if got := testutil.Must(codec.For[*structpb.Value](proto.Codec())).Plan().Schema().String(); got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestVersionedTakesPrecedence(t *testing.T) {
	seconds := codec.Versioned("seconds", 0,
		func(dst []byte, v *timestamppb.Timestamp) ([]byte, error) {
			return append(dst, byte(v.GetSeconds())), nil
		},
		func(src []byte, _ int) (*timestamppb.Timestamp, error) {
			return &timestamppb.Timestamp{Seconds: int64(src[0])}, nil
		})
	if got := testutil.Must(codec.For[*timestamppb.Timestamp](proto.Codec(), seconds)).Plan().Schema().Name; got != "seconds" {
		t.Errorf("stored by %s", got)
	}
}

func TestRefusals(t *testing.T) {
	_, without := codec.For[struct{ V []*structpb.Value }]()
	_, byValue := codec.For[[]timestamppb.Timestamp](proto.Codec())
	_, dynamic := codec.For[*dynamicpb.Message](proto.Codec())
	for want, err := range map[string]error{"codec/proto": without, "by pointer": byValue, "generated type": dynamic} {
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got error %v, want one that says %q", err, want)
		}
	}
}

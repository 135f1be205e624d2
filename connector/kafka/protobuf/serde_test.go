package protobuf_test

import (
	"encoding/binary"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/sr/srfake"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/dynamicpb"

	"github.com/weir/weir/connector/kafka"
	"github.com/weir/weir/connector/kafka/internal/shoppb"
	"github.com/weir/weir/connector/kafka/protobuf"
	"github.com/weir/weir/connector/kafka/registry"
	"github.com/weir/weir/internal/testing/testutil"
)

func newRegistry(t *testing.T) *registry.Client {
	fake := srfake.New()
	t.Cleanup(fake.Close)
	return registry.New(fake.URL())
}

const header = `syntax = "proto3"; package shop; import "google/protobuf/timestamp.proto"; `

// read reads a payload whose schema is text, as a real registry returns it.
func read[T proto.Message](t *testing.T, text, money, payload string, options ...protobuf.Option) (T, error) {
	reg := newRegistry(t)
	id := testutil.Must(reg.ID(t.Context(), "s", registry.Schema{
		Type: registry.Protobuf, Text: header + `import "money.proto"; ` + text,
		References: []registry.Reference{{Name: "money.proto", Schema: registry.Schema{Text: header + "message Money {" + money + "}"}}},
	}))
	data := append(binary.BigEndian.AppendUint32([]byte{0}, uint32(id)), payload...)
	return protobuf.Serde[T](reg, options...).Deserialize(t.Context(), kafka.Part{}, data)
}

func TestWritersSchemaIsResolved(t *testing.T) {
	t.Parallel()
	const id = "\x0a\x01a"
	for _, c := range []struct{ text, money, indexes, refusal string }{
		{"message Order { string id = 1; }", "", "\x00", ""},
		{"message Order { string id = 1; }", "", "\x02\x00", ""},
		{"message Other {} message Order { bytes renamed = 1; double added = 9; }", "", "\x02\x02", ""},
		{"message Order { Money total = 2; google.protobuf.Timestamp at = 3; map<string, bool> counts = 4; repeated .shop.Order parts = 5; }",
			"int32 cents = 1;", "\x00", ""},
		{"message Order { Money total = 2; }", "E cents = 1; enum E { option allow_alias = true; A = 0; B = 0; }", "\x00", ""},
		{"message Former { string id = 1; }", "", "\x00", ""},
		{"message Other { string id = 1; } message Order {}", "", "\x00", "it is a shop.Other, and not a shop.Order"},
		{"message Order { int64 id = 1; }", "", "\x00", "field 1 of shop.Order is written as int64"},
		{"message Order { repeated string id = 1; }", "", "\x00", "written as repeated"},
		{"message Order { Money total = 2; }", "sint64 cents = 1;", "\x00", "shop.Money.cents is int64"},
		{"message Order { map<string, int64> counts = 4; }", "", "\x00", "written as int64"},
		{"message Order { google.protobuf.Duration at = 3; }", "", "\x00", "written as google.protobuf.Duration"},
		{"message Order {}", "", "\x02\x08", "indexes"},
		{"message Order {}", "", "\x01", "indexes"},
		{"message Order {", "", "\x00", "syntax error"},
	} {
		got, err := read[*shoppb.Order](t, c.text, c.money, c.indexes+id, protobuf.Alias("shop.Former"))
		if c.refusal == "" && got.GetId() != "a" || c.refusal != "" && (err == nil || !strings.Contains(err.Error(), c.refusal)) {
			t.Errorf("%s: got %v, %v; want the refusal %q", c.text, got, err, c.refusal)
		}
	}
}

func TestNestedMessageIsFoundWhetherOrNotMapsAreCounted(t *testing.T) {
	t.Parallel()
	const label, notes = "message Label { string text = 1; }", "map<string, string> notes = 1;"
	for _, body := range []string{label + notes, notes + label} {
		for _, indexes := range []string{"\x04\x00\x00", "\x04\x00\x02"} {
			got, err := read[*shoppb.Parcel_Label](t, "message Parcel {"+body+"}", "", indexes+"\x0a\x01a")
			testutil.NoError(t, err)
			testutil.Equal(t, got.GetText(), "a")
		}
	}
	_, err := read[*shoppb.Parcel_Label](t, "message Parcel {"+label+"message Seal {}}", "", "\x04\x00\x02")
	testutil.ErrorContains(t, err, "it is a shop.Parcel.Seal")
}

func TestImportsBecomeReferences(t *testing.T) {
	t.Parallel()
	reg := newRegistry(t)
	data := testutil.Must(protobuf.Serde[*shoppb.Order](reg).Serialize(t.Context(), kafka.Part{Topic: "t"}, &shoppb.Order{}))
	schema := testutil.Must(reg.Schema(t.Context(), int(binary.BigEndian.Uint32(data[1:]))))
	testutil.Equal(t, len(schema.References), 1)
	testutil.Equal(t, schema.References[0].Subject, "shoppb/money.proto")
}

func TestMistakes(t *testing.T) {
	t.Parallel()
	reg := newRegistry(t)
	testutil.ErrorContains(t, protobuf.Serde[proto.Message](reg).(kafka.Validator).Validate(), "generated type")
	testutil.ErrorContains(t, protobuf.Serde[*dynamicpb.Message](reg).(kafka.Validator).Validate(), "generated type")
	_, err := protobuf.Serde[*shoppb.Order](reg).Serialize(t.Context(), kafka.Part{Topic: "t"}, nil)
	testutil.ErrorContains(t, err, "is nil")
}

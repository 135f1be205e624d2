package jsonschema_test

import (
	"encoding/binary"
	"encoding/json"
	"math/big"
	"net/netip"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/sr/srfake"

	"github.com/weir/weir/connector/kafka"
	"github.com/weir/weir/connector/kafka/jsonschema"
	"github.com/weir/weir/connector/kafka/registry"
	"github.com/weir/weir/internal/testing/testutil"
)

func newRegistry(t *testing.T) *registry.Client {
	fake := srfake.New()
	t.Cleanup(fake.Close)
	return registry.New(fake.URL())
}

var part = kafka.Part{Topic: "t"}

type (
	line struct {
		SKU string `json:"sku"`
	}
	order struct {
		ID    int64   `json:"id"`
		Note  *string `json:"note"`
		Lines []line  `json:"lines,omitempty"`
	}
	Extra struct{ ID, Depth string }
	loop  []loop
)

func TestSchemaOfAGoType(t *testing.T) {
	t.Parallel()
	reg := newRegistry(t)
	testutil.Must(jsonschema.Serde[order](reg).Serialize(t.Context(), part, order{}))
	testutil.Equal(t, testutil.Must(reg.Schema(t.Context(), 1)).Text, `{"$schema":"http://json-schema.org/draft-07/schema#",`+
		`"title":"order","type":"object","properties":{"id":{"type":"integer"},"lines":{"oneOf":[{"type":"null"},{"type":"array","items":`+
		`{"type":"object","properties":{"sku":{"type":"string"}},"required":["sku"],"additionalProperties":false}}]},`+
		`"note":{"oneOf":[{"type":"null"},{"type":"string"}]}},"required":["id"],"additionalProperties":false}`)
}

func TestWhatJSONSerdeWritesFitsTheDerivedSchema(t *testing.T) {
	t.Parallel()
	type tree struct {
		Children map[string]*tree `json:"a/b c"`
	}
	type everything struct {
		*Extra
		line    `json:"line"`
		ID      int `json:",string"`
		Bytes   []byte
		Array   [2]byte
		At      *time.Time
		Address netip.Addr
		Big     *big.Int
		Number  json.Number
		Raw     json.RawMessage
		Any     any
		ByInt   map[int]float32
		Tree    tree
		Loop    loop
		Skipped chan int `json:"-"`
	}
	serde := jsonschema.Serde[everything](newRegistry(t))
	for _, v := range []everything{{}, {
		Extra: &Extra{"hidden", "<"}, ID: 1, Bytes: []byte{1}, At: new(time.Unix(1, 5)), Address: netip.IPv6Loopback(), Big: big.NewInt(1),
		Number: "1.5", Raw: []byte("[1]"), Any: 1, ByInt: map[int]float32{1: 2}, Loop: loop{{nil}},
		Tree: tree{map[string]*tree{"a": {}, "b": nil}},
	}} {
		data, err := serde.Serialize(t.Context(), part, v)
		testutil.NoError(t, err)
		testutil.Equal(t, string(data[5:]), string(testutil.Must(kafka.JSONSerde[everything]().Serialize(t.Context(), part, v))))
		_, err = serde.Deserialize(t.Context(), part, data)
		testutil.NoError(t, err)
	}
}

func TestWritesAreValidated(t *testing.T) {
	t.Parallel()
	positive := registry.Reference{Name: "positive.json", Schema: registry.Schema{Text: `{"minimum":1}`}}
	serde := jsonschema.Serde[order](newRegistry(t), jsonschema.Schema(`{"properties":{"id":{"$ref":"positive.json"}}}`, positive))
	_, err := serde.Serialize(t.Context(), part, order{ID: 1})
	testutil.NoError(t, err)
	_, err = serde.Serialize(t.Context(), part, order{})
	testutil.ErrorContains(t, err, "/id", "minimum")
}

func TestNoRequiredFieldIsLeftAtZero(t *testing.T) {
	t.Parallel()
	const id = `"type":"object","required":["id"],"properties":{"id":`
	for _, c := range []struct{ schema, payload, refusal string }{
		{`{}`, `{"ID":1,"added":true,"lines":null}`, ""},
		{`{"$ref":"elsewhere.json"}`, `{"id":1}`, ""},
		{`{"type":"object","properties":{"id":{"type":"integer"}}}`, `{}`, `lacks the field "id"`},
		{`{` + id + `{"type":"integer"}}}`, `{}`, `lacks the field "id"`},
		{`{"type":"object","required":["ident"]}`, `{"ident":1}`, `lacks the field "id"`},
		{`{` + id + `{"type":["integer","null"]}}}`, `{"id":null}`, `field "id": it is null`},
		{`{` + id + `{"type":"string"}}}`, `{"id":"1"}`, "/id"},
		{`{` + id + `{"type":"integer"},"lines":{"type":"array","items":{"type":"object"}}}}`, `{"id":1,"lines":[{}]}`, `lacks the field "sku"`},
		{`{"oneOf":[{"type":"null"},{` + id + `{"type":"integer"}}}]}`, `null`, "it is null"},
	} {
		reg := newRegistry(t)
		id := testutil.Must(reg.ID(t.Context(), "s", registry.Schema{Type: registry.JSON, Text: c.schema}))
		got, err := jsonschema.Serde[order](reg).Deserialize(t.Context(), part, append(binary.BigEndian.AppendUint32([]byte{0}, uint32(id)), c.payload...))
		if c.refusal == "" && got.ID != 1 || c.refusal != "" && (err == nil || !strings.Contains(err.Error(), c.refusal)) {
			t.Errorf("%s: got %v, %v; want the refusal %q", c.payload, got, err, c.refusal)
		}
	}
}

func TestMistakesOfSetUp(t *testing.T) {
	t.Parallel()
	reg, file := newRegistry(t), filepath.Join(t.TempDir(), "schema.json")
	testutil.NoError(t, os.WriteFile(file, []byte("{}"), 0o600))
	for says, schema := range map[string]string{
		"not JSON":       `{`,
		"metaschema":     `{"type":"text"}`,
		`requires "SKU"`: `{"required":["SKU"]}`,
		`field "sku"`:    `{"additionalProperties":false}`,
		"no URLLoader":   `{"$ref":"file://` + file + `"}`,
	} {
		testutil.ErrorContains(t, jsonschema.Serde[line](reg, jsonschema.Schema(schema)).(kafka.Validator).Validate(), says)
	}
	testutil.ErrorContains(t, jsonschema.Serde[[]func()](reg).(kafka.Validator).Validate(), "no form for the type func()")
}

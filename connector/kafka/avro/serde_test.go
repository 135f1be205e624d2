package avro_test

import (
	"encoding/binary"
	"fmt"
	"math/big"
	"strings"
	"testing"
	"time"

	"github.com/google/uuid"
	library "github.com/twmb/avro"
	"github.com/twmb/franz-go/pkg/sr/srfake"

	"github.com/weir/weir/connector/kafka"
	"github.com/weir/weir/connector/kafka/avro"
	"github.com/weir/weir/connector/kafka/registry"
	"github.com/weir/weir/internal/testing/testutil"
	"github.com/weir/weir/restart"
)

func newRegistry(t *testing.T) *registry.Client {
	fake := srfake.New()
	t.Cleanup(fake.Close)
	return registry.New(fake.URL())
}

// record returns a record's schema from the names and types of its fields.
func record(name string, pairs ...string) string {
	var fields []string
	for i := 0; i < len(pairs); i += 2 {
		fields = append(fields, fmt.Sprintf(`{"name":%q,"type":%s}`, pairs[i], pairs[i+1]))
	}
	return fmt.Sprintf(`{"type":"record","name":%q,"fields":[%s]}`, name, strings.Join(fields, ","))
}

func logical(base, name string) string {
	return fmt.Sprintf(`{"type":%q,"logicalType":%q}`, base, name)
}

type (
	values = map[string]any
	// one is a record with one field.
	one[T any] struct {
		V T `avro:"v"`
	}
	point struct {
		X int64 `avro:"x"`
	}
)

// read writes v by a writer's schema, and reads it as a T.
func read[T any](t *testing.T, schema string, v any, options ...avro.Option) (T, error) {
	t.Helper()
	reg := newRegistry(t)
	serde := avro.Serde[T](reg, options...)
	testutil.NoError(t, serde.(kafka.Validator).Validate())
	id := testutil.Must(reg.ID(t.Context(), "s", registry.Schema{Type: registry.Avro, Text: schema}))
	data, err := library.MustParse(schema).AppendEncode(binary.BigEndian.AppendUint32([]byte{0}, uint32(id)), v)
	testutil.NoError(t, err)
	got, err := serde.Deserialize(t.Context(), kafka.Part{}, data)
	testutil.Equal(t, restart.IsOutage(err) || restart.IsPermanent(err), false)
	return got, err
}

func reads[T any](t *testing.T, schema string, v any, want T, options ...avro.Option) {
	t.Helper()
	got, err := read[T](t, schema, v, options...)
	if err != nil {
		t.Errorf("%s: %v", schema, err)
		return
	}
	testutil.Equal(t, got, want)
}

func refuses[T any](t *testing.T, schema string, v any, says string, options ...avro.Option) {
	t.Helper()
	if got, err := read[T](t, schema, v, options...); err == nil || !strings.Contains(err.Error(), says) {
		t.Errorf("%s: got %v, %v; want an error with %q", schema, got, err, says)
	}
}

func fieldReads[T any](t *testing.T, schema string, v any, want T) {
	t.Helper()
	reads(t, record("R", "v", schema), values{"v": v}, one[T]{want}, avro.Name("R"))
}

func fieldRefuses[T any](t *testing.T, schema string, v any, says string) {
	t.Helper()
	refuses[one[T]](t, record("R", "v", schema), values{"v": v}, says, avro.Name("R"))
}

func TestFieldsComeAndGo(t *testing.T) {
	t.Parallel()
	type common struct {
		ID int64 `avro:"id"`
	}
	type order struct {
		common
		Buyer    string  `avro:"buyer,alias=customer"`
		Currency string  `avro:"currency,default=EUR"`
		ShipTo   *point  `avro:"ship_to"`
		Note     *string `avro:"note"`
	}
	writer := record("com.shop.Placed", "gone", record("Gone", "y", `"string"`), "customer", `"string"`, "id", `"int"`)
	got, err := read[order](t, writer, values{"gone": values{"y": "z"}, "customer": "c", "id": 7})
	testutil.NoError(t, err)
	testutil.Equal(t, got == order{common{7}, "c", "EUR", nil, nil}, true)

	refuses[order](t, record("R", "buyer", `"string"`), values{"buyer": ""}, `field "id": the writer lacks it`)
	refuses[order](t, record("R", "id", `"long"`, "buyer", `"string"`, "shipTo", `"null"`), values{"id": 1, "buyer": "", "shipTo": nil}, `spells it "shipTo"`)
	refuses[order](t, writer, values{"gone": values{"y": ""}, "customer": "", "id": 7}, "and not Order", avro.Name("Order"))
	fieldRefuses[*optional](t, record("Other", "y", `"long"`), values{"y": 1}, "no field in common")
}

type optional struct {
	X *int64 `avro:"x"`
}

func TestPromotionsAndMismatches(t *testing.T) {
	t.Parallel()
	fieldReads(t, `"int"`, 3, int64(3))
	fieldReads(t, `"long"`, 3, 3.0)
	fieldReads(t, `"float"`, 0.5, 0.5)
	fieldReads(t, `"string"`, "a", []byte("a"))
	fieldReads(t, `{"type":"array","items":"int"}`, []int{1}, []float64{1})
	fieldReads(t, `{"type":"map","values":`+record("P", "x", `"int"`)+`}`, values{"k": values{"x": 1}}, map[string]point{"k": {1}})
	fieldReads(t, `{"type":"enum","name":"E","symbols":["A","B"]}`, "B", "B")
	fieldReads(t, `{"type":"fixed","name":"F","size":2}`, []byte{1, 2}, [2]byte{1, 2})
	fieldRefuses[int32](t, `"long"`, 1, "written as long")
	fieldRefuses[string](t, `"long"`, 1, `field "v"`)
	fieldRefuses[point](t, `"long"`, 1, "written as long")
	fieldRefuses[int8](t, `"int"`, 300, "int8")
}

func TestAUnionFailsOnlyTheValuesThatDoNotFit(t *testing.T) {
	t.Parallel()
	fieldReads(t, `["null","int"]`, 1, int64(1))
	fieldRefuses[int64](t, `["null","int"]`, nil, `field "v": it is null`)
	fieldRefuses[[]string](t, `{"type":"array","items":["null","string"]}`, []any{"a", nil}, "it is null")
	fieldRefuses[point](t, `[`+record("P", "x", `["null","long"]`)+`,"null"]`, nil, `field "v": it is null`)
	fieldRefuses[point](t, `[`+record("P", "x", `["null","long"]`)+`,"null"]`, values{"x": nil}, `field "x": it is null`)
	fieldReads(t, `["null",`+record("P", "x", `["long","null"]`)+`]`, values{"x": 1}, point{1})
	fieldRefuses[*int64](t, `["string","long"]`, "a", "written as string")
	fieldRefuses[*point](t, `["null",`+record("P", "x", `["null","long"]`)+`]`, values{"x": nil}, "it is null")
	refuses[int64](t, `["null","long"]`, nil, "it is null")
	fieldReads(t, `["string","null"]`, nil, (*string)(nil))
	fieldReads(t, `"int"`, 1, new(int64(1)))
	fieldReads(t, `["null",{"type":"array","items":"long"}]`, nil, []int64(nil))
	wide := `["int","long","string",{"type":"array","items":["null","long"]},` + record("P", "x", `"long"`) + `]`
	fieldReads(t, wide, int32(1), int64(1))
	fieldReads(t, wide, values{"x": 1}, point{1})
	fieldRefuses[int64](t, wide, "a", "written as string")
	fieldRefuses[int64](t, wide, []any{}, "array")
	fieldRefuses[int64](t, wide, values{"x": 1}, "written as record P")

	twins := `["null",` + record("a.other", "x", `"long"`) + `,` + record("a.point", "x", `"long"`) + `]`
	fieldReads(t, twins, values{"a.point": values{"x": 1}}, &point{1})
	fieldRefuses[*point](t, twins, values{"a.other": values{"x": 1}}, "record a.other")
}

func TestLogicalTypesKeepTheirMeaning(t *testing.T) {
	t.Parallel()
	at, id := time.UnixMicro(1_700_000_000_123_456).UTC(), uuid.MustParse("01020304-0506-0708-090a-0b0c0d0e0f10")
	fieldReads(t, logical("long", "timestamp-micros"), at, at)
	fieldReads(t, `["null",`+logical("long", "timestamp-nanos")+`]`, at, &at)
	fieldReads(t, logical("long", "time-micros"), time.Microsecond, time.Microsecond)
	fieldReads(t, logical("long", "timestamp-micros"), at, at.UnixMicro())
	fieldReads(t, logical("string", "uuid"), id.String(), id)
	fieldReads(t, `{"type":"fixed","name":"U","size":16,"logicalType":"uuid"}`, [16]byte(id), id.String())
	fieldRefuses[time.Time](t, `"long"`, 1, "names no unit")
	fieldRefuses[time.Time](t, logical("int", "date"), at, "tag the field date")
	type millis struct {
		V int64 `avro:"v,timestamp-millis"`
	}
	refuses[millis](t, record("R", "v", logical("long", "timestamp-micros")), values{"v": at}, "tag the field timestamp-micros")

	const decimal = `{"type":"fixed","name":"D","size":8,"logicalType":"decimal","precision":12,"scale":4}`
	type price struct {
		V *big.Rat `avro:"v,decimal(10,2)"`
	}
	got, err := read[price](t, record("R", "v", decimal), values{"v": big.NewRat(12345, 10000)})
	testutil.NoError(t, err)
	testutil.Equal(t, got.V.FloatString(4), "1.2345")
	fieldRefuses[string](t, `{"type":"bytes","logicalType":"decimal","precision":4,"scale":2}`, big.NewRat(1, 2), "decimal(4,2)")
}

func TestRecursiveAndRepeatedTypes(t *testing.T) {
	t.Parallel()
	type list struct {
		A    point  `avro:"a"`
		B    point  `avro:"b"`
		C    *point `avro:"c"`
		Next *list  `avro:"next"`
	}
	writer := record("n.Node", "b", record("P", "x", `"int"`), "a", `"P"`, "next", `["null","n.Node"]`)
	inner := values{"a": values{"x": 3}, "b": values{"x": 4}, "next": nil}
	reads(t, writer, values{"a": values{"x": 1}, "b": values{"x": 2}, "next": inner},
		list{A: point{1}, B: point{2}, Next: &list{A: point{3}, B: point{4}}})
}

func TestAGivenSchemaIsTheReaders(t *testing.T) {
	t.Parallel()
	enum := func(rest string) string { return record("R", "v", `{"type":"enum","name":"E","symbols":`+rest+`}`) }
	writer := enum(`["C","B","A"]`)
	reads(t, writer, values{"v": "B"}, one[string]{"B"}, avro.Schema(enum(`["A","B"]`)))
	reads(t, writer, values{"v": "A"}, one[int]{0}, avro.Schema(enum(`["A","B"]`)))
	reads(t, writer, values{"v": "C"}, one[string]{"A"}, avro.Schema(enum(`["A","B"],"default":"A"`)))
	refuses[one[string]](t, writer, values{"v": "C"}, `lacks the symbol "C"`, avro.Schema(enum(`["A","B"]`)))

	old := record("a.Old", "v", `"int"`)
	refuses[one[int]](t, old, values{"v": 1}, "alias", avro.Schema(record("New", "v", `"long"`)))
	reads(t, old, values{"v": 1}, one[any]{int64(1)},
		avro.Schema(`{"type":"record","name":"New","aliases":["a.Old"],"fields":[{"name":"v","type":["string","long"]}]}`))

	type defaults struct {
		V int     `avro:"v"`
		B []byte  `avro:"b"`
		P []point `avro:"p"`
		U *string `avro:"u"`
	}
	schema := record("Old", "v", `"long"`, "b", `"bytes","default":"\u00ff"`,
		"p", `{"type":"array","items":"P"},"default":[{"x":2}]`, "u", `["string","null"],"default":"s"`)
	p := registry.Reference{Name: "P", Schema: registry.Schema{Text: record("P", "x", `"long"`)}}
	reads(t, old, values{"v": 1}, defaults{1, []byte{0xff}, []point{{2}}, new("s")}, avro.Schema(schema, p))
}

func roundTrip[T any](t *testing.T, v T, options ...avro.Option) {
	t.Helper()
	serde := avro.Serde[T](newRegistry(t), options...)
	data, err := serde.Serialize(t.Context(), kafka.Part{Topic: "t"}, v)
	testutil.NoError(t, err)
	got, err := serde.Deserialize(t.Context(), kafka.Part{}, data)
	testutil.NoError(t, err)
	testutil.Equal(t, got, v)
}

func TestAnyTypeMayBeTheWholeValue(t *testing.T) {
	t.Parallel()
	roundTrip(t, int64(-1))
	roundTrip(t, []byte{})
	roundTrip(t, new("a"))
	roundTrip(t, &point{1})
	roundTrip(t, []point{{1}})
	testutil.NoError(t, avro.Serde[Order](newRegistry(t)).(kafka.Validator).Validate())
	roundTrip(t, time.UnixMilli(5).UTC())
	roundTrip(t, uuid.UUID{1})
	roundTrip(t, values{"x": int64(1)}, avro.Schema(record("P", "x", `"long"`)))
	roundTrip(t, one[time.Time]{time.UnixMicro(5).UTC()}, avro.Schema(record("R", "v", logical("long", "timestamp-micros"))))
	roundTrip(t, one[uuid.UUID]{uuid.UUID{1}}, avro.Schema(record("R", "v", logical("string", "uuid"))))
}

func TestADecimalIsNotRounded(t *testing.T) {
	t.Parallel()
	_, err := avro.Serde[Total](newRegistry(t)).Serialize(t.Context(), kafka.Part{Topic: "t"}, Total{Price: *big.NewRat(1234, 1000)})
	testutil.ErrorContains(t, err, "price")
}

func TestMistakesOfSetUp(t *testing.T) {
	t.Parallel()
	reg := newRegistry(t)
	for says, serde := range map[string]any{
		"unsupported Go type":    avro.Serde[chan int](reg),
		"avro.Name":              avro.Serde[one[int]](reg),
		"is no record":           avro.Serde[string](reg, avro.Name("a")),
		"both":                   avro.Serde[point](reg, avro.Name("a"), avro.Schema(`"long"`)),
		"the Avro schema of":     avro.Serde[point](reg, avro.Schema(`{`)),
		`no field for "y"`:       avro.Serde[point](reg, avro.Schema(record("P", "y", `"long"`))),
		`lacks the fields ["x"]`: avro.Serde[point](reg, avro.Schema(record("P"))),
		"use a pointer":          avro.Serde[point](reg, avro.Schema(record("P", "x", `["null","long"]`))),
		"it is string":           avro.Serde[point](reg, avro.Schema(record("P", "x", `"string"`))),
	} {
		testutil.ErrorContains(t, serde.(kafka.Validator).Validate(), says)
	}
}

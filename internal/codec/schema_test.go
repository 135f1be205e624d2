package codec_test

import (
	"encoding/json"
	"math/big"
	"testing"
	"time"

	"github.com/google/uuid"
	"github.com/shopspring/decimal"

	"github.com/weir/weir/internal/codec"
)

func schemaOf[T any](t *testing.T, custom ...codec.Custom) codec.Schema {
	t.Helper()
	return mustFor[T](t, custom...).Plan().Schema()
}

func reads[Now, Stored any](t *testing.T) error {
	t.Helper()
	return schemaOf[Now](t).Reads(schemaOf[Stored](t))
}

func TestSchemaIsPlainData(t *testing.T) {
	for want, s := range map[string]codec.Schema{
		"map[int16][2]*float32":                           schemaOf[map[int16][2]*float32](t),
		"struct{T time.Time; D int64; B []byte}":          schemaOf[timed](t),
		"[16]byte":                                        schemaOf[uuid.UUID](t),
		"*text(math/big.Int)":                             schemaOf[*big.Int](t),
		"binary(github.com/shopspring/decimal.Decimal)":   schemaOf[decimal.Decimal](t),
		"[]custom(label v2)":                              schemaOf[[]label](t, labelCodec(2)),
		"#1=[]#1":                                         schemaOf[nest](t),
		"#1=struct{Children []#1; ByName map[string]*#1}": schemaOf[tree](t),
	} {
		checkEqual(t, s.String(), want)
		checkEqual(t, s.Reads(s), nil)
		checkRoundTrip(t, s)

		text, err := json.Marshal(s)
		checkEqual(t, err, nil)
		var fromJSON codec.Schema
		checkEqual(t, json.Unmarshal(text, &fromJSON), nil)
		checkEqual(t, fromJSON, s)
	}
}

type timed struct {
	T time.Time
	D time.Duration
	B []byte
}

func TestSchemaIgnoresTypeNames(t *testing.T) {
	type count int
	type chain struct {
		Value count
		Next  *chain
	}
	checkEqual(t, schemaOf[chain](t), schemaOf[list](t))

	// The same infinite type, cut at another place.
	type unrolled struct {
		Value int
		Next  *list
	}
	checkEqual(t, reads[unrolled, list](t), nil)
	checkEqual(t, reads[list, unrolled](t), nil)
}

func TestReadsWidenedNumbers(t *testing.T) {
	checkEqual(t, reads[everywhere[int64], everywhere[int8]](t), nil)
	checkEqual(t, decode[everywhere[int64]](t, encode(t, spread(int8(-128)))), spread(int64(-128)))
	checkEqual(t, reads[map[int32]float64, map[uint16]float32](t), nil)
	checkEqual(t, decode[map[int32]float64](t, encode(t, map[uint16]float32{65535: 0.5})), map[int32]float64{65535: 0.5})
}

func TestReadsRefusals(t *testing.T) {
	type ab = struct{ A, B int32 }
	checkError(t, reads[struct{ A, B int16 }, ab](t), "at A", "int32", "int16")
	checkError(t, reads[struct{ A, B, C int32 }, ab](t), "at C", "is new")
	checkError(t, reads[struct{ A int32 }, ab](t), "at B", "removed")
	checkError(t, reads[struct{ A, C int32 }, ab](t), "at B", "renamed")
	checkError(t, reads[struct{ B, A int32 }, ab](t), "at B", "moved")
	checkError(t, reads[everywhere[[]string], everywhere[[]int64]](t), "at Field[]", "int64", "string")
	checkError(t, reads[map[bool]int, map[string]int](t), "at [key]", "bool", "string")
	checkError(t, reads[int32, uint32](t), "uint32")
	checkError(t, reads[uint64, int8](t), "int8")
	checkError(t, reads[[]uint16, []uint8](t), "[]byte")
	checkError(t, reads[[3]int8, [2]int8](t), "[2]int8", "[3]int8")
	checkError(t, reads[int8, *int8](t), "*int8")
	checkError(t, reads[big.Rat, big.Int](t), "big.Rat", "big.Int")
}

func TestReadsOlderCustomVersions(t *testing.T) {
	v1, v2 := schemaOf[label](t, labelCodec(1)), schemaOf[label](t, labelCodec(2))
	checkEqual(t, v2.Reads(v1), nil)
	checkError(t, v1.Reads(v2), "label v1", "label v2")
}

func TestMalformedSchemas(t *testing.T) {
	slice := schemaOf[[]int](t)
	for _, s := range []codec.Schema{
		{Kind: codec.KindSlice, Nullable: true},
		{Kind: codec.KindRef, ID: 7},
	} {
		checkError(t, slice.Reads(s), "incomplete")
	}
	checkError(t, slice.Reads(codec.Schema{}), "invalid")
	checkEqual(t, codec.Schema{Kind: codec.KindMap}.String(), "map[invalid]invalid")
}

package registry_test

import (
	"math/rand/v2"
	"runtime"
	"slices"
	"testing"

	"github.com/weir/weir/connector/kafka"
	"github.com/weir/weir/connector/kafka/avro"
	"github.com/weir/weir/connector/kafka/internal/shoppb"
	"github.com/weir/weir/connector/kafka/jsonschema"
	"github.com/weir/weir/connector/kafka/protobuf"
	"github.com/weir/weir/connector/kafka/registry"
	"github.com/weir/weir/internal/testing/testutil"
)

type basket struct {
	Name   string
	Counts map[string]int64
	Inner  []basket
	Raw    []byte
}

// This is not parallel, since it counts what the process allocates.
func TestCorruptBytesAreABadRecord(t *testing.T) {
	reg := registry.New(newFake(t).URL(), hasty)
	b := basket{"a", map[string]int64{"k": 1}, []basket{{Name: "b"}}, []byte("raw")}
	corrupt(t, avro.Serde[basket](reg), b)
	corrupt(t, jsonschema.Serde[basket](reg), b)
	corrupt(t, protobuf.Serde[*shoppb.Order](reg), &shoppb.Order{Id: "a", Counts: map[string]int32{"k": 1}, Parts: []*shoppb.Order{{Id: "b"}}})

	_, err := jsonschema.Serde[string](reg).Deserialize(t.Context(), kafka.Part{}, []byte{0, 0, 0, 0, 1, 0})
	testutil.ErrorContains(t, err, "type is AVRO, but the serde reads JSON")
}

func corrupt[T any](t *testing.T, serde kafka.Serde[T], v T) {
	good := testutil.Must(serde.Serialize(t.Context(), kafka.Part{Topic: "t"}, v))
	read := func(data []byte) error {
		_, err := serde.Deserialize(t.Context(), kafka.Part{}, data)
		if err != nil {
			testutil.Equal(t, class(err), "bad record")
		}
		return err
	}
	must(t, read(good))
	testutil.ErrorContains(t, read(nil), "too few")
	testutil.ErrorContains(t, read([]byte(`{"a":1}`)), "magic byte is 0x7b")
	testutil.ErrorContains(t, read([]byte{0, 0, 0, 9, 9, 0}), "schema 2313", "does not know")
	for _, data := range [][]byte{good[:5], good[:len(good)-1], append(slices.Clip(good), 0xff)} {
		testutil.ErrorContains(t, read(data), "written with schema")
	}

	const trials = 3000
	random := rand.New(rand.NewPCG(1, 2))
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	for range trials {
		// A run of high bits makes a huge length or count.
		junk := append(slices.Repeat([]byte{0xfe}, random.IntN(11)), byte(random.Uint32()))
		at := 5 + random.IntN(len(good)-5)
		_ = read(slices.Concat(good[:at], junk, good[at+1:]))
	}
	runtime.ReadMemStats(&after)
	if each := (after.TotalAlloc - before.TotalAlloc) / trials; each > 16<<10 {
		t.Errorf("a corrupt %T takes %d bytes", v, each)
	}
}

package avro_test

import (
	"encoding/binary"
	"fmt"
	"math/rand/v2"
	"testing"

	library "github.com/twmb/avro"

	"github.com/weir/weir/connector/kafka"
	"github.com/weir/weir/connector/kafka/avro"
	"github.com/weir/weir/connector/kafka/registry"
	"github.com/weir/weir/internal/testing/testutil"
)

// A writer makes a random relative of a schema, and one value of it.
type writer struct {
	*rand.Rand
	// unfit is whether the value has a part that the Go type cannot hold.
	unfit bool
}

// vary may put a type in a union, and may then choose the union's other branch.
func (w *writer) vary(schema string, v any) (string, any) {
	other, value := `"null"`, any(nil)
	if w.IntN(3) == 0 {
		other, value = `"boolean"`, true
	}
	union := []string{schema, "[" + schema + "," + other + "]", "[" + other + "," + schema + "]"}[w.IntN(3)]
	if union != schema && w.IntN(8) == 0 {
		w.unfit = true
		return union, value
	}
	return union, v
}

func (w *writer) number(n int32) (string, any) {
	if w.IntN(2) == 0 {
		return w.vary(`"int"`, n)
	}
	return w.vary(`"long"`, int64(n))
}

func (w *writer) point(name string, x int32) (string, any) {
	schema, v := w.number(x)
	return w.vary(record(name, "dropped", `"string"`, "x", schema), values{"dropped": "d", "x": v})
}

func TestAValueIsReadExactlyOrRefused(t *testing.T) {
	t.Parallel()
	type target struct {
		N      int64            `avro:"n"`
		P      point            `avro:"p"`
		List   []point          `avro:"list"`
		Counts map[string]int64 `avro:"counts"`
	}
	reg := newRegistry(t)
	serde := avro.Serde[target](reg)
	for seed := range uint64(150) {
		w := &writer{Rand: rand.New(rand.NewPCG(seed, 0))}
		n, nValue := w.number(1)
		p, pValue := w.point("P", 2)
		item, itemValue := w.point("Q", 3)
		count, countValue := w.number(4)
		schema := record("R", "counts", `{"type":"map","values":`+count+`}`, "list", `{"type":"array","items":`+item+`}`, "n", n, "p", p)
		id := testutil.Must(reg.ID(t.Context(), fmt.Sprint(seed), registry.Schema{Type: registry.Avro, Text: schema}))
		data := testutil.Must(library.MustParse(schema).AppendEncode(binary.BigEndian.AppendUint32([]byte{0}, uint32(id)),
			values{"n": nValue, "p": pValue, "list": []any{itemValue}, "counts": values{"k": countValue}}))

		got, err := serde.Deserialize(t.Context(), kafka.Part{}, data)
		if (err != nil) != w.unfit {
			t.Fatalf("seed %d: %s: got %v, %v", seed, schema, got, err)
		}
		if err == nil {
			testutil.Equal(t, got, target{1, point{2}, []point{{3}}, map[string]int64{"k": 4}})
		}
	}
}

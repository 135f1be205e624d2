package operator

import (
	"math/rand/v2"
	"testing"
)

func TestMarksEqualAScan(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	var set Marks[int]
	marks, model := make([]Mark[int], 12), map[int]int64{}
	for i := range marks {
		marks[i].Order = i
	}
	for step := range 5000 {
		if i := random.IntN(len(marks)); random.IntN(2) == 0 {
			set.Remove(&marks[i])
			delete(model, i)
		} else {
			model[i] = random.Int64N(6)
			set.Set(&marks[i], model[i])
		}

		except := random.IntN(len(marks))
		want, wantHolder := int64(EndOfTime), (*Mark[int])(nil)
		for i := range marks {
			if watermark, ok := model[i]; ok && i != except && watermark < want {
				want, wantHolder = watermark, &marks[i]
			}
		}
		if got, holder := set.Lowest(&marks[except]); got != want || holder != wantHolder {
			t.Fatalf("step %d: without %d, the lowest of %v is %d, of %+v", step, except, model, got, holder)
		}
	}
}

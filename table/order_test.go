package table

import (
	"cmp"
	"math"
	"testing"
)

func checkOrder[N cmp.Ordered](t *testing.T, values ...N) {
	t.Helper()
	for _, a := range values {
		for _, b := range values {
			up := cmp.Compare(sortKey(ascending, a), sortKey(ascending, b))
			down := cmp.Compare(sortKey(descending, a), sortKey(descending, b))
			if want := cmp.Compare(a, b); up != want || down != -want {
				t.Errorf("%#v and %#v sort as %d upwards and %d downwards", a, b, up, down)
			}
		}
	}
}

func TestSortKeysHaveTheOrderOfTheirValues(t *testing.T) {
	type cents int32
	checkOrder[int64](t, math.MinInt64, -256, -1, 0, 1, 255, 256, math.MaxInt64)
	checkOrder[cents](t, -1, 0, 1)
	checkOrder[uint64](t, 0, 1, 1<<63, math.MaxUint64)
	checkOrder(t, math.NaN(), math.Inf(-1), -2.5, -math.SmallestNonzeroFloat64, math.Copysign(0, -1), 0, 1, 2.5, math.Inf(1))
	checkOrder(t, "", "\x00", "\x00\x00", "\x00\x01", "\x01", "a", "a\x00", "a\x00b", "ab", "\xff")
}

// The keys are in checkpoints.
func TestSortKeysNeverChange(t *testing.T) {
	for got, want := range map[string]string{
		sortKey(ascending, -2):       "\x7f\xff\xff\xff\xff\xff\xff\xfe",
		sortKey(descending, uint(1)): "\xff\xff\xff\xff\xff\xff\xff\xfe",
		sortKey(ascending, 1.5):      "\xbf\xf8\x00\x00\x00\x00\x00\x00",
		sortKey(ascending, "a\x00"):  "a\x00\x01\x00\x00",
	} {
		if got != want {
			t.Errorf("got the key %q, want %q", got, want)
		}
	}
}

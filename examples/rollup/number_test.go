package main

import (
	"math/big"
	"strings"
	"testing"

	"pgregory.net/rapid"
)

// Long runs of nines and zeros reach the edges of the int64 path.
var decimals = rapid.StringMatching(`-?(0|[1-9][0-9]{0,20}|89{15,18}|90{15,18})(\.0{0,20}[0-9]{0,20}[1-9])?`)

func TestNumbersAgreeWithRationals(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var sum number
		want := new(big.Rat)
		for _, s := range rapid.SliceOf(decimals).Draw(t, "values") {
			n := parseNumber(s)
			r, _ := new(big.Rat).SetString(s)
			if sum.less(n) != (want.Cmp(r) < 0) || n.less(sum) != (r.Cmp(want) < 0) {
				t.Fatalf("%v and %s are in the wrong order", sum.decimal(), s)
			}
			sum = sum.plus(n)
			want.Add(want, r)
		}
		text := strings.TrimSuffix(strings.TrimRight(want.FloatString(50), "0"), ".")
		if got, _ := sum.MarshalJSON(); string(got) != text {
			t.Fatalf("the sum is %s, want %s", got, text)
		}
	})
}

func TestMoneyNeedsNoAllocation(t *testing.T) {
	var got totals
	if n := testing.AllocsPerRun(100, func() { got = got.add(row{Value: parseNumber("-1234.56")}) }); n != 0 {
		t.Errorf("%v allocations for a row", n)
	}
}

//go:build unix

package rollup

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"time"
)

// The model shares no code with the job: it counts whole cents and seconds.
type sale struct {
	shop          string
	second, cents int64
}

const (
	header        = "id,shop,at,amount\n"
	firstSecond   = 1_700_000_000
	windowSeconds = 120
	// No generated sale is older than this, next to the newest before it.
	disorderSeconds = 600
)

// generate returns about a sale a second. The empty name is a shop too.
func generate(random *rand.Rand, n, shops int) []sale {
	sales := make([]sale, n)
	for i := range sales {
		sales[i] = sale{second: firstSecond + int64(i) - random.Int64N(disorderSeconds), cents: random.Int64N(200_000) - 50_000}
		if shop := random.IntN(shops); shop > 0 {
			sales[i].shop = fmt.Sprintf("café %d, north", shop)
		}
	}
	return sales
}

func csv(sales ...sale) string {
	var b strings.Builder
	for i, s := range sales {
		fmt.Fprintf(&b, "%d,\"%s\",%s,%.2f\n", i, s.shop, time.Unix(s.second, 0).UTC().Format(time.DateTime), float64(s.cents)/100)
	}
	return b.String()
}

// row is the sale as a line of JSON, the way that late rows are written.
func (s sale) row() string {
	return fmt.Sprintf(`{"key":"%s","time":"%s","value":%s}`, s.shop, rfc3339(s.second), amount(s.cents))
}

// model returns the lines of output, sorted.
func model(sales []sale) (lines []string) {
	type group struct {
		shop  string
		start int64
	}
	groups := map[group][]int64{}
	for _, s := range sales {
		g := group{s.shop, s.second - s.second%windowSeconds}
		groups[g] = append(groups[g], s.cents)
	}
	for g, cents := range groups {
		var sum int64
		for _, c := range cents {
			sum += c
		}
		lines = append(lines, fmt.Sprintf(`{"key":"%s","window_start":"%s","count":%d,"sum":%s,"min":%s,"max":%s}`,
			g.shop, rfc3339(g.start), len(cents), amount(sum), amount(slices.Min(cents)), amount(slices.Max(cents))))
	}
	slices.Sort(lines)
	return lines
}

func rfc3339(second int64) string { return time.Unix(second, 0).UTC().Format(time.RFC3339) }

func amount(cents int64) string {
	return strings.TrimSuffix(strings.TrimRight(fmt.Sprintf("%.2f", float64(cents)/100), "0"), ".")
}

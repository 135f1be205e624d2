//go:build unix

package endtoend

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"time"
)

const shops = 4 * partitions

type order struct {
	ID     int       `json:"id"`
	Shop   string    `json:"shop"`
	Placed time.Time `json:"placed"`
	Cents  int64     `json:"cents"`
}

func (o order) partition() int32 { return int32(o.ID % partitions) }

// moreOrders returns those that follow the first n. They close windows in every partition,
// leave others open, and are out of order but never late. A shop stays in one partition.
func moreOrders(random *rand.Rand, n int) (orders []order) {
	start := time.Date(2026, 3, 1, 9, 0, 0, 0, time.UTC)
	for i := range 150 + random.IntN(150) {
		id := n + i
		orders = append(orders, order{
			ID: id, Shop: fmt.Sprintf("shop-%02d", id%partitions+partitions*random.IntN(shops/partitions)),
			Placed: start.Add(time.Duration(id)*time.Second + time.Duration(random.IntN(9000))*time.Millisecond),
			Cents:  1 + random.Int64N(100_000),
		})
	}
	return orders
}

// revenueModel returns a line for each shop and minute that all partitions have left
// ten seconds behind.
func revenueModel(orders []order) (lines []string) {
	type window struct {
		shop   string
		minute int64
	}
	var newest [partitions]int64
	counts, cents := map[window]int{}, map[window]int64{}
	for _, o := range orders {
		newest[o.partition()] = max(newest[o.partition()], o.Placed.Unix())
		w := window{o.Shop, o.Placed.Unix() / 60 * 60}
		counts[w]++
		cents[w] += o.Cents
	}
	for w := range counts {
		if w.minute+60+10 <= slices.Min(newest[:]) {
			lines = append(lines, fmt.Sprintln(w.shop, w.minute, counts[w], cents[w]))
		}
	}
	slices.Sort(lines)
	return lines
}

// relayModel returns a line for each order, with its shop's total so far.
func relayModel(orders []order) (lines []string) {
	totals := map[string]int64{}
	for _, o := range orders {
		totals[o.Shop] += o.Cents
		lines = append(lines, fmt.Sprint(o.Shop, " ", o.ID, " ", totals[o.Shop]))
	}
	return groupByShop(lines)
}

// groupByShop keeps the order of each shop's lines, which a job must keep too.
func groupByShop(lines []string) []string {
	slices.SortStableFunc(lines, func(a, b string) int {
		a, _, _ = strings.Cut(a, " ")
		b, _, _ = strings.Cut(b, " ")
		return strings.Compare(a, b)
	})
	return lines
}

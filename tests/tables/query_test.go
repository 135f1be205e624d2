package tables

import (
	"fmt"
	"math/rand/v2"

	"github.com/weir/weir/table"
)

// Every table here has a key k and the columns a and b, so that any operator can follow any other.
type row struct{ A, B int64 }

type rows = table.Table[int64, row]

// A query is the same in both languages. Its SQL selects k, a and b.
type query struct {
	sql   string
	build func(base []rows) rows
}

// An author makes up queries.
type author struct {
	*rand.Rand
	names int
	// used counts the operators that it has chosen.
	used map[string]int
}

func colA(r row) int64 { return r.A }
func colB(r row) int64 { return r.B }

func (a *author) query(depth int) query {
	if depth == 0 {
		i := a.IntN(baseTables)
		return query{fmt.Sprintf("SELECT k, a, b FROM t%d", i), func(base []rows) rows { return base[i] }}
	}
	op := operators[a.IntN(len(operators))]
	a.used[op.name]++
	a.names++
	name := fmt.Sprint(op.name, " ", a.names)
	left, right := a.query(depth-1), a.query(0)
	if op.binary != nil {
		right = a.query(a.IntN(depth))
	}
	return query{
		sql: fmt.Sprintf("WITH l AS (%s), r AS (%s) %s", left.sql, right.sql, op.sql),
		build: func(base []rows) rows {
			if op.binary != nil {
				return op.binary(left.build(base), right.build(base), name)
			}
			return op.unary(left.build(base), name)
		},
	}
}

func byA(t rows) table.Groups[int64, int64, row] {
	return table.GroupBy(t, func(_ int64, r row) int64 { return r.A % 4 })
}

// widen makes a row of an aggregate, with its key in the first column.
func widen(t table.Table[int64, int64]) rows {
	return table.Map(t, func(key, n int64) row { return row{key, n} })
}

// flatten numbers the places of a ranking.
func flatten(t table.Table[table.Place[int64], table.Ranked[int64, row]], name string) rows {
	numbered := table.Rekey(t, name+" numbered", func(p table.Place[int64], _ table.Ranked[int64, row]) int64 { return 3*p.Group + int64(p.Rank) })
	return table.Map(numbered, func(_ int64, r table.Ranked[int64, row]) row { return row{r.Key, r.Row.B} })
}

func grouped(aggregate string) string {
	return "SELECT a % 4 AS k, a % 4 AS a, (" + aggregate + ")::bigint AS b FROM l GROUP BY a % 4"
}

func ranked(order string) string {
	return "SELECT 3*g + place AS k, k AS a, b FROM (SELECT k, a % 4 AS g, b, row_number() OVER (PARTITION BY a % 4 ORDER BY " + order + ", k) AS place FROM l) x WHERE place <= 3"
}

func both(l, r row) row { return row{r.A, l.B + r.B} }

func leftOrBoth(l row, r *row) row {
	if r == nil {
		return row{l.A, -l.B}
	}
	return both(l, *r)
}

const (
	selectBoth       = "SELECT l.k, r.a, l.b + r.b AS b FROM l JOIN r"
	selectLeftOrBoth = "SELECT l.k, coalesce(r.a, l.a) AS a, coalesce(l.b + r.b, -l.b) AS b FROM l LEFT JOIN r"
)

var operators = []struct {
	name, sql string
	unary     func(t rows, name string) rows
	binary    func(l, r rows, name string) rows
}{
	{name: "filter", sql: "SELECT * FROM l WHERE (k + b) % 3 <> 0", unary: func(t rows, _ string) rows {
		return table.Filter(t, func(k int64, r row) bool { return (k+r.B)%3 != 0 })
	}},
	{name: "map", sql: "SELECT k, (k + b) % 7 AS a, a AS b FROM l", unary: func(t rows, _ string) rows {
		return table.Map(t, func(k int64, r row) row { return row{(k + r.B) % 7, r.A} })
	}},
	{name: "rekey", sql: "SELECT 2*k + abs(b % 2) AS k, a, b FROM l", unary: func(t rows, name string) rows {
		return table.Rekey(t, name, func(k int64, r row) int64 { return 2*k + r.B&1 })
	}},
	{name: "distinct", sql: "SELECT b % 5 AS k, b % 5 AS a, count(*) AS b FROM l GROUP BY b % 5", unary: func(t rows, name string) rows {
		return widen(table.Distinct(t, name, func(_ int64, r row) int64 { return r.B % 5 }))
	}},
	{name: "count", sql: grouped("count(*)"), unary: func(t rows, name string) rows { return widen(table.Count(byA(t), name)) }},
	{name: "sum", sql: grouped("sum(b)"), unary: func(t rows, name string) rows { return widen(table.Sum(byA(t), name, colB)) }},
	{name: "average", sql: grouped("trunc(avg(100 * b))"), unary: func(t rows, name string) rows {
		return widen(table.Map(table.Average(byA(t), name, colB), func(_ int64, m table.Mean) int64 { return 100 * m.Sum / m.Count }))
	}},
	{name: "min", sql: grouped("min(b)"), unary: func(t rows, name string) rows { return widen(table.Min(byA(t), name, colB)) }},
	{name: "max", sql: grouped("max(b)"), unary: func(t rows, name string) rows { return widen(table.Max(byA(t), name, colB)) }},
	{name: "count distinct", sql: grouped("count(DISTINCT b)"), unary: func(t rows, name string) rows {
		return widen(table.CountDistinct(byA(t), name, colB))
	}},
	{name: "own", sql: grouped("sum(b % 9 * (b % 9))"), unary: func(t rows, name string) rows {
		square := func(r row) int64 { return r.B % 9 * (r.B % 9) }
		return widen(table.Aggregate(byA(t), name, table.Aggregator[row, int64]{
			Add:    func(sum int64, r row) int64 { return sum + square(r) },
			Remove: func(sum int64, r row) int64 { return sum - square(r) },
		}))
	}},
	{name: "top", sql: ranked("b DESC"), unary: func(t rows, name string) rows { return flatten(table.Top(byA(t), name, 3, colB), name) }},
	{name: "bottom", sql: ranked("b"), unary: func(t rows, name string) rows { return flatten(table.Bottom(byA(t), name, 3, colB), name) }},
	{name: "join", sql: selectBoth + " USING (k)", binary: func(l, r rows, name string) rows { return table.Join(l, r, name, both) }},
	{name: "left join", sql: selectLeftOrBoth + " USING (k)", binary: func(l, r rows, name string) rows { return table.LeftJoin(l, r, name, leftOrBoth) }},
	{name: "join on", sql: selectBoth + " ON l.a = r.k", binary: func(l, r rows, name string) rows { return table.JoinOn(l, r, name, colA, both) }},
	{name: "left join on", sql: selectLeftOrBoth + " ON l.a = r.k", binary: func(l, r rows, name string) rows {
		return table.LeftJoinOn(l, r, name, colA, leftOrBoth)
	}},
}

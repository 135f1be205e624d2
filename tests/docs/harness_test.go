package docs_test

// These Go blocks are in a package apart, since their names clash with those in snippets_test.go.

import (
	"bytes"
	"encoding/json"
	"os"
	"path/filepath"
	"testing"

	"github.com/weir/weir"
	"github.com/weir/weir/connector/file"
	"github.com/weir/weir/weirtest"
)

type Payment struct {
	Card  string
	Cents int
}

// docs/testing.md

func card(p Payment) string { return p.Card }

type Total = weir.Result[string, int]

func _(h *weirtest.Harness, hourlyTotals func(*weir.Job, weir.Source[Payment, int], weir.Sink[Total, struct{}])) {
	payments, totals := weirtest.NewInput[Payment](h, "payments"), weirtest.NewOutput[Total]("totals")
	h.Start(func(job *weir.Job) { hourlyTotals(job, payments.Source(), totals.Sink()) })
}

var monday, tuesday = []Payment{{"visa", 5}, {"amex", 7}}, []Payment{{"visa", 11}, {"amex", 13}}

func totals(job *weir.Job, from weir.Source[Payment, int], to weir.Sink[Total, struct{}]) {
	pairs := weir.KeyBy(weir.From(job, "payments", from), card).Count(2)
	weir.To(weir.Aggregate(pairs, "sum", func(sum int, p Payment) int { return sum + p.Cents }, nil), "totals", to)
}

func TestTotalsSurviveFaults(t *testing.T) {
	weirtest.Chaos(t, weir.Config{}, 100, func(t *testing.T) weirtest.Trial[Total] {
		out := weirtest.NewOutput[Total]("totals")
		return weirtest.Trial[Total]{
			Build:     func(job *weir.Job) { totals(job, weirtest.Records(monday, tuesday), out.Sink()) },
			Committed: out.Committed,
		}
	})
}

// docs/connectors.md

type Item struct{ ID int }

type Txn = file.Txn

// A table is a folder of JSON Lines here.
type table struct {
	t   *testing.T
	dir string
}

func newTable(t *testing.T) table { return table{t, t.TempDir()} }

func NewSink(tb table) weir.Sink[Item, Txn] { return file.JSONLinesSink[Item](tb.dir) }

func (tb table) VisibleIDs() (ids []int) {
	parts, _ := filepath.Glob(filepath.Join(tb.dir, "part-*"))
	for _, part := range parts {
		lines, err := os.ReadFile(part)
		if err != nil {
			tb.t.Fatal(err)
		}
		for line := range bytes.Lines(lines) {
			var item Item
			if err := json.Unmarshal(line, &item); err != nil {
				tb.t.Fatal(err)
			}
			ids = append(ids, item.ID)
		}
	}
	return ids
}

func TestSink(t *testing.T) {
	weirtest.SinkContract[Item, Txn]{
		Into: func(t *testing.T) (func() weir.Sink[Item, Txn], func() []int) {
			table := newTable(t)
			return func() weir.Sink[Item, Txn] { return NewSink(table) }, table.VisibleIDs
		},
		Record: func(n int) Item { return Item{ID: n} },
	}.Run(t)
}

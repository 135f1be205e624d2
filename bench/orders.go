package main

import (
	"bufio"
	"encoding/csv"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"strconv"
	"time"
)

// An orderFormat is a way to write orders, and the plain loop that sums them.
type orderFormat struct {
	file, header, row string
	loop              func(io.Reader, ledger) error
}

var (
	csvOrders = orderFormat{
		"orders.csv", "id,placed,city,product,quantity,total\n",
		"%d,%s,city-%d,product %d,%d,%d.%02d\n", csvLoop,
	}
	jsonOrders = orderFormat{
		"orders.jsonl", "",
		`{"id":%d,"placed":"%s","city":"city-%d","product":"product %d","quantity":%d,"total":%d.%02d}` + "\n", jsonLoop,
	}
)

// write generates orders, a hundred to the second, until the file has a size.
func (f orderFormat) write(path string, size int64, cities uint64) (rows uint64, err error) {
	file, err := os.Create(path)
	if err != nil {
		return 0, err
	}
	w := bufio.NewWriterSize(file, 1<<20)
	n, err := w.WriteString(f.header)
	for size -= int64(n); size > 0 && err == nil; size -= int64(n) {
		r := mix(rows)
		placed := time.Unix(int64(1_700_000_000+rows/100-r%60), 0).UTC().Format(time.RFC3339)
		cents := r >> 8 % 50_000
		n, err = fmt.Fprintf(w, f.row, rows, placed, r>>32%cities, r>>16%5000, 1+r>>24%9, cents/100, cents%100)
		rows++
	}
	// Without the sync, the first checkpoint would wait for this file.
	return rows, errors.Join(err, w.Flush(), file.Sync(), file.Close())
}

// A ledger has the totals of each city and hour, in cents.
type ledger map[cityHour]*sums

type cityHour struct {
	city  string
	start int64
}

type sums struct{ count, sum, min, max int64 }

func cents(amount float64) int64 { return int64(math.Round(amount * 100)) }

func (l ledger) add(city string, placed time.Time, total float64) {
	key, c := cityHour{city, placed.Unix() / 3600 * 3600}, cents(total)
	if s := l[key]; s != nil {
		*s = sums{s.count + 1, s.sum + c, min(s.min, c), max(s.max, c)}
	} else {
		l[key] = &sums{1, c, c, c}
	}
}

func csvLoop(in io.Reader, l ledger) error {
	r := csv.NewReader(in)
	r.ReuseRecord = true
	if _, err := r.Read(); err != nil {
		return err
	}
	for {
		cells, err := r.Read()
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		placed, err := time.Parse(time.RFC3339, cells[1])
		if err != nil {
			return err
		}
		total, err := strconv.ParseFloat(cells[5], 64)
		if err != nil {
			return err
		}
		l.add(cells[2], placed, total)
	}
}

func jsonLoop(in io.Reader, l ledger) error {
	lines := bufio.NewScanner(in)
	for lines.Scan() {
		var order struct {
			City   string    `json:"city"`
			Placed time.Time `json:"placed"`
			Total  float64   `json:"total"`
		}
		if err := json.Unmarshal(lines.Bytes(), &order); err != nil {
			return err
		}
		l.add(order.City, order.Placed, order.Total)
	}
	return lines.Err()
}

package input

import (
	"bufio"
	"encoding/csv"
	"encoding/json"
	"fmt"
	"os"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/weir/weir/connector/file/internal/format"
)

type trip struct {
	Borough string    `json:"borough"`
	Total   float64   `json:"total"`
	Pickup  time.Time `json:"pickup"`
}

// BenchmarkRead takes three of eight columns, on one goroutine, listing included.
func BenchmarkRead(b *testing.B) {
	const rows = 100_000
	var delimited, objects strings.Builder
	delimited.WriteString("pickup,passengers,distance,total,color,payment,zone,borough\n")
	for i := range rows {
		values := []any{time.Unix(17e8+int64(i), 0).UTC().Format(time.RFC3339), i % 5, float64(i%900) / 100, float64(i%9000) / 100, i % 200, i % 7}
		fmt.Fprintf(&delimited, "%s,%d,%v,%v,yellow,credit card,Upper West Side %d,Borough %d\n", values...)
		fmt.Fprintf(&objects, `{"pickup":%q,"passengers":%d,"distance":%v,"total":%v,"color":"yellow","payment":"credit card","zone":"Upper West Side %d","borough":"Borough %d"}`+"\n", values...)
	}
	csvPath, jsonPath := write(b, b.TempDir(), "in.csv", delimited.String()), write(b, b.TempDir(), "in.jsonl", objects.String())

	run := func(name, path string, read func(b *testing.B, f *os.File) int) {
		b.Run(name, func(b *testing.B) {
			b.ReportAllocs()
			for b.Loop() {
				f, info, err := openFile(path)
				must(b, err)
				b.SetBytes(info.Size())
				if n := read(b, f); n != rows {
					b.Fatalf("read %d rows", n)
				}
				must(b, f.Close())
			}
		})
	}
	with := func(f format.Format[trip], err error) func(*testing.B, *os.File) int {
		records := make([]trip, 0, rows)
		return func(b *testing.B, file *os.File) int {
			j := newJob(file.Name(), f, err)
			j.records, j.source.SplitBytes = records, 4<<20
			must(b, j.run(-1))
			return len(j.records)
		}
	}
	byRow := with(format.Rows([]string{"borough", "total", "pickup"}, func(r *format.Row) (trip, error) {
		return trip{r.Text(0), r.Float(1, 64), r.Time(2)}, nil
	}, format.Options{}))

	run("csv/Rows", csvPath, byRow)
	run("csv/typed", csvPath, with(format.CSV[trip](format.Options{})))
	run("csv/stdlib", csvPath, func(_ *testing.B, f *os.File) (n int) {
		r := csv.NewReader(bufio.NewReaderSize(f, 256<<10))
		r.ReuseRecord = true
		for row, err := r.Read(); err == nil; row, err = r.Read() {
			_, badTotal := strconv.ParseFloat(row[3], 64)
			if _, badTime := time.Parse(time.RFC3339, row[0]); badTotal == nil && badTime == nil {
				n++
			}
		}
		return n
	})
	run("json/Rows", jsonPath, byRow)
	run("json/typed", jsonPath, with(format.JSONLines[trip](format.Options{})))
	run("json/stdlib", jsonPath, func(_ *testing.B, f *os.File) (n int) {
		var v trip
		for lines := bufio.NewScanner(f); lines.Scan() && json.Unmarshal(lines.Bytes(), &v) == nil; {
			n++
		}
		return n
	})
}

package file_test

import (
	"math/big"
	"strings"
	"testing"

	"github.com/weir/weir/connector/file"
	"github.com/weir/weir/restart"
)

func TestInputBeyondALimitGetsAShortRefusal(t *testing.T) {
	t.Parallel()
	type record struct {
		N   int
		Big *big.Int
		Any any `csv:"-"`
	}
	many := func(s string) string { return strings.Repeat(s, 1<<20) }
	for _, c := range []struct{ name, text, want string }{
		{"in.csv", "n,big" + many(",") + "\n1,2\n", "more than the limit of 65536"},
		{"in.csv", "n,big\n1" + many(","), "the row has 1048577 cells"},
		{"in.csv", many("\r\n") + "n,big\n1,2\n", "no header in the first 1 MiB"},
		{"in.csv", strings.Repeat(strings.Repeat("\x01", 100)+",", 1000) + "\n", `no column "N"`},
		{"in.csv", "n,big," + many("x") + "\n1,2\n", "the row ends before column"},
		{"in.csv", "n,big\n" + many("9") + ",2\n", "out of range"},
		{"in.csv", "n,big\n1e999999999,2\n", "out of range"},
		{"in.csv", "n,big\n1," + many("9") + "\n", "out of range"},
		{"in.csv", "n,big\n1," + strings.Repeat("\x01", 1<<10) + "\n", "cannot unmarshal"},
		{"in.json", `{"big":` + many("9") + "}", "out of range"},
		{"in.json", `{"any":{"` + many("k") + `":1e999999999}}`, "out of range"},
		{"in.json", `{"any":` + many("[") + many("]") + "}", "exceeded max depth"},
		{"in.json", `[{"any":` + many("[[[[["), "longer than the limit of 4 MiB"},
	} {
		source := file.CSV[record]
		if c.name == "in.json" {
			source = file.JSONLines[record]
		}
		_, err := tryReadAll(t, source(fileWith(t, c.name, c.text)).MaxRecord(4<<20))
		if !restart.IsPermanent(err) || !strings.Contains(err.Error(), c.want) || len(err.Error()) > 1200 {
			t.Errorf("%.30q: got %.2000v, want a short error with %q", c.text, err, c.want)
		}
	}
}

package postgres_test

import (
	"fmt"
	"io"
	"strings"
	"testing"
	"time"

	"github.com/weir/weir"
	"github.com/weir/weir/connector/postgres"
	"github.com/weir/weir/connector/postgres/internal/copytext"
)

// The server's own parser is the reference for every conversion.
func TestBinaryAgreesWithText(t *testing.T) {
	t.Parallel()
	type values struct{ converted, declined []string }
	texts := values{converted: []string{"", "é", "\\N\t\r\n\\", "a  "}}
	times := values{
		[]string{"2024-02-29 23:59:59.999999+00", "1969-12-31 23:59:59.5-03:30", "0001-01-01 00:00:00+15:59", "9999-12-31 00:00:00+00"},
		[]string{"2024-01-01 00:00:00", "2024-01-01 00:00:00.0000009+00", "0000-01-01 00:00:00+00", "2024-01-01 00:00:00+16:00",
			"2024-01-01 00:00:00,5+00", "0044-03-15 12:00:00+00:00:00 BC", "2023-02-29 00:00:00+00", "now"},
	}
	d := newDB(t, "")
	for typ, c := range map[string]values{
		"bool":         {[]string{"t", "f"}, []string{"yes", ""}},
		"int2":         {[]string{"-32768", "32767"}, []string{"32768", " 1", "1.0"}},
		"int4":         {[]string{"-1", "2147483647"}, []string{"2147483648"}},
		"int8":         {[]string{"-9223372036854775808", "0"}, []string{"9223372036854775808"}},
		"float4":       {[]string{"0.1", "-0", "16777217", "NaN", "-Inf"}, []string{"1e39", "1e-46"}},
		"float8":       {[]string{"0.1", "0", "5e-324", "+Inf"}, []string{"1e-400", "0x_1p0", ""}},
		"text":         texts,
		"varchar(7)":   texts,
		"char(7)":      texts,
		"json":         {converted: []string{"{\"a\\\\\":\n1}"}},
		"jsonb":        {converted: []string{"{\"a\\\\\":\n1}"}},
		"bytea":        {[]string{`\x`, `\x00ff`}, []string{"00", `\x0`}},
		"uuid":         {[]string{"123e4567-E89b-12d3-a456-426614174000"}, []string{"123e4567e89b12d3a456426614174000", "123e4567-e89b-12d3-a456-426614174000-"}},
		"timestamp(3)": times,
		"timestamptz":  times,
	} {
		d.exec("DROP TABLE IF EXISTS a, b; CREATE TABLE a (v " + typ + "); CREATE TABLE b (LIKE a)")
		oid := column[uint32](d, "SELECT '"+typ+"'::regtype::oid")
		type row struct{ V *string }
		layout, err := copytext.For[row]()
		d.ok(err)
		lines := []byte("\\N\n")
		for _, v := range c.converted {
			lines, err = layout.Append(lines, &row{&v})
			d.ok(err)
		}
		_, err = d.conn.PgConn().CopyFrom(t.Context(), strings.NewReader(string(lines)), "COPY a FROM STDIN")
		d.ok(err)
		_, err = d.conn.PgConn().CopyFrom(t.Context(), copytext.NewBinaryReader(lines, oid), "COPY b FROM STDIN (FORMAT binary)")
		d.ok(err)
		d.want("SELECT * FROM b", column[string](d, "SELECT a::text FROM a")...)
		for _, v := range c.declined {
			line, _ := layout.Append(nil, &row{&v})
			if _, err := io.ReadAll(copytext.NewBinaryReader(line, oid)); err == nil {
				t.Errorf("%q is converted to %s", v, typ)
			}
		}
	}
}

func TestLargeBatches(t *testing.T) {
	t.Parallel()
	type row struct {
		ID    int
		Value string
		At    time.Time
	}
	rows := make([]row, 2000)
	for i := range rows {
		rows[i] = row{i, "1", time.Unix(int64(i), 0)}
	}
	for _, c := range []struct{ typ, last, format, counts string }{
		{"int", "1", "binary", "(2000,2000,0)"},
		{"numeric", "1", "text", "(2000,2000,0)"},
		{"int", " 1", "text", "(2000,2000,0)"},
		{"int CHECK (value > 0)", "0", "text", "(1999,1999,1)"},
	} {
		d := newDB(t, fmt.Sprintf(`CREATE TABLE rows (id int PRIMARY KEY, value %s, at timestamptz,
			format text DEFAULT CASE WHEN current_query() LIKE '%%binary%%' THEN 'binary' ELSE 'text' END)`, c.typ))
		rows[len(rows)-1].Value = c.last
		for _, sink := range []*postgres.Sink[row]{postgres.Append[row](d.url, "rows"), postgres.Upsert[row](d.url, "rows", "id")} {
			d.ok(run(t, weir.Config{}, sink.RejectTable("rejects"), rows...))
			d.want("SELECT count(*), sum(value), (SELECT count(*) FROM rejects) FROM rows WHERE at = to_timestamp(id)", c.counts)
			d.want("SELECT DISTINCT format FROM rows", "("+c.format+")")
			d.exec("TRUNCATE rejects; UPDATE rows SET value = 2")
		}
	}
}

package postgres_test

import (
	"math"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/shopspring/decimal"

	"github.com/weir/weir/connector/postgres"
)

// extremes checks that values reach a column as the server prints want, in a batch that is
// small and in one that is large enough for the binary format.
func extremes[V any](t *testing.T, typ string, values []V, want ...string) {
	t.Run(typ, func(t *testing.T) {
		t.Parallel()
		type row struct {
			N       int
			V       V
			Padding string
		}
		d := newDB(t, "SET timezone = 'UTC'; CREATE TABLE rows (n int, v "+typ+", padding text)")
		// What the sink writes must not depend on the session's styles.
		sink := begin(d, postgres.Append[row](d.url+"&intervalstyle=sql_standard&datestyle=DMY&timezone=Asia/Tokyo", "rows"))
		for seq, padding := range []string{"", strings.Repeat("x", 32<<10)} {
			var rows []row
			for n, v := range values {
				rows = append(rows, row{n, v, padding})
			}
			d.ok(sink.Commit(t.Context(), prepare(d, sink, 1, uint64(seq+1), rows...)))
			if got := column[string](d, "SELECT v::text FROM rows ORDER BY n"); !slices.Equal(got, want) {
				t.Errorf("got %.60q, want %.60q", got, want)
			}
			d.exec("DELETE FROM rows")
		}
	})
}

func TestExtremeValues(t *testing.T) {
	t.Parallel()
	extremes(t, "interval", []time.Duration{0, -999, -time.Microsecond, 36 * time.Minute, -25 * time.Hour, math.MaxInt64, math.MinInt64},
		"00:00:00", "00:00:00", "-00:00:00.000001", "00:36:00", "-25:00:00", "2562047:47:16.854775", "-2562047:47:16.854775")
	extremes(t, "interval minute to second", []time.Duration{61 * time.Minute}, "01:01:00")
	extremes(t, "interval[]", [][]time.Duration{{time.Hour, -time.Hour}}, "{01:00:00,-01:00:00}")
	extremes(t, "int2", []int16{math.MinInt16, math.MaxInt16}, "-32768", "32767")
	extremes(t, "int4", []int32{math.MinInt32, math.MaxInt32}, "-2147483648", "2147483647")
	extremes(t, "int8", []int64{math.MinInt64, math.MaxInt64}, "-9223372036854775808", "9223372036854775807")
	extremes(t, "numeric(20)", []uint64{math.MaxUint64}, "18446744073709551615")
	extremes(t, "float4", []float32{math.MaxFloat32, math.SmallestNonzeroFloat32}, "3.4028235e+38", "1e-45")
	extremes(t, "float8", []float64{-math.MaxFloat64, 5e-324, math.Copysign(0, -1), math.NaN(), math.Inf(1), math.Inf(-1)},
		"-1.7976931348623157e+308", "5e-324", "-0", "NaN", "Infinity", "-Infinity")
	extremes(t, "numeric", []float64{1e21, math.NaN(), math.Inf(1), math.Inf(-1)}, "1000000000000000000000", "NaN", "Infinity", "-Infinity")
	digits := strings.Repeat("9", 1000) + "." + strings.Repeat("1", 1000)
	extremes(t, "decimal", []decimal.Decimal{decimal.RequireFromString(digits)}, digits)

	first, last := time.Date(-4713, 11, 24, 0, 0, 0, 0, time.UTC), time.Date(294276, 12, 31, 23, 59, 59, 999999999, time.UTC)
	extremes(t, "timestamptz", []time.Time{{}, first, last, time.Date(0, 2, 29, 0, 0, 0, 0, time.UTC), time.Date(2000, 1, 1, 0, 0, 0, 0, time.FixedZone("", -(16*3600-1)))},
		"0001-01-01 00:00:00+00", "4714-11-24 00:00:00+00 BC", "294276-12-31 23:59:59.999999+00", "0001-02-29 00:00:00+00 BC", "2000-01-01 15:59:59+00")
	extremes(t, "timestamp", []time.Time{{}, time.Unix(0, -1).UTC(), time.Date(9999, 12, 31, 23, 59, 59, 999999999, time.FixedZone("", 14*3600))},
		"0001-01-01 00:00:00", "1969-12-31 23:59:59.999999", "9999-12-31 23:59:59.999999")
	extremes(t, "date", []time.Time{first, time.Date(12, 11, 10, 0, 0, 0, 0, time.UTC), time.Date(5874897, 12, 31, 0, 0, 0, 0, time.UTC)},
		"4714-11-24 BC", "0012-11-10", "5874897-12-31")

	texts := []string{"", `\.`, "\x01\x7f\b\f\v\U0010FFFF", strings.Repeat("é", 1<<19)}
	extremes(t, "text", texts, texts...)
	extremes(t, "bytea", [][]byte{{}, {0, 255}}, `\x`, `\x00ff`)
	extremes(t, "jsonb", []map[string]uint64{{}, {"": math.MaxUint64}}, "{}", `{"": 18446744073709551615}`)
	extremes(t, "int[]", [][][][][][][]int{{}, {{{{{{1}}}}}}}, "{}", "{{{{{{1}}}}}}")
}

package eventtime

import (
	"testing"
	"time"
	_ "time/tzdata" // the machine may have no zones

	"github.com/weir/weir"
	"github.com/weir/weir/internal/testing/testutil"
	"github.com/weir/weir/weirtest"
)

func TestCalendarWindows(t *testing.T) {
	const day = 24 * time.Hour
	for _, c := range []struct {
		name, zone string
		period     weir.Period
		start      string
		// lengths are those of the windows from there on.
		lengths []time.Duration
	}{
		{"spring", "Europe/Berlin", weir.Day, "2025-03-29T00:00:00+01:00", []time.Duration{day, 23 * time.Hour, day}},
		{"autumn", "Europe/Berlin", weir.Day, "2025-10-25T00:00:00+02:00", []time.Duration{day, 25 * time.Hour, day}},
		{"half an hour", "Australia/Lord_Howe", weir.Day, "2025-04-05T00:00:00+11:00", []time.Duration{day, day + 30*time.Minute, day}},
		{"no midnight", "America/Sao_Paulo", weir.Day, "2018-11-03T00:00:00-03:00", []time.Duration{day, 23 * time.Hour, day}},
		{"back at midnight", "America/Sao_Paulo", weir.Day, "2018-02-16T00:00:00-02:00", []time.Duration{day, 25 * time.Hour, day}},
		{"two midnights", "America/Havana", weir.Day, "2023-11-04T00:00:00-04:00", []time.Duration{day, 25 * time.Hour, day}},
		{"back over midnight", "America/St_Johns", weir.Day, "2006-10-28T00:00:00-02:30", []time.Duration{day, 25 * time.Hour, day}},
		{"no 30 December", "Pacific/Apia", weir.Day, "2011-12-29T00:00:00-10:00", []time.Duration{day, day, day}},
		{"before 1970", "America/New_York", weir.Day, "1969-10-25T00:00:00-04:00", []time.Duration{day, 25 * time.Hour, day}},
		{"new year under rules for the future", "Europe/Berlin", weir.Day, "2040-12-30T00:00:00+01:00", []time.Duration{day, day, day, day}},
		{"weeks", "Europe/Berlin", weir.Week, "2025-03-17T00:00:00+01:00", []time.Duration{7 * day, 7*day - time.Hour, 7 * day}},
		{"week over new year", "UTC", weir.Week, "2024-12-30T00:00:00Z", []time.Duration{7 * day, 7 * day}},
		{"months", "America/New_York", weir.Month, "2023-12-01T00:00:00-05:00", []time.Duration{31 * day, 31 * day, 29 * day, 31*day - time.Hour}},
		{"month without its first midnight", "America/Asuncion", weir.Month, "2023-09-01T00:00:00-04:00", []time.Duration{30 * day, 31*day - time.Hour}},
	} {
		t.Run(c.name, func(t *testing.T) {
			place, err := time.LoadLocation(c.zone)
			if err != nil {
				t.Fatal(err)
			}
			start, err := time.Parse(time.RFC3339, c.start)
			if err != nil {
				t.Fatal(err)
			}
			// Each window gets a record every half hour, and one at its last instant.
			var records []int
			var want []weir.Result[int, int]
			for _, length := range c.lengths {
				w := weir.Window{Start: start, End: start.Add(length)}
				own := append(every(30*60*1000, int(w.Start.UnixMilli()), int(w.End.UnixMilli())), int(w.End.UnixMilli()-1))
				records = append(records, own...)
				want = append(want, weir.Result[int, int]{Window: w, Value: len(own)})
				start = w.End
			}
			weirtest.Run(t, weir.Config{}, func(t *testing.T, h *weirtest.Harness) {
				in, out := weirtest.Operator(h, func(s weir.Stream[int]) weir.Stream[weir.Result[int, int]] {
					return weir.Aggregate(oneKey(s.EventTime(at, 0)).Calendar(c.period, place), "count", func(n, _ int) int { return n + 1 }, nil)
				})
				in.Send(records...)
				h.End()
				testutil.Equal(t, out.Take(), want)
			})
		})
	}
}

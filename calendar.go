package weir

import (
	"time"

	"github.com/weir/weir/internal/task/window"
)

// A Period is a unit of the calendar.
type Period string

// The periods. A week starts on Monday.
const (
	Day   Period = "day"
	Week  Period = "week"
	Month Period = "month"
)

// Calendar cuts time into the days, weeks or months of a place. They follow its
// clocks: the day on which daylight saving starts has 23 hours.
func (s KeyedStream[K, T]) Calendar(period Period, place *time.Location) Windowed[K, T] {
	return s.windowed(calendarWindows(period, place))
}

func calendarWindows(period Period, place *time.Location) *windowSpec {
	w := newWindowSpec("windows of a %s in %v", period, place)
	w.require(period == Day || period == Week || period == Month, "%q is not a Period", period)
	w.require(place != nil, "the calendar's location is nil")
	w.assignByTime = func(dst []window.Span, ts int64) []window.Span {
		return append(dst, period.around(time.UnixMilli(ts).In(place)))
	}
	return w
}

func (p Period) around(t time.Time) window.Span {
	year, month, day := t.Date()
	months, days := 0, 1
	switch p {
	case Week:
		day -= (int(t.Weekday()) + 6) % 7
		days = 7
	case Month:
		day, months, days = 1, 1, 0
	case Day:
	}
	start := func(n int) int64 { return startOfDay(year, month+time.Month(n*months), day+n*days, t.Location()) }
	// Where clocks go back over midnight, an hour with the old date lies in the new day.
	if end := start(1); t.UnixMilli() >= end {
		return window.Span{Start: end, End: start(2)}
	}
	return window.Span{Start: start(0), End: start(1)}
}

// startOfDay returns the first instant at which a place's clocks show that date
// or a later one. time.Date promises no particular answer where a change of the
// clocks skips or repeats midnight, so this walks the place's offsets instead.
func startOfDay(year int, month time.Month, day int, place *time.Location) int64 {
	midnight := time.Date(year, month, day, 0, 0, 0, 0, time.UTC)
	for t := midnight.Add(-24 * time.Hour).In(place); ; {
		_, offset := t.Zone()
		start := midnight.Add(-time.Duration(offset) * time.Second)
		if start.Before(t) {
			start = t // The clocks have jumped past midnight.
		}
		_, change := t.ZoneBounds()
		if change.IsZero() || start.Before(change) || !change.After(t) {
			return start.UnixMilli()
		}
		t = change
	}
}

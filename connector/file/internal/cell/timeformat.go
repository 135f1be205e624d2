package cell

import (
	"bytes"
	"errors"
	"fmt"
	"regexp"
	"strings"
	"time"
)

// NewTimeParser returns the parser for a format: empty for [YearFirst], unix,
// unixms, a strftime format, a pattern such as DD/MM/YYYY, or a Go layout.
func NewTimeParser(format string) (TimeParser, error) {
	layout := format
	switch lower := strings.ToLower(format); {
	case format == "":
		return YearFirst, nil
	case lower == "unix":
		return epochParser(time.Second), nil
	case lower == "unixms":
		return epochParser(time.Millisecond), nil
	case strings.Contains(format, "%"):
		layout = strftime.Replace(format)
	case strings.Contains(lower, "yy"):
		layout = patternLayout(format)
	}
	probe := time.Date(2013, time.November, 22, 10, 0, 0, 0, time.UTC)
	t, err := time.Parse(layout, probe.Format(layout))
	if err != nil || t.Year() != probe.Year() || t.Month() != probe.Month() || strings.Contains(layout, "%") {
		return nil, fmt.Errorf("time format %q is not understood or lacks a year or month; "+
			"write it like DD/MM/YYYY HH:mm:ss, %%d/%%m/%%Y or 02/01/2006, or as unix or unixms", format)
	}
	return layoutParser(layout, format), nil
}

func layoutParser(layout, format string) TimeParser {
	mismatch := fmt.Errorf("not a time in the format %q", format)
	return func(text []byte) (time.Time, error) {
		t, err := time.ParseInLocation(layout, string(bytes.TrimSpace(text)), time.UTC)
		if err != nil {
			return time.Time{}, mismatch
		}
		// Package time takes an abbreviation that it does not know for UTC.
		if name, offset := t.Zone(); offset == 0 && name != "" && name != "UTC" && name != "GMT" {
			return time.Time{}, fmt.Errorf("the zone name %s is ambiguous; write an offset such as +01:00", name)
		}
		return t, nil
	}
}

var errEpochRange = errors.New("the time is outside the years 1 to 9999; is it in seconds (unix) or milliseconds (unixms)?")

func epochParser(unit time.Duration) TimeParser {
	const firstSecond, lastSecond = -62135596800, 253402300799
	perSecond := int64(time.Second / unit)
	return func(text []byte) (time.Time, error) {
		var buf [32]byte
		decimal, err := AppendDecimal(buf[:0], text, '.')
		if err != nil {
			return time.Time{}, errors.New("not a Unix time")
		}
		whole, fraction, _ := bytes.Cut(decimal, []byte{'.'})
		units, err := Int(whole, 64)
		seconds := units / perSecond
		if err != nil || seconds < firstSecond || seconds > lastSecond {
			return time.Time{}, errEpochRange
		}
		nanos := int64((&timeText{rest: fraction}).nanos()) / perSecond
		if decimal[0] == '-' {
			nanos = -nanos
		}
		return time.Unix(seconds, units%perSecond*int64(unit)+nanos).UTC(), nil
	}
}

// Days and months map to Go's unpadded forms, which also read padded ones,
// except after an underscore, where "_2" would mean something else. Go reads a
// fraction after the seconds without being asked.
var strftime = strings.NewReplacer(
	"_%d", "_02", ".%f", "", ",%f", "",
	"%Y", "2006", "%y", "06", "%m", "1", "%-m", "1", "%b", "Jan", "%B", "January",
	"%d", "2", "%-d", "2", "%e", "_2", "%j", "002", "%a", "Mon", "%A", "Monday",
	"%H", "15", "%-H", "15", "%I", "3", "%-I", "3", "%M", "04", "%S", "05", "%p", "PM",
	"%z", "Z0700", "%:z", "Z07:00", "%Z", "MST",
	"%F", "2006-1-2", "%D", "1/2/06", "%T", "15:04:05", "%R", "15:04",
)

var (
	patternField = regexp.MustCompile(`(?i)am/pm|\b[ap]m\b|\ba\b|tt|[.,][sf]{3,}|y+|m+|_?d+|h+|s+|z+|x+|'`)
	twelveHours  = regexp.MustCompile(`(?i)\b([ap]m|a|tt)\b`)
)

// patternLayout translates a pattern such as DD/MM/YYYY. Programs disagree on
// what case means, so it is ignored: as in a spreadsheet, mm after the hour is
// minutes, and hours run to 12 only with an AM/PM marker.
func patternLayout(pattern string) string {
	afterHour := false
	return patternField.ReplaceAllStringFunc(pattern, func(field string) string {
		field = strings.ToLower(field)
		bySize := func(layouts ...string) string { return layouts[min(len(field), len(layouts))-1] }
		minutes := afterHour
		afterHour = field[0] == 'h'
		switch field[0] {
		case 'y':
			return bySize("2006", "06", "2006")
		case 'm':
			if minutes {
				return "04"
			}
			return bySize("1", "1", "Jan", "January")
		case 'd':
			return bySize("2", "2", "Mon", "Monday")
		case '_':
			return "_02"
		case 'h':
			if twelveHours.MatchString(pattern) {
				return "3"
			}
			return "15"
		case 's':
			return "05"
		case 'z', 'x':
			return bySize("Z07:00", "Z0700", "Z07:00")
		case 'a', 'p', 't':
			return "PM"
		}
		return "" // a fraction of a second, or the quote around a literal
	})
}

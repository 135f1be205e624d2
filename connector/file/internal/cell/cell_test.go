package cell

import (
	"errors"
	"math/big"
	"testing"
	"time"

	"pgregory.net/rapid"
)

func TestDecimalsAreCanonical(t *testing.T) {
	for text, want := range map[string]string{
		"12.50": "12.5", " +007 ": "7", "-0.00": "0", ".5": "0.5", "5.": "5", "100": "100",
		"1.5E3": "1500", "-15e-4": "-0.0015", "\u221264.0": "-64", "9007199254740993": "9007199254740993",
	} {
		if got, err := AppendDecimal(nil, []byte(text), '.'); string(got) != want || err != nil {
			t.Errorf("%q: got %q, %v; want %q", text, got, err, want)
		}
	}
}

func TestBadNumbersSayWhy(t *testing.T) {
	for text, want := range map[string]error{
		"": errNoNumber, "NaN": errNotNumber, "-Inf": errNotNumber, "0x10": errNotNumber, "1_000": errNotNumber,
		"-": errNotNumber, ".": errNotNumber, "1e": errNotNumber, "$5": errNotNumber, "64.00-": errNotNumber,
		"1,234": ErrNumberFormat, "-12,5": ErrNumberFormat, "1 234.5": ErrNumberFormat,
		"1e999999999": errOutOfRange, "1e99999999999999999999": errOutOfRange,
	} {
		if _, err := AppendDecimal(nil, []byte(text), '.'); !errors.Is(err, want) {
			t.Errorf("%q: got %v, want %v", text, err, want)
		}
	}
	if _, err := AppendDecimal(nil, []byte("1.234"), ','); !errors.Is(err, ErrNumberFormat) {
		t.Errorf("a point among decimal commas: got %v", err)
	}
}

func TestDecimalsKeepTheirValue(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		text := rapid.StringMatching(`[-+]?[0-9]{1,25}(\.[0-9]{0,25})?([eE][-+]?[0-9]{1,2})?`).Draw(t, "text")
		canonical, err := AppendDecimal(nil, []byte(text), '.')
		want, _ := new(big.Rat).SetString(text)
		if got, ok := new(big.Rat).SetString(string(canonical)); err != nil || !ok || got.Cmp(want) != 0 {
			t.Fatalf("got %q, %v", canonical, err)
		}
	})
}

func TestCommonDecimalAgreesWithTheFullGrammar(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		for _, text := range rapid.SliceOfN(rapid.StringMatching(`[-+ ]?[015]{0,3}[.,]?[05]{0,3}[ e.]?0?`), 50, 50).Draw(t, "texts") {
			for _, mark := range []byte(".,") {
				want, err := AppendDecimal(nil, []byte(text), mark)
				if got, ok := CommonDecimal([]byte(text), mark); ok && (err != nil || string(got) != string(want)) {
					t.Fatalf("%q with %c: got %q, want %q, %v", text, mark, got, want, err)
				}
			}
		}
	})
}

func TestCommonTimeAgreesWithPackageTime(t *testing.T) {
	for _, valid := range []string{"2024-02-29T15:04:05Z", "0999-12-31T23:59:59Z"} {
		for i := range len(valid) * 256 {
			text := []byte(valid)
			text[i/256] = byte(i)
			got, ok := commonTime(text)
			if text[10] == ' ' {
				text[10] = 'T'
			}
			if want, err := time.Parse(time.RFC3339, string(text)); ok != (err == nil) || ok && got != want {
				t.Errorf("%q: got %v, %v; want %v, %v", text, got, ok, want, err)
			}
		}
	}
}

func TestTimes(t *testing.T) {
	for _, c := range []struct{ format, text, want string }{
		{"", "2024-02-29", "2024-02-29T00:00:00Z"},
		{"", "1999-12-31 23:58:59", "1999-12-31T23:58:59Z"},
		{"", " 2024/2/3 4:05 ", "2024-02-03T04:05:00Z"},
		{"", "2024-02-03T04:05:06.1234567891Z", "2024-02-03T04:05:06.123456789Z"},
		{"", "2024-02-03 04:05:06,5 -0330", "2024-02-03T04:05:06.5-03:30"},
		{"", "2024-02-03 04:05:06+01", "2024-02-03T04:05:06+01:00"},
		{"", "2024-02-03 04:05:06 UTC", "2024-02-03T04:05:06Z"},
		{"DD/MM/YYYY", "1/02/2024", "2024-02-01T00:00:00Z"},
		{"mm/dd/yy hh:mm", "01/02/24 13:07", "2024-01-02T13:07:00Z"},
		{"M/d/yyyy h:mm:ss a", "1/2/2024 1:07:08 PM", "2024-01-02T13:07:08Z"},
		{"YYYY.MM.DD hh:mm AM", "2024.01.02 12:07 AM", "2024-01-02T00:07:00Z"},
		{"yyyy-MM-dd'T'HH:mm:ss.SSSXXX", "2024-01-02T03:04:05.678+02:00", "2024-01-02T03:04:05.678+02:00"},
		{"YYYYMMDDHHMMSS", "20241102030405", "2024-11-02T03:04:05Z"},
		{"YYYY_MM_DD", "2024_11_02", "2024-11-02T00:00:00Z"},
		{"DD-MMM-YYYY", "02-Nov-2024", "2024-11-02T00:00:00Z"},
		{"%d.%m.%Y %H:%M:%S.%f%z", "02.11.2024 03:04:05.25+0100", "2024-11-02T03:04:05.25+01:00"},
		{"02/01/2006 15:04", "03/04/2024 05:06", "2024-04-03T05:06:00Z"},
		{"unix", "1700000000.25", "2023-11-14T22:13:20.25Z"},
		{"unix", "-0.5", "1969-12-31T23:59:59.5Z"},
		{"unixms", "1700000000123", "2023-11-14T22:13:20.123Z"},
	} {
		parse, err := NewTimeParser(c.format)
		if err != nil {
			t.Errorf("%q: %v", c.format, err)
			continue
		}
		if got, err := parse([]byte(c.text)); err != nil || got.Format(time.RFC3339Nano) != c.want {
			t.Errorf("%q as %q: got %v, %v; want %s", c.text, c.format, got, err, c.want)
		}
	}
}

func TestBadTimesSayWhy(t *testing.T) {
	for text, want := range map[string]error{
		"01/02/2024": ErrTimeFormat, "1700000000": ErrTimeFormat, "20240102": ErrTimeFormat,
		"2024-01-02 03:04 EST": ErrTimeFormat, "2024-01/02": ErrTimeFormat, "20x4-01-02 03:04:05": ErrTimeFormat,
		"": errNoTime, "soon": errNotTime,
		"2023-02-29 03:04:05": errNoSuchTime, "2024-13-01": errNoSuchTime, "2024-01-01 24:00": errNoSuchTime,
	} {
		if _, err := YearFirst([]byte(text)); !errors.Is(err, want) {
			t.Errorf("%q: got %v, want %v", text, err, want)
		}
	}
	for format, text := range map[string]string{"unix": "1700000000123", "%F %R %Z": "2024-01-02 03:04 EST", "DD/MM/YYYY": "01/13/2024"} {
		parse, err := NewTimeParser(format)
		if err != nil {
			t.Fatal(err)
		}
		if got, err := parse([]byte(text)); err == nil {
			t.Errorf("%q as %q: got %v", text, format, got)
		}
	}
	for _, format := range []string{"european", "HH:mm", "%Y-%m-%Q", "DD/MM"} {
		if _, err := NewTimeParser(format); err == nil {
			t.Errorf("format %q was accepted", format)
		}
	}
}

func TestYearFirstReadsWhatPackageTimeWrites(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		zone := time.FixedZone("", 60*rapid.IntRange(-14*60, 14*60).Draw(t, "offset"))
		want := time.Unix(rapid.Int64Range(-5e10, 2e11).Draw(t, "seconds"), rapid.Int64Range(0, 1e9-1).Draw(t, "nanos")).In(zone)
		text := want.Format(time.RFC3339Nano)
		if got, err := YearFirst([]byte(text)); err != nil || got.Format(time.RFC3339Nano) != text {
			t.Fatalf("%s: got %v, %v", text, got, err)
		}
	})
}

package cell

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"time"
)

// ErrTimeFormat marks a time that cannot be read without a format.
var ErrTimeFormat = errors.New("give a time format")

var (
	errNoTime       = errors.New("a time is needed, but the value is empty")
	errNotTime      = errors.New("not a date")
	errNoSuchTime   = errors.New("there is no such date or time")
	errBareNumber   = fmt.Errorf("a bare number is ambiguous as a time: %w, such as unix, unixms or YYYYMMDD", ErrTimeFormat)
	errNotYearFirst = fmt.Errorf("a date that does not start with its year is ambiguous: %w, such as DD/MM/YYYY or MM/DD/YYYY HH:mm", ErrTimeFormat)
	errOddTime      = fmt.Errorf("not a time like 2024-01-31 15:04:05: %w, such as YYYY.MM.DD hh:mm AM", ErrTimeFormat)
)

// A TimeParser reads a time. It does not keep text.
type TimeParser func(text []byte) (time.Time, error)

// YearFirst reads a date such as 2024-01-31 or 2024/1/31, optionally with a
// time of day, and then a zone. Without a zone the time is in UTC.
func YearFirst(text []byte) (time.Time, error) {
	if t, ok := commonTime(text); ok {
		return t, nil
	}
	text = bytes.TrimSpace(text)
	p := timeText{rest: text}
	year := p.number(4, 4)
	separator := byte('-')
	if p.peek() == '/' {
		separator = '/'
	}
	p.expect(separator)
	month := p.number(1, 2)
	p.expect(separator)
	day := p.number(1, 2)

	var hour, minute, second, nanos int
	zone := time.UTC
	if p.accept('T') || p.accept(' ') || p.accept('t') {
		hour = p.number(1, 2)
		p.expect(':')
		minute = p.number(2, 2)
		if p.accept(':') {
			second = p.number(2, 2)
			if p.accept('.') || p.accept(',') {
				nanos = p.nanos()
			}
		}
		if len(p.rest) > 0 {
			zone = p.zone()
		}
	}
	if p.failed || len(p.rest) > 0 {
		return time.Time{}, whyNotTime(text)
	}
	t, ok := date(year, month, day, hour, minute, second, nanos, zone)
	if !ok {
		return time.Time{}, errNoSuchTime
	}
	return t, nil
}

// commonTime is a short cut for 2024-01-31 15:04:05, with or without T and Z.
func commonTime(b []byte) (time.Time, bool) {
	if len(b) != 19 && (len(b) != 20 || b[19] != 'Z') ||
		b[4] != '-' || b[7] != '-' || b[10] != ' ' && b[10] != 'T' || b[13] != ':' || b[16] != ':' {
		return time.Time{}, false
	}
	// Where the digits are in "2024-01-", "31" and "15:04:05".
	const dateDigits, dayDigits, clockDigits = 0x00ffff00ffffffff, 0xffff, 0xffff00ffff00ffff
	ym, ok1 := digitPairs(b, dateDigits)
	d, ok2 := digitPairs(b[8:], dayDigits)
	hms, ok3 := digitPairs(b[11:], clockDigits)
	at := func(pairs uint64, i int) int { return int(byte(pairs >> (8 * i))) }
	t, ok := date(at(ym, 0)*100+at(ym, 2), at(ym, 5), at(d, 0), at(hms, 0), at(hms, 3), at(hms, 6), 0, time.UTC)
	return t, ok && ok1 && ok2 && ok3
}

// digitPairs reports whether the bytes under mask are digits. Each byte of pairs
// has the number that the byte of b in its place makes with the next.
func digitPairs(b []byte, mask uint64) (pairs uint64, ok bool) {
	const ones = 0x0101010101010101
	x := (binary.LittleEndian.Uint64(b) ^ '0'*ones) & mask
	return x*10 + x>>8, (x|(x+6*ones))&(0xf0*ones) == 0
}

// date is time.Date, but refuses a field that is out of range.
func date(year, month, day, hour, minute, second, nanos int, zone *time.Location) (time.Time, bool) {
	t := time.Date(year, time.Month(month), day, hour, minute, second, nanos, zone)
	return t, month >= 1 && month <= 12 && day >= 1 && hour < 24 && minute < 60 && second < 60 && (day <= 28 || t.Day() == day)
}

func whyNotTime(text []byte) error {
	digits, _ := cutDigits(text)
	_, notNumber := AppendDecimal(nil, text, '.')
	switch {
	case len(text) == 0:
		return errNoTime
	case notNumber == nil:
		return errBareNumber
	case !bytes.ContainsAny(text, "0123456789"):
		return errNotTime
	case len(digits) == 1 || len(digits) == 2:
		return errNotYearFirst
	}
	return errOddTime
}

// timeText is the unread part of a time. It remembers a mismatch, so that the
// grammar reads straight through.
type timeText struct {
	rest   []byte
	failed bool
}

func (p *timeText) peek() byte {
	if len(p.rest) == 0 {
		return 0
	}
	return p.rest[0]
}

func (p *timeText) accept(c byte) bool {
	if p.peek() != c {
		return false
	}
	p.rest = p.rest[1:]
	return true
}

func (p *timeText) expect(c byte) {
	if !p.accept(c) {
		p.failed = true
	}
}

func (p *timeText) number(minDigits, maxDigits int) (n int) {
	rest, i := p.rest, 0
	for ; i < maxDigits && i < len(rest) && rest[i]-'0' <= 9; i++ {
		n = n*10 + int(rest[i]-'0')
	}
	p.rest, p.failed = rest[i:], p.failed || i < minDigits
	return n
}

func (p *timeText) nanos() int {
	digits, rest := cutDigits(p.rest)
	n := p.number(1, 9)
	for range 9 - len(digits) {
		n *= 10
	}
	p.rest = rest
	return n
}

func (p *timeText) zone() *time.Location {
	p.accept(' ')
	switch string(p.rest) {
	case "Z", "z", "UTC", "GMT", "+0000 UTC":
		p.rest = nil
		return time.UTC
	}
	sign := -1
	if !p.accept('-') {
		sign = 1
		p.expect('+')
	}
	hours, minutes := p.number(2, 2), 0
	if p.accept(':') || len(p.rest) > 0 {
		minutes = p.number(2, 2)
	}
	if hours > 23 || minutes > 59 {
		p.failed = true
	}
	if hours == 0 && minutes == 0 {
		return time.UTC
	}
	return time.FixedZone("", sign*(hours*3600+minutes*60))
}

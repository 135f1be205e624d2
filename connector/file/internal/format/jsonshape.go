package format

import "bytes"

// A shape is a well-formed object with its values cut out. The lines of a file
// mostly share one, and a line that does is well-formed if its values are.
type shape struct {
	known   bool
	text    []byte
	members []shapeMember
}

type shapeMember struct {
	lead    int // bytes of text between the value before and this one
	columns []int
}

// fill sets the fields from record, and reports whether it has the shape and
// only simple values. It leaves all else, and all errors, to a real decoder.
func (s *shape) fill(fields []field, record []byte) bool {
	if !s.known {
		return false
	}
	text := s.text
	for _, m := range s.members {
		rest, ok := bytes.CutPrefix(record, text[:m.lead])
		if !ok {
			return false
		}
		f, size := simpleValue(rest)
		if size == 0 {
			return false
		}
		for _, i := range m.columns {
			fields[i] = f
		}
		record, text = rest[size:], text[m.lead:]
	}
	return bytes.Equal(record, text)
}

// simpleValue reads a number, a literal, or a string without escapes from the
// start of b. For anything else, size is zero.
func simpleValue(b []byte) (f field, size int) {
	if len(b) == 0 {
		return f, 0
	}
	if b[0] == '"' {
		for i, c := range b[1:] {
			if c == '"' {
				return field{b[1 : i+1], plain}, i + 2
			} else if c < ' ' || c == '\\' {
				break
			}
		}
		return f, 0
	}
	size = numberSize(b)
	if size > 0 {
		return field{b[:size], jsonNumber}, size
	}
	for _, literal := range [...]string{"null", "true", "false"} {
		size = len(literal)
		if len(b) >= size && string(b[:size]) == literal {
			f, _ = jsonField(b[:size], nil)
			return f, size
		}
	}
	return f, 0
}

// numberSize measures a number up to its exponent, which no shape goes on with.
func numberSize(b []byte) int {
	start := 0
	if b[0] == '-' {
		start = 1
	}
	end := skipDigits(b, start)
	if end == start || b[start] == '0' && end > start+1 {
		return 0
	}
	if end < len(b) && b[end] == '.' {
		if fraction := skipDigits(b, end+1); fraction > end+1 {
			return fraction
		}
	}
	return end
}

func skipDigits(b []byte, i int) int {
	for i < len(b) && b[i]-'0' <= 9 {
		i++
	}
	return i
}

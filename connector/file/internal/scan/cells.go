package scan

import (
	"bytes"
	"encoding/binary"
	"errors"
	"math/bits"
	"slices"
)

// A quote is special only at the start of a cell, after optional spaces, so
// `5" pipe` is plain text. recordEnd and Splitter.Split must agree on this.

// recordEnd returns the index of the line break that ends the first record in
// b, or -1, and the number of quoted line breaks before it. With cr, a CR is
// a line break too.
func recordEnd(b []byte, comma byte, cr bool) (end, breaks int) {
	end = indexBreak(b, cr)
	if comma == 0 {
		return end, 0
	}
	for i := 0; end >= 0; {
		quote := bytes.IndexByte(b[i:end], '"')
		if quote < 0 {
			return end, breaks
		}
		quote += i
		i = quote + 1
		if !startsCell(b, quote, comma) {
			continue
		}
		size, _ := quotedSize(b[i:])
		if size < 0 {
			break
		}
		i += size + 1
		if i > end {
			breaks += countBreaks(b[end:i], cr)
			end = indexBreak(b[i:], cr)
			if end >= 0 {
				end += i
			}
		}
	}
	return -1, 0
}

func startsCell(b []byte, i int, comma byte) bool {
	for i > 0 && b[i-1] == ' ' {
		i--
	}
	return i == 0 || b[i-1] == comma
}

// quotedSize returns the number of bytes before the closing quote, or -1, and
// whether there are doubled quotes among them.
func quotedSize(b []byte) (size int, doubled bool) {
	for {
		n := bytes.IndexByte(b[size:], '"')
		if n < 0 {
			return -1, false
		}
		size += n
		if size+1 == len(b) || b[size+1] != '"' {
			return size, doubled
		}
		size, doubled = size+2, true
	}
}

func skipSpaces(b []byte) []byte {
	for len(b) > 0 && b[0] == ' ' {
		b = b[1:]
	}
	return b
}

var (
	errOpenQuote  = errors.New("a quote is opened and never closed")
	errAfterQuote = errors.New(`text follows the closing quote; write a quote inside quotes as ""`)
)

// A Splitter cuts records into cells.
type Splitter struct {
	Comma byte
	// Padded drops the spaces at the start of unquoted cells.
	Padded bool
	// LineBreak is the one that the file's lines end in. An editor that converts
	// those does so inside quotes too, so there it becomes LF again.
	LineBreak string

	cells     [][]byte
	quoted    []int // indexes into cells, ascending
	unescaped []byte
}

// Split returns the first limit cells of record, valid until the next call, and
// counts all of them. With an error, count is the number of good cells before
// the bad one.
func (s *Splitter) Split(record []byte, limit int) (cells [][]byte, count int, err error) {
	s.quoted = s.quoted[:0]
	if !s.Padded && bytes.IndexByte(record, '"') < 0 && s.splitPlain(record, limit) {
		return s.cells, len(s.cells), nil
	}
	cells = s.cells[:0]
	s.unescaped = s.unescaped[:0]
	for more := true; more; count++ {
		var cell []byte
		if trimmed := skipSpaces(record); len(trimmed) > 0 && trimmed[0] == '"' {
			cell, record, err = s.unquote(trimmed[1:])
			if err != nil {
				return cells, count, err
			}
			if count < limit {
				s.quoted = append(s.quoted, count)
			}
			more = len(record) > 0
			if more {
				record = record[1:]
			}
		} else {
			if s.Padded {
				record = trimmed
			}
			cell = record
			end := bytes.IndexByte(record, s.Comma)
			more = end >= 0
			if more {
				cell, record = record[:end], record[end+1:]
			}
		}
		if count < limit {
			cells = append(cells, cell)
		}
	}
	s.cells = cells
	return cells, count, nil
}

// Quoted reports whether a cell of the last record was in quotes.
func (s *Splitter) Quoted(cell int) bool {
	_, found := slices.BinarySearch(s.quoted, cell)
	return found
}

// splitPlain splits a record without quotes, and gives up beyond limit cells.
// It tests eight bytes at a time: cells are too short to repay a call each.
func (s *Splitter) splitPlain(record []byte, limit int) bool {
	const ones, low7 = 0x0101010101010101, 0x7f7f7f7f7f7f7f7f
	cells, commas := s.cells[:0], ones*uint64(s.Comma)
	start, i := 0, 0
	for ; i+8 <= len(record) && len(cells) < limit; i += 8 {
		x := binary.LittleEndian.Uint64(record[i:]) ^ commas
		// The top bit of each byte in which x is zero.
		for hits := ^(x&low7 + low7 | x | low7); hits != 0; hits &= hits - 1 {
			end := i + bits.TrailingZeros64(hits)/8
			cells, start = append(cells, record[start:end]), end+1
		}
	}
	for ; i < len(record) && len(cells) < limit; i++ {
		if record[i] == s.Comma {
			cells, start = append(cells, record[start:i]), i+1
		}
	}
	s.cells = append(cells, record[start:])
	return len(s.cells) <= limit
}

// unquote reads a cell from after its opening quote. rest is empty or starts
// with the delimiter.
func (s *Splitter) unquote(b []byte) (cell, rest []byte, err error) {
	size, doubled := quotedSize(b)
	if size < 0 {
		return nil, nil, errOpenQuote
	}
	cell, rest = b[:size], skipSpaces(b[size+1:])
	if len(rest) > 0 && rest[0] != s.Comma {
		return nil, nil, errAfterQuote
	}
	converted := s.LineBreak != "\n"
	if !doubled && (!converted || bytes.IndexByte(cell, '\r') < 0) {
		return cell, rest, nil
	}
	start := len(s.unescaped)
	for i := 0; i < len(cell); i++ {
		c := cell[i]
		switch {
		case c == '"':
			i++
		case c == '\r' && converted && i+1 < len(cell) && cell[i+1] == '\n':
			continue
		case c == '\r' && s.LineBreak == "\r":
			c = '\n'
		}
		s.unescaped = append(s.unescaped, c)
	}
	return s.unescaped[start:], rest, nil
}

package scan

import (
	"bytes"
	"errors"
	"fmt"
	"io"

	"github.com/weir/weir/restart"
)

// LineBreak returns the line break that ended the last record, if there was one.
func (s *Scanner) LineBreak() string { return s.lineBreak }

// SkipEmptyLines passes over the lines of white space that are at hand. It is
// many times faster than Next, for a caller that has just met one.
func (s *Scanner) SkipEmptyLines() {
	if s.at.Syntax != lfLines && s.at.Syntax != crLines || s.undecided() {
		return
	}
	space := s.unread[:spaceSize(s.unread)]
	end := bytes.LastIndexByte(space, '\n') + 1
	if s.at.Syntax == crLines && end < len(space) {
		// The last byte is left, since it may be half of a CRLF.
		end = max(end, bytes.LastIndexByte(space[:len(space)-1], '\r')+1)
	}
	s.advance(end)
}

// StartOfFreeText returns the cursor at which to start on lines that may hold a CR as text,
// as a log's progress bar does. They end in CR alone only if no LF comes in the first 64 KiB.
func (s *Scanner) StartOfFreeText() (Cursor, error) {
	const lookAhead = 64 << 10
	for len(s.unread) < lookAhead {
		if err := s.fill(); errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			return Cursor{}, err
		}
		if line, _, found := bytes.Cut(s.unread, []byte{'\n'}); found {
			if bytes.IndexByte(bytes.TrimSuffix(line, []byte{'\r'}), '\r') >= 0 {
				return Cursor{Syntax: beforeLF}, nil
			}
			break
		}
	}
	return Cursor{}, nil
}

func (s *Scanner) nextLine() (record []byte, line int64, err error) {
	for {
		if s.at.Unterminated {
			if err := s.terminate(); err != nil {
				return nil, 0, err
			}
		}
		s.skipByteOrderMark()
		if s.at.Syntax == afterCR && len(s.unread) > 0 {
			s.at.Syntax = crLines
			if s.unread[0] == '\n' {
				s.move(1, 0)
			}
		}
		if end, quotedBreaks := recordEnd(s.unread, s.config.Comma, s.endsInCR() || s.undecided()); end >= 0 {
			if lineBreak := s.breakAt(end); lineBreak != "" {
				return s.take(end, quotedBreaks, lineBreak)
			}
		}
		if len(s.unread)-len("\r") > s.config.MaxRecordBytes {
			return nil, 0, s.tooLong()
		}
		err := s.fill()
		if errors.Is(err, io.EOF) && len(s.unread) > 0 && !s.config.Growing {
			return s.take(len(s.unread), countBreaks(s.unread, s.at.Syntax == crLines), "")
		}
		if err != nil {
			return nil, 0, err
		}
	}
}

func (s *Scanner) endsInCR() bool { return s.at.Syntax == crLines || s.at.Syntax == afterCR }

// undecided reports whether the next line break shows how lines end.
func (s *Scanner) undecided() bool { return s.at.Syntax == lfLines && s.at.Lines == 0 }

// breakAt returns the line break that starts at an index of the unread text. It
// is empty if there is none, or if it takes a further byte to tell.
func (s *Scanner) breakAt(i int) string {
	switch rest := s.unread[i:]; {
	case rest[0] == '\n':
		return "\n"
	case rest[0] != '\r':
		return ""
	case len(rest) > 1 && rest[1] == '\n':
		return "\r\n"
	case s.endsInCR(), s.undecided() && len(rest) > 1:
		return "\r"
	}
	return ""
}

// take consumes a record of the given size, and the line break after it.
func (s *Scanner) take(size, quotedBreaks int, lineBreak string) (record []byte, line int64, err error) {
	record, line = s.unread[:size], s.at.Lines+1
	s.lineBreak = lineBreak
	if size > 0 && record[size-1] == '\r' {
		record = record[:size-1]
		if lineBreak == "\n" {
			s.lineBreak = "\r\n"
		}
	}
	if len(record) > s.config.MaxRecordBytes {
		return nil, 0, s.tooLong()
	}
	s.move(size+len(lineBreak), quotedBreaks+min(len(lineBreak), 1))
	s.at.Unterminated = lineBreak == ""
	switch {
	case lineBreak == "\r" && len(s.unread) == 0:
		s.at.Syntax = afterCR
	case lineBreak == "\r":
		s.at.Syntax = crLines
	case lineBreak != "" && s.at.Syntax == beforeLF:
		s.at.Syntax = lfLines
	}
	return record, line, nil
}

// terminate consumes the line break that the last record lacked. Anything else
// in its place means that only a part of that record was read.
func (s *Scanner) terminate() error {
	for len(s.unread) == 0 || string(s.unread) == "\r" && !s.endsInCR() {
		if err := s.fill(); err != nil {
			return err
		}
	}
	lineBreak := s.breakAt(0)
	if lineBreak == "" {
		return restart.Permanent(fmt.Errorf(
			"line %d had no line break when it was read, and has been continued since; follow files that are still being written",
			s.at.Lines+1))
	}
	_, _, err := s.take(0, 0, lineBreak)
	return err
}

// indexBreak returns the index of the first LF in b, or CR if that counts too, or -1.
func indexBreak(b []byte, cr bool) int {
	if cr {
		return bytes.IndexAny(b, "\r\n")
	}
	return bytes.IndexByte(b, '\n')
}

func countBreaks(b []byte, cr bool) int {
	n := bytes.Count(b, []byte{'\n'})
	if cr {
		n += bytes.Count(b, []byte{'\r'}) - bytes.Count(b, []byte("\r\n"))
	}
	return n
}

// spaceSize returns the number of spaces, tabs and line breaks that b starts with.
func spaceSize(b []byte) int {
	for i, c := range b {
		if c != '\n' && c != ' ' && c != '\r' && c != '\t' {
			return i
		}
	}
	return len(b)
}

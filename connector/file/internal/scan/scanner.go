// Package scan cuts text into records, and delimited records into cells.
//
// Unlike encoding/csv, it bounds the size of a record, can go on when a file
// grows, and finds the end of a malformed record by the same rule as that of a
// good one. So a record boundary is the same for everyone who looks for it.
package scan

import (
	"bytes"
	"errors"
	"fmt"
	"io"

	"github.com/weir/weir/restart"
)

// The buffer starts small, since many scanners read only a header or a trickle.
const (
	minBufferBytes = 4 << 10
	maxBufferBytes = 256 << 10 // exceeded only for a longer record
)

const byteOrderMark = "\xef\xbb\xbf"

// A Cursor is a place between two records.
type Cursor struct {
	// Offset and Lines count the bytes and line breaks before it.
	Offset, Lines int64
	// Unterminated says that the record before it ended with the text, not
	// with a line break.
	Unterminated bool
}

// Config says how a text is divided.
type Config struct {
	// Comma separates cells, which may hold line breaks if they are quoted.
	// If it is zero, every line is a record.
	Comma          byte
	MaxRecordBytes int
	// Growing says that more text may follow, so a last record is not complete
	// without its line break.
	Growing bool
}

// A Scanner yields the records of a text.
type Scanner struct {
	config Config
	text   io.Reader
	at     Cursor
	buf    []byte
	unread []byte // the part of buf that starts at the cursor
}

// New returns a scanner of text, whose first byte is the one at the cursor.
func New(text io.Reader, at Cursor, config Config) *Scanner {
	return &Scanner{config: config, text: text, at: at}
}

// Cursor returns the place after the last record.
func (s *Scanner) Cursor() Cursor { return s.at }

// Next returns a record without its line break, valid until the next call, and
// the number of its first line. After io.EOF it may be called again, to see
// whether the text has grown.
func (s *Scanner) Next() (record []byte, line int64, err error) {
	for {
		if s.at.Unterminated {
			if err := s.terminate(); err != nil {
				return nil, 0, err
			}
		}
		if s.at.Offset == 0 && bytes.HasPrefix(s.unread, []byte(byteOrderMark)) {
			s.advance(len(byteOrderMark), 0)
		}
		if end, breaks := recordEnd(s.unread, s.config.Comma); end >= 0 {
			return s.take(end+1, end, breaks+1)
		}
		if len(s.unread)-len("\r") > s.config.MaxRecordBytes {
			return nil, 0, s.tooLong()
		}
		err := s.fill()
		if errors.Is(err, io.EOF) && len(s.unread) > 0 && !s.config.Growing {
			s.at.Unterminated = true
			return s.take(len(s.unread), len(s.unread), countBreaks(s.unread))
		}
		if err != nil {
			return nil, 0, err
		}
	}
}

// SkipTo passes over records until the cursor is at or after offset.
func (s *Scanner) SkipTo(offset int64) error {
	for s.at.Offset < offset {
		if _, _, err := s.Next(); err != nil {
			return err
		}
		// Up to the next quote, every line break ends a record.
		plain := s.unread[:max(0, min(int64(len(s.unread)), offset-s.at.Offset))]
		if s.config.Comma != 0 {
			plain, _, _ = bytes.Cut(plain, []byte{'"'})
		}
		plain = plain[:bytes.LastIndexByte(plain, '\n')+1]
		s.advance(len(plain), countBreaks(plain))
	}
	return nil
}

// take consumes n bytes, of which the first size are a record.
func (s *Scanner) take(n, size, breaks int) (record []byte, line int64, err error) {
	record, line = s.unread[:size], s.at.Lines+1
	if size > 0 && record[size-1] == '\r' {
		record = record[:size-1]
	}
	if len(record) > s.config.MaxRecordBytes {
		return nil, 0, s.tooLong()
	}
	s.advance(n, breaks)
	return record, line, nil
}

func (s *Scanner) advance(n, breaks int) {
	s.unread = s.unread[n:]
	s.at.Offset += int64(n)
	s.at.Lines += int64(breaks)
}

// terminate consumes the line break that the last record lacked. Anything else
// in its place means that only a part of that record was read.
func (s *Scanner) terminate() error {
	for {
		rest := bytes.TrimPrefix(s.unread, []byte{'\r'})
		switch {
		case len(rest) == 0:
			if err := s.fill(); err != nil {
				return err
			}
		case rest[0] == '\n':
			s.advance(len(s.unread)-len(rest)+1, 1)
			s.at.Unterminated = false
			return nil
		default:
			return restart.Permanent(fmt.Errorf(
				"line %d had no line break when it was read, and has been continued since; follow files that are still being written",
				s.at.Lines+1))
		}
	}
}

// fill reads more text, and returns io.EOF if there was none. It fills the
// whole buffer, so that a long record is searched only once per doubling.
func (s *Scanner) fill() error {
	size := max(len(s.buf), minBufferBytes)
	wasFull := len(s.unread) == cap(s.unread)
	if len(s.unread) == size || wasFull && size < maxBufferBytes {
		size *= 2
	}
	if size > len(s.buf) {
		s.buf = make([]byte, size)
	}
	kept := copy(s.buf, s.unread)
	n := kept
	var err error
	for n < len(s.buf) && err == nil {
		var read int
		read, err = s.text.Read(s.buf[n:])
		n += read
	}
	s.unread = s.buf[:n]
	if n > kept && errors.Is(err, io.EOF) {
		return nil
	}
	if n == 0 && len(s.buf) >= maxBufferBytes {
		s.buf, s.unread = nil, nil // an idle file should cost little
	}
	return err
}

func (s *Scanner) tooLong() error {
	hint := ""
	switch line, _, several := bytes.Cut(s.unread[:s.config.MaxRecordBytes], []byte{'\n'}); {
	case several:
		hint = "; is a quote left open?"
	case bytes.Count(line, []byte{'\r'}) > 1:
		hint = "; lines must end in LF or CRLF, not in CR alone"
	}
	return restart.Permanent(fmt.Errorf("line %d: the record is longer than the limit of %s%s",
		s.at.Lines+1, byteCount(s.config.MaxRecordBytes), hint))
}

func byteCount(n int) string {
	if n%(1<<20) == 0 {
		return fmt.Sprintf("%d MiB", n>>20)
	}
	return fmt.Sprintf("%d bytes", n)
}

func countBreaks(b []byte) int { return bytes.Count(b, []byte{'\n'}) }

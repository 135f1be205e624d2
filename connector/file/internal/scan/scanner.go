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

const (
	// The buffer starts small, since many scanners read only a header or a trickle.
	minBufferBytes = 4 << 10
	maxBufferBytes = 256 << 10 // exceeded only for a longer record
	// catchUpBytes is how much text one call of CatchUp passes over.
	catchUpBytes = 4 << 20
)

const byteOrderMark = "\xef\xbb\xbf"

var errShorter = restart.Permanent(errors.New("the file was replaced or changed: its text ends before the place that the job has reached"))

// A Cursor is a place between two records. Checkpoints store it.
type Cursor struct {
	// Offset and Lines count the bytes and line breaks before it.
	Offset, Lines int64
	// Unterminated says that the record before it ended with the text, not
	// with a line break.
	Unterminated bool
	Syntax       Syntax
}

// A Syntax is what the text before a cursor says about how records end.
type Syntax uint8

const (
	// lfLines end in LF or CRLF. A CR alone is text, unless it ends the first line.
	lfLines Syntax = iota
	// crLines also end in CR alone, because the first line did.
	crLines
	// afterCR is crLines just after a CR, which may be the first half of a CRLF.
	afterCR
	// inArray is inside a JSON array, whose elements are the records.
	inArray
	// afterArray is behind the bracket that closes such an array.
	afterArray
	// beforeLF is lfLines at the start of a text whose first line holds a CR as text.
	beforeLF
)

// Config says how a text is divided.
type Config struct {
	// Comma separates cells, which may hold line breaks if they are quoted.
	// If it is zero, every line is a record.
	Comma          byte
	MaxRecordBytes int
	// Growing says that more text may follow, so a last record is not complete
	// without its line break.
	Growing bool
	// FromStart says that the scanner is given the text from its first byte, and
	// not from the cursor on.
	FromStart bool
	// Continues reports whether the text goes on at the offset where the scanner's
	// part of it ends. If it is nil, the scanner has all the rest.
	Continues func(offset int64) bool
}

// A Scanner yields the records of a text.
type Scanner struct {
	config    Config
	text      io.Reader
	behind    int64 // bytes of text that are still to come before the cursor
	at        Cursor
	buf       []byte
	unread    []byte // the part of buf that starts at the cursor
	lineBreak string // after the last record
}

// New returns a scanner of the records that follow a cursor.
func New(text io.Reader, at Cursor, config Config) *Scanner {
	s := &Scanner{config: config, text: text, at: at}
	if config.FromStart {
		s.behind = at.Offset
	}
	return s
}

// Cursor returns the place after the last record.
func (s *Scanner) Cursor() Cursor { return s.at }

// CatchUp reports whether the scanner has reached its cursor, and if not, passes over
// some of the text before it. Next does so too, but cannot be interrupted, and there may be gigabytes.
func (s *Scanner) CatchUp() (done bool, err error) {
	if s.behind == 0 {
		return true, nil
	}
	return false, s.discard()
}

func (s *Scanner) discard() error {
	n, err := io.CopyN(io.Discard, s.text, min(s.behind, catchUpBytes))
	s.behind -= n
	if errors.Is(err, io.EOF) {
		return errShorter
	}
	return err
}

// Next returns a record without its line break, valid until the next call, and
// the number of its first line. After io.EOF it may be called again, to see
// whether the text has grown.
func (s *Scanner) Next() (record []byte, line int64, err error) {
	if s.at.Syntax == inArray || s.at.Syntax == afterArray {
		return s.nextElement()
	}
	if s.at.Syntax == lfLines && s.at.Lines > 0 && !s.at.Unterminated {
		// This is a short cut for nearly every record.
		if end, quotedBreaks := recordEnd(s.unread, s.config.Comma, false); end >= 0 {
			return s.take(end, quotedBreaks, "\n")
		}
	}
	return s.nextLine()
}

// SkipTo passes over records until the cursor is at or after offset.
func (s *Scanner) SkipTo(offset int64) error {
	for s.at.Offset < offset {
		if _, _, err := s.Next(); err != nil {
			return err
		}
		if s.at.Syntax != lfLines {
			continue
		}
		// Up to the next quote, every line break ends a record.
		plain := s.unread[:max(0, min(int64(len(s.unread)), offset-s.at.Offset))]
		if s.config.Comma != 0 {
			plain, _, _ = bytes.Cut(plain, []byte{'"'})
		}
		s.advance(bytes.LastIndexByte(plain, '\n') + 1)
	}
	return nil
}

// advance moves the cursor over n bytes.
func (s *Scanner) advance(n int) {
	s.move(n, countBreaks(s.unread[:n], s.at.Syntax == crLines))
}

// move is advance for a caller that has counted the line breaks.
func (s *Scanner) move(n, breaks int) {
	s.unread = s.unread[n:]
	s.at.Offset += int64(n)
	s.at.Lines += int64(breaks)
}

func (s *Scanner) skipByteOrderMark() {
	if s.at.Offset == 0 && bytes.HasPrefix(s.unread, []byte(byteOrderMark)) {
		s.move(len(byteOrderMark), 0)
	}
}

// fill reads more text, and returns io.EOF if there was none. It fills the
// whole buffer, so that a long record is searched only once per doubling.
func (s *Scanner) fill() error {
	for s.behind > 0 {
		if err := s.discard(); err != nil {
			return err
		}
	}
	if size := s.nextBufferSize(); size > len(s.buf) {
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

func (s *Scanner) nextBufferSize() int {
	size := max(len(s.buf), minBufferBytes)
	wasFull := len(s.unread) == cap(s.unread)
	switch {
	case len(s.unread) == size && size >= max(maxBufferBytes, s.config.MaxRecordBytes/2):
		// This is just enough to tell whether the record is within the limit.
		return max(size, s.config.MaxRecordBytes) + len("\r\n")
	case len(s.unread) == size, wasFull && size < maxBufferBytes:
		return 2 * size
	}
	return size
}

func (s *Scanner) tooLong() error {
	hint := ""
	switch line, _, several := bytes.Cut(s.unread[:s.config.MaxRecordBytes], []byte{'\n'}); {
	case s.at.Syntax == inArray:
		hint = "; is a quote or bracket left open?"
	case several:
		hint = "; is a quote left open?"
	case s.at.Syntax == lfLines && bytes.Count(line, []byte{'\r'}) > 1:
		hint = "; a line can end in CR alone only if the first one does"
	}
	return s.refusef("the record is longer than the limit of %s%s", byteCount(s.config.MaxRecordBytes), hint)
}

// refusef returns an error about the text at the cursor.
func (s *Scanner) refusef(format string, args ...any) error {
	return restart.Permanent(fmt.Errorf("line %d: %s", s.at.Lines+1, fmt.Sprintf(format, args...)))
}

func byteCount(n int) string {
	if n%(1<<20) == 0 {
		return fmt.Sprintf("%d MiB", n>>20)
	}
	return fmt.Sprintf("%d bytes", n)
}

package scan

import (
	"errors"
	"io"
)

// In a JSON array, the comma or bracket after an element is to it what the line
// break is to a line. Only strings and nesting are followed here; whether an
// element is well-formed is for its decoder to say.

// EnterArray looks at the start of a text. If that is the start of a JSON array
// of objects, it moves the cursor inside, and the records are the elements from
// then on. It returns io.EOF if a growing text is too short to tell.
func (s *Scanner) EnterArray() (entered bool, err error) {
	if err := s.fill(); err != nil && !errors.Is(err, io.EOF) {
		return false, err
	}
	s.skipByteOrderMark()
	open := spaceSize(s.unread)
	first := len(s.unread)
	if open < len(s.unread) {
		if s.unread[open] != '[' {
			return false, nil
		}
		first = open + 1 + spaceSize(s.unread[open+1:])
	}
	switch {
	case first < len(s.unread) && s.unread[first] != '{' && s.unread[first] != ']':
		return false, nil // a line such as "[INFO] started"
	case first == len(s.unread) && s.config.Growing && len(s.unread) < cap(s.unread):
		return false, io.EOF
	case open == len(s.unread):
		return false, nil
	}
	s.advance(open + 1)
	s.at.Syntax = inArray
	return true, nil
}

// nextElement is Next for an array. So that the caller can pause in any amount of
// white space, it returns an empty record when a buffer holds nothing else.
func (s *Scanner) nextElement() (record []byte, line int64, err error) {
	for {
		space := spaceSize(s.unread)
		s.advance(space)
		line = s.at.Lines + 1
		switch {
		case len(s.unread) == 0 && space > 0:
			return nil, line, nil
		case len(s.unread) > 0 && s.at.Syntax == afterArray:
			if s.unread[0] != '[' {
				return nil, 0, s.refusef("text follows the end of the JSON array")
			}
			// Files that were joined, and paged replies, hold one array after another.
			s.move(1, 0)
			s.at.Syntax = inArray
			continue
		}

		end := elementEnd(s.unread)
		if end > s.config.MaxRecordBytes || end < 0 && len(s.unread) > s.config.MaxRecordBytes {
			return nil, 0, s.tooLong()
		}
		if end >= 0 {
			record = s.unread[:end]
			if s.unread[end] == ']' {
				s.at.Syntax = afterArray
			}
			s.advance(end + 1)
			return record, line, nil
		}
		if err := s.fill(); errors.Is(err, io.EOF) && s.cutShort() {
			return nil, 0, s.refusef("the JSON array is never closed; is the file cut short, or still being written?")
		} else if err != nil {
			return nil, 0, err
		}
	}
}

// cutShort reports whether the text has ended for good inside the array.
func (s *Scanner) cutShort() bool {
	if s.at.Syntax != inArray || s.config.Growing {
		return false
	}
	return len(s.unread) > 0 || s.config.Continues == nil || !s.config.Continues(s.at.Offset)
}

// elementEnd returns the index of the comma or bracket that ends the first
// element in b, or -1.
func elementEnd(b []byte) int {
	depth := 0
	for i := 0; i < len(b); i++ {
		switch c := b[i]; c {
		case '"':
			for i++; i < len(b) && b[i] != '"'; i++ {
				if b[i] == '\\' {
					i++
				}
			}
		case '{', '[':
			depth++
		case '}':
			depth = max(0, depth-1)
		case ']', ',':
			if depth == 0 {
				return i
			}
			if c == ']' {
				depth--
			}
		}
	}
	return -1
}

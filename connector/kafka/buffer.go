package kafka

import (
	"encoding/binary"
	"errors"
	"time"

	"github.com/weir/weir/restart"
)

// In a [Txn], a message is
//
//	time key value count {name value}
//
// Numbers are uvarints, and bytes follow their length. The time, in milliseconds, and
// the lengths are one too high, which leaves zero for none.

func appendMessage(b []byte, m *Message) []byte {
	var stamp uint64
	if !m.Time.IsZero() {
		stamp = uint64(m.Time.UnixMilli()) + 1
	}
	b = appendBytes(appendBytes(binary.AppendUvarint(b, stamp), m.Key), m.Value)
	b = binary.AppendUvarint(b, uint64(len(m.Headers)))
	for _, h := range m.Headers {
		b = appendBytes(appendBytes(b, []byte(h.Key)), h.Value)
	}
	return b
}

func appendBytes(b, field []byte) []byte {
	if field == nil {
		return append(b, 0)
	}
	return append(binary.AppendUvarint(b, uint64(len(field))+1), field...)
}

// eachMessage calls f with the messages that start in the first limit bytes of b, until it fails.
// They point into b. It returns the number of bytes that they take.
func eachMessage(b []byte, limit int, f func(*Message) error) (int, error) {
	var m Message
	s := scanner{all: b}
	for s.at < min(len(b), limit) {
		m.Time, m.Headers = time.Time{}, nil
		if stamp := s.number(); stamp > 0 {
			m.Time = time.UnixMilli(int64(stamp - 1))
		}
		m.Key, m.Value = s.bytes(), s.bytes()
		for n := s.number(); n > 0 && !s.bad; n-- {
			m.Headers = append(m.Headers, Header{Key: string(s.bytes()), Value: s.bytes()})
		}
		if s.bad {
			return 0, restart.Permanent(errors.New("the messages in the checkpoint are malformed"))
		} else if err := f(&m); err != nil {
			return 0, err
		}
	}
	return s.at, nil
}

type scanner struct {
	all []byte
	at  int
	bad bool
}

func (s *scanner) number() uint64 {
	v, n := binary.Uvarint(s.all[s.at:])
	if n <= 0 {
		s.bad = true
		return 0
	}
	s.at += n
	return v
}

func (s *scanner) bytes() []byte {
	n := s.number()
	s.bad = s.bad || n > uint64(len(s.all)-s.at)+1
	if n == 0 || s.bad {
		return nil
	}
	start := s.at
	s.at += int(n - 1)
	return s.all[start:s.at:s.at]
}

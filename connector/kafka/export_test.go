package kafka

import "time"

// RenewEvery sets how often an idle sink writes its marker again.
func (s *Sink[T]) RenewEvery(d time.Duration) *Sink[T] {
	s.renewal = d
	return s
}

package codec

import (
	"errors"
	"fmt"

	"github.com/weir/weir/restart"
)

const (
	// MaxBytes bounds the encoding of one value.
	MaxBytes = 1 << 30
	// TrialBytes is how much of a collection is encoded before its size is checked. An encoder that
	// gets that far measures the whole collection with a [Sizer], because values that share their
	// memory can be far larger as bytes than they are in the heap.
	TrialBytes = 64 << 20
	// maxTrialDepth keeps nested collections from being measured again at every level.
	maxTrialDepth = 2
)

// ErrTooLarge marks what is refused for its size. It is permanent, since a restart would meet
// the same value again.
var ErrTooLarge = restart.Permanent(errors.New("too large"))

// TooLarge returns the error for something that exceeds a limit in bytes.
func TooLarge(limit int) error {
	return fmt.Errorf("%w: over %d MiB when encoded", ErrTooLarge, limit>>20)
}

// A Sizer adds up the sizes of encoded values, with memory for only one at a time.
type Sizer struct {
	Limit int
	// Scratch is what the next value should be appended to.
	Scratch []byte
	total   int
}

// Add takes the results of encoding a value, and fails once the sum is over the limit.
func (s *Sizer) Add(encoded []byte, err error) error {
	if err != nil {
		return err
	}
	s.Scratch = encoded[:0]
	s.total += len(encoded)
	if s.total > s.Limit {
		return TooLarge(s.Limit)
	}
	return nil
}

// trialEnd returns the length of dst from which a collection that starts now is measured.
func trialEnd(dst []byte, depth int) int {
	if depth > maxTrialDepth {
		return len(dst) + MaxBytes
	}
	return len(dst) + TrialBytes
}

package codec

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
)

// maxSteps keeps the message about a cycle, or a very deep value, readable.
const maxSteps = 16

// A pathError says where in a value or type an error arose.
type pathError struct {
	steps []string // innermost first
	err   error
}

// at puts step, such as ".Name" or "[3]", in front of the path of err. Paths are
// built as the stack unwinds, so success pays nothing for them.
func at(step string, err error) error {
	if err == nil {
		return nil
	}
	e, ok := err.(*pathError) //nolint:errorlint // A wrapped path belongs to another codec.
	if !ok {
		e = &pathError{err: err}
	}
	e.steps = append(e.steps, step)
	return e
}

func atIndex(i int, err error) error { return at("["+strconv.Itoa(i)+"]", err) }

func atKey(key string, err error) error { return at(fmt.Sprintf("[%.40q]", key), err) }

func (e *pathError) Error() string {
	outer := slices.Clone(e.steps[max(0, len(e.steps)-maxSteps):])
	slices.Reverse(outer)
	if len(outer) < len(e.steps) {
		outer = append(outer, "...")
	}
	return "at " + strings.TrimPrefix(strings.Join(outer, ""), ".") + ": " + e.err.Error()
}

func (e *pathError) Unwrap() error { return e.err }

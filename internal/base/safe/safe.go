// Package safe runs code that is not weir's: users' functions, and plug-ins. Such code may
// panic, or end its goroutine with [runtime.Goexit] as a test's Fatal does. Neither may end
// the host, or pass for success.
package safe

import (
	"errors"
	"fmt"
	"runtime/debug"
)

// ErrExited is the error of code that has ended its goroutine.
var ErrExited = errors.New("its goroutine was made to exit")

// Protect calls f on this goroutine, and turns a panic into an error. It cannot stop
// [runtime.Goexit], so the goroutine itself must be one that [Go] has started.
func Protect(f func() error) (err error) {
	defer func() {
		switch p := recover().(type) {
		case nil:
		case error:
			err = fmt.Errorf("panic: %w\n\n%s", p, debug.Stack())
		default:
			err = fmt.Errorf("panic: %v\n\n%s", p, debug.Stack())
		}
	}()
	err = f()
	// An error is foreign code too: unwrapping a nil *fs.PathError panics. Walking it here
	// makes that happen now, and not in whoever looks at it next.
	_ = errors.Is(err, errUnmatched)
	return err
}

var errUnmatched = errors.New("no error wraps this one")

// Go calls f on a new goroutine, and then done on the same one, however f has ended.
func Go(f func() error, done func(error)) {
	go func() {
		var err error
		returned := false
		defer func() {
			if !returned {
				err = fmt.Errorf("%w\n\n%s", ErrExited, debug.Stack())
			}
			done(err)
		}()
		err = Protect(f)
		returned = true
	}()
}

// Call calls f on a new goroutine, and waits for it.
func Call(f func() error) error {
	result := make(chan error, 1)
	Go(f, func(err error) { result <- err })
	return <-result
}

// CloseAll calls the functions in order on this goroutine, even those after one that has
// panicked or has begun to end it.
func CloseAll(closers []func() error) (err error) {
	if len(closers) == 0 {
		return nil
	}
	defer func() { err = errors.Join(err, CloseAll(closers[1:])) }()
	return Protect(closers[0])
}

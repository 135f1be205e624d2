package restart

import "errors"

// Outage marks err as the failure of something outside the job that may come back by
// itself, such as a server. A job that has been running, and names no strategy, then tries
// again for as long as it takes. [Permanent] goes first. Outage(nil) is nil.
func Outage(err error) error {
	if err == nil {
		return nil
	}
	return &outageError{err}
}

// IsOutage reports whether err, or any error that it wraps or joins, was marked with [Outage].
func IsOutage(err error) bool { return errors.As(err, new(*outageError)) }

type outageError struct{ err error }

func (e *outageError) Error() string { return e.err.Error() }
func (e *outageError) Unwrap() error { return e.err }

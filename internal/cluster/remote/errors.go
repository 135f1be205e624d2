package remote

import (
	"errors"
	"fmt"
	"slices"

	"github.com/weir/weir/internal/task/message"
	"github.com/weir/weir/internal/task/shuffle"
	"github.com/weir/weir/restart"
)

// A sealedError is an error as it crosses a network: its text, and all that decides what
// the job does about it.
type sealedError struct {
	Text              string
	Permanent, Outage bool
	Lost              *message.PartitionID
	// Roots describe the innermost errors that it wraps, so that errors.Is still finds them.
	Roots []string
}

func seal(err error) error {
	if err == nil {
		return nil
	}
	sealed := sealedError{Text: err.Error(), Permanent: restart.IsPermanent(err), Outage: restart.IsOutage(err), Roots: roots(err)}
	if lost, ok := errors.AsType[*shuffle.Lost](err); ok {
		sealed.Lost = &lost.Partition
	}
	return sealed
}

func roots(err error) (found []string) {
	below := []error{errors.Unwrap(err)}
	if joined, ok := err.(interface{ Unwrap() []error }); ok {
		below = joined.Unwrap()
	}
	for _, cause := range below {
		if cause != nil {
			found = append(found, roots(cause)...)
		}
	}
	if found == nil {
		return []string{describe(err)}
	}
	return found
}

// describe identifies a sentinel error across processes, by its type and its text.
func describe(err error) string { return fmt.Sprintf("%T %v", err, err) }

func (e sealedError) Error() string        { return e.Text }
func (e sealedError) Is(target error) bool { return slices.Contains(e.Roots, describe(target)) }

func (e sealedError) Unwrap() error {
	err := errors.New(e.Text)
	if e.Lost != nil {
		err = &shuffle.Lost{Partition: *e.Lost, Cause: err}
	}
	if e.Outage {
		err = restart.Outage(err)
	}
	if e.Permanent {
		err = restart.Permanent(err)
	}
	return err
}

func sealEvent(e message.Event) message.Event {
	switch body := e.Body.(type) {
	case message.Failed:
		body.Err = seal(body.Err)
		e.Body = body
	case message.Decline:
		body.Err = seal(body.Err)
		e.Body = body
	case message.Answer:
		body.Err = seal(body.Err)
		e.Body = body
	}
	return e
}

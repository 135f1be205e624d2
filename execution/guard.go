package execution

import (
	"fmt"

	"github.com/weir/weir/internal/operator"
	"github.com/weir/weir/internal/watchdog"
	"github.com/weir/weir/restart"
)

// storageName stands in for an operator where the job's storage is called.
const storageName = "checkpoint storage"

// guarded runs code that is not weir's, which may panic, end its goroutine or
// hang. A call that hangs is named, and waited for: another must not overlap it.
// Only a job that has been told to stop leaves it behind.
func guarded[T any](s *Scheduler, name string, f func() (T, error)) (T, error) {
	var result, none T
	watch, done := make(chan *watchdog.Watch, 1), make(chan error, 1)
	go func() {
		err := operator.ErrExited
		defer func() { done <- err }()
		w := s.Dog.Watch(watchdog.Call{Operator: name, Subtask: -1})
		defer w.End()
		watch <- w
		err = operator.Protect(func() (err error) { result, err = f(); return err })
	}()
	select {
	case err := <-done:
		return result, err
	case <-s.graceOver:
	}
	patience := s.Clock.Timer(s.Dog.Timeout)
	defer patience.Stop()
	select {
	case err := <-done:
		return result, err
	case <-patience.C:
		return none, restart.Permanent(fmt.Errorf("a call to %v does not return, and is left behind", (<-watch).Blame()))
	}
}

func (s *Scheduler) guard(name string, f func() error) error {
	_, err := guarded(s, name, func() (struct{}, error) { return struct{}{}, f() })
	return err
}

// call is guard for a connector's code, and names the operator in its error.
func (s *Scheduler) call(name string, f func() error) error {
	if err := s.guard(name, f); err != nil {
		return fmt.Errorf("%s: %w", name, err)
	}
	return nil
}

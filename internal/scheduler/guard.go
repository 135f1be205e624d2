package scheduler

import (
	"fmt"

	"github.com/weir/weir/internal/launch"
	"github.com/weir/weir/internal/operator"
	"github.com/weir/weir/internal/watchdog"
	"github.com/weir/weir/restart"
)

// moving stands for work of any length on the job's storage, whose single calls are
// watched instead.
type moving struct{}

func (moving) Where() (string, int) { return launch.StorageName, -1 }
func (moving) Moved() bool          { return true }

func callOf(name string) watchdog.Subject { return watchdog.Call{Operator: name, Subtask: -1} }

// guarded runs code that is not weir's, which may panic, end its goroutine or
// hang. A call that hangs is named, and waited for: another must not overlap it.
// Only a job that has been told to stop leaves it behind.
func guarded[T any](s *Scheduler, subject watchdog.Subject, f func() (T, error)) (T, error) {
	var result, none T
	done := make(chan error, 1)
	go func() {
		err := operator.ErrExited
		defer func() { done <- err }()
		defer s.Dog.Watch(subject).End()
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
		name, _ := subject.Where()
		return none, restart.Permanent(fmt.Errorf("a call to %v does not return, and is left behind", name))
	}
}

func (s *Scheduler) guard(subject watchdog.Subject, f func() error) error {
	_, err := guarded(s, subject, func() (struct{}, error) { return struct{}{}, f() })
	return err
}

// call is guard for a connector's code, and names the operator in its error.
func (s *Scheduler) call(name string, f func() error) error {
	if err := s.guard(callOf(name), f); err != nil {
		return fmt.Errorf("%s: %w", name, err)
	}
	return nil
}

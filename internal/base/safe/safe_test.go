package safe

import (
	"errors"
	"runtime"
	"slices"
	"testing"
)

func TestCloseAllGoesOnAfterAPanicAndAnExit(t *testing.T) {
	var closed []int
	closer := func(i int, then func()) func() error {
		return func() error {
			closed = append(closed, i)
			then()
			return nil
		}
	}
	err := Call(func() error {
		return CloseAll([]func() error{closer(0, func() { panic("boom") }), closer(1, runtime.Goexit), closer(2, func() {})})
	})
	if !errors.Is(err, ErrExited) || !slices.Equal(closed, []int{0, 1, 2}) {
		t.Errorf("closed %v, with error %v", closed, err)
	}
}

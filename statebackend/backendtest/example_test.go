package backendtest_test

import (
	"testing"

	"github.com/weir/weir/statebackend/backendtest"
	"github.com/weir/weir/statebackend/memory"
)

func ExampleRun() {
	// In your package this is func TestContract, with your backend.
	_ = func(t *testing.T) { backendtest.Run(t, memory.New()) }
}

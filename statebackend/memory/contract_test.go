package memory_test

import (
	"testing"

	"github.com/weir/weir/statebackend/backendtest"
	"github.com/weir/weir/statebackend/memory"
)

func TestContract(t *testing.T) { backendtest.Run(t, memory.New()) }

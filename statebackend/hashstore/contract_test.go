package hashstore

import (
	"testing"

	"github.com/weir/weir/statebackend/backendtest"
)

func TestContract(t *testing.T) { backendtest.Run(t, New()) }

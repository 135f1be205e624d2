package hashstore

import (
	"testing"

	"github.com/weir/weir/statebackend/backendtest"
)

func TestContract(t *testing.T) {
	unmapped := tiny()
	unmapped.limits.Hashstore.Mapped = false
	t.Run("default", func(t *testing.T) { backendtest.Run(t, New()) })
	t.Run("tiny", func(t *testing.T) { backendtest.Run(t, tiny()) })
	t.Run("unmapped", func(t *testing.T) { backendtest.Run(t, unmapped) })
}

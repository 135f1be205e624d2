package memory_test

import (
	"fmt"

	"github.com/weir/weir/statebackend/memory"
)

// A job whose weir.Config.Backend is not set has this one.
func ExampleNew() {
	backend := memory.New()
	fmt.Println(backend.Name(), backend.OnDisk())
	// Output: memory false
}

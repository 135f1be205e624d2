package hashstore_test

import (
	"fmt"

	"github.com/weir/weir"
	"github.com/weir/weir/statebackend"
	"github.com/weir/weir/statebackend/hashstore"
	"github.com/weir/weir/statebackend/pebble"
)

// A job that has run on Pebble moves to hashstore at its next start.
func ExampleNew() {
	cfg := weir.Config{
		CheckpointDir:   "checkpoints",
		Backend:         hashstore.New(),
		StateMemory:     512 << 20,
		RestoreBackends: []statebackend.Backend{pebble.New()},
	}
	fmt.Println(cfg.Backend.Name())
	// Output: hashstore
}

package checkpoint_test

import (
	"fmt"
	"time"

	"github.com/weir/weir/checkpoint"
)

// These settings go into weir.Config.Checkpoints. Those left out keep their defaults.
func ExampleConfig() {
	cfg := checkpoint.Config{Interval: 10 * time.Second, Alignment: checkpoint.Auto}.WithDefaults()
	fmt.Println(cfg.Interval, cfg.Timeout, cfg.Retain, cfg.Alignment, cfg.AlignmentTimeout)
	// Output: 10s 10m0s 3 auto 100ms
}

package checkpoint_test

import (
	"fmt"
	"time"

	"github.com/benbjohnson/clock"

	"github.com/weir/weir/checkpoint"
)

// These settings go into weir.Config.Checkpoints. Those left out keep their defaults.
func ExampleConfig() {
	cfg := checkpoint.Config{Interval: 10 * time.Second, Alignment: checkpoint.Auto}.WithDefaults()
	fmt.Println(cfg.Interval, cfg.Timeout, cfg.Retain, cfg.Alignment, cfg.AlignmentTimeout)
	// Output: 10s 10m0s 3 auto 100ms
}

// The caller of a coordinator plays the clock, the tasks and the storage. Here two tasks take a
// periodic checkpoint, and then the one that ends the job.
func ExampleCoordinator() {
	const tasks = 2
	mock := clock.NewMock()
	c := checkpoint.NewCoordinator(checkpoint.Config{Interval: time.Minute}, checkpoint.ID{Epoch: 1}, tasks, mock.Now())

	mock.Add(time.Minute)
	for {
		c.Tick(mock.Now())
		for _, command := range c.Ready() {
			id := command.Checkpoint.ID
			switch command.Action {
			case checkpoint.Trigger:
				fmt.Println("inject the barriers of", id)
				for task := range tasks {
					c.Ack(mock.Now(), id, task)
				}
			case checkpoint.Write:
				fmt.Println("write the metadata of", id)
				c.Written(mock.Now(), nil)
			case checkpoint.Commit:
				fmt.Println("commit the output of", id)
				c.Settled(mock.Now())
				c.RequestLast()
			case checkpoint.End:
				fmt.Println("end with", id)
				return
			}
		}
	}
	// Output:
	// inject the barriers of 1-1
	// write the metadata of 1-1
	// commit the output of 1-1
	// inject the barriers of 1-2
	// write the metadata of 1-2
	// commit the output of 1-2
	// end with 1-2
}

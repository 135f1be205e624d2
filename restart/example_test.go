package restart_test

import (
	"fmt"
	"time"

	"github.com/weir/weir/restart"
)

func ExampleExponential() {
	strategy := restart.Exponential{Initial: time.Second, Max: 3 * time.Second, Attempts: 3}
	counter := strategy.NewCounter(nil)

	// A job that fails once a minute.
	for now := time.Unix(0, 0); ; now = now.Add(time.Minute) {
		delay, ok := counter.Fail(now)
		if !ok {
			fmt.Println("give up")
			break
		}
		fmt.Println("restart in", delay)
	}
	// Output:
	// restart in 1s
	// restart in 2s
	// restart in 3s
	// give up
}

func ExampleDefault() {
	fmt.Println(restart.Default())
	// Output: exponential delay (200ms to 10s, multiplier 2, jitter 0.1, attempts 5, reset after 10m0s)
}

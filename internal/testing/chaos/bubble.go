package chaos

import (
	"errors"
	"fmt"
	"regexp"
	"runtime"
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

// Bubble calls f on a clock of its own. Goroutines that it leaves behind make an
// error, where [synctest.Test] would end the whole test binary.
//
// That clock stands still while a goroutine spins or waits for a mutex, so no timeout
// inside the bubble can tell such a hang. The limit is therefore in real time.
func Bubble(t *testing.T, limit time.Duration, f func(*testing.T) error) error {
	label := make(chan string, 1)
	return within(limit, func() error { return runBubble(t, label, f) }, func() string { return bubbleStacks(<-label) })
}

// Within returns what f does, or an error with all stacks if that takes longer than limit.
func Within(limit time.Duration, f func() error) error { return within(limit, f, allStacks) }

// within leaves f running after the limit, since nothing can stop it.
func within(limit time.Duration, f func() error, stacks func() string) error {
	result := make(chan error, 1)
	go func() {
		err := errors.New("the test was ended from inside the run")
		defer func() { result <- err }()
		err = f()
	}()
	select {
	case err := <-result:
		return err
	case <-time.After(limit):
		return fmt.Errorf("the job hangs: it has not ended after %v of real time\n\n%s", limit, stacks())
	}
}

func runBubble(t *testing.T, label chan string, f func(*testing.T) error) (err error) {
	// The race detector sees no order between a bubble that deadlocks and its caller.
	result := make(chan error, 1)
	defer func() {
		cause := recover()
		if cause != nil && !strings.HasPrefix(fmt.Sprint(cause), "deadlock") {
			panic(cause)
		}
		if len(result) > 0 {
			err = <-result
		}
		if cause != nil && err == nil {
			err = errors.New("goroutines were left behind:\n\n" + bubbleStacks(<-label))
		}
	}()
	synctest.Test(t, func(t *testing.T) {
		label <- currentBubble()
		result <- f(t)
	})
	return nil
}

var bubbleLabel = regexp.MustCompile(`synctest bubble \d+`)

func currentBubble() string {
	header := make([]byte, 128)
	return string(bubbleLabel.Find(header[:runtime.Stack(header, false)]))
}

func allStacks() string {
	all := make([]byte, 16<<20)
	return string(all[:runtime.Stack(all, true)])
}

// bubbleStacks returns the stacks of the goroutines in one bubble.
func bubbleStacks(bubble string) string {
	var stacks []string
	for stack := range strings.SplitSeq(allStacks(), "\n\n") {
		if bubbleLabel.FindString(stack) == bubble {
			stacks = append(stacks, stack)
		}
	}
	return strings.Join(stacks, "\n\n")
}

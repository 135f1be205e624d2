package chaos

import (
	"errors"
	"fmt"
	"regexp"
	"runtime"
	"strings"
	"testing"
	"testing/synctest"
)

// Bubble calls f on a clock of its own. Goroutines that it leaves behind make an
// error, where [synctest.Test] would end the whole test binary.
func Bubble(t *testing.T, f func(*testing.T) error) (err error) {
	// The race detector sees no order between a bubble that deadlocks and its caller.
	bubble, result := make(chan string, 1), make(chan error, 1)
	defer func() {
		cause := recover()
		if cause != nil && !strings.HasPrefix(fmt.Sprint(cause), "deadlock") {
			panic(cause)
		}
		if len(result) > 0 {
			err = <-result
		}
		if cause != nil && err == nil {
			err = errors.New("goroutines were left behind:\n\n" + bubbleStacks(<-bubble))
		}
	}()
	synctest.Test(t, func(t *testing.T) {
		bubble <- currentBubble()
		result <- f(t)
	})
	return nil
}

var bubbleLabel = regexp.MustCompile(`synctest bubble \d+`)

func currentBubble() string {
	header := make([]byte, 128)
	return string(bubbleLabel.Find(header[:runtime.Stack(header, false)]))
}

// bubbleStacks returns the stacks of the goroutines in one bubble.
func bubbleStacks(bubble string) string {
	all := make([]byte, 16<<20)
	var stacks []string
	for stack := range strings.SplitSeq(string(all[:runtime.Stack(all, true)]), "\n\n") {
		if bubbleLabel.FindString(stack) == bubble {
			stacks = append(stacks, stack)
		}
	}
	return strings.Join(stacks, "\n\n")
}

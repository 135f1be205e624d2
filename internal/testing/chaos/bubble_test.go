package chaos

import (
	"runtime"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"
)

// The bubble's own clock would never reach a timeout in these.
func TestBubbleReportsAHangWithItsStack(t *testing.T) {
	var mu sync.Mutex
	var released atomic.Bool
	for name, hang := range map[string]func(){
		"mutex": func() {
			mu.Lock()
			defer mu.Unlock()
		},
		"spin": func() {
			for !released.Load() {
				runtime.Gosched()
			}
		},
	} {
		mu.Lock()
		released.Store(false)
		label, entered, ended := make(chan string, 1), make(chan struct{}), make(chan struct{})
		err := within(time.Millisecond, func() error {
			defer close(ended)
			return runBubble(t, label, func(*testing.T) error {
				close(entered)
				hang()
				return nil
			})
		}, func() string {
			<-entered
			return bubbleStacks(<-label)
		})
		mu.Unlock()
		released.Store(true)
		<-ended
		if err == nil || !strings.Contains(err.Error(), "TestBubbleReportsAHangWithItsStack") {
			t.Errorf("%s: got %v", name, err)
		}
	}
}

package guard_test

import (
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"github.com/benbjohnson/clock"

	"github.com/weir/weir/internal/base/watchdog"
	"github.com/weir/weir/internal/execution/guard/guardtest"
)

func TestCallThatIgnoresItsContextAbandonsTheJob(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g := guardtest.New(t, clock.New())
		hang := make(chan struct{})
		defer close(hang)
		began := time.Now()
		err := g.CallBriefly("listener", func() error {
			<-hang
			return nil
		})
		if took := time.Since(began); !errors.Is(err, watchdog.ErrLeftBehind) || took != 90*time.Second {
			t.Errorf("got %v after %v", err, took)
		}
		if g.WorkContext().Err() == nil || !errors.Is(err, g.LeftBehind()) {
			t.Errorf("the job goes on, having left %v behind", g.LeftBehind())
		}
	})
}

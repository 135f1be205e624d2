package requests

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"

	"github.com/weir/weir/internal/base/mailbox"
)

func TestCallerThatGivesUpLeavesOnlyAnAcceptedRequest(t *testing.T) {
	for accepted, left := range map[bool]int{false: 0, true: 1} {
		synctest.Test(t, func(t *testing.T) {
			q := NewQueue(mailbox.NewSignal())
			ctx, giveUp := context.WithCancel(t.Context())
			result := make(chan Result)
			go func() { result <- q.Ask(ctx, nil, Request{Then: Drain}) }()
			synctest.Wait()
			q.Offer(func(*Request) bool { return accepted })
			giveUp()
			if got := <-result; !errors.Is(got.Err, context.Canceled) {
				t.Errorf("got %+v", got)
			}
			if got := q.Take(func(*Request) bool { return true }); len(got) != left {
				t.Errorf("accepted: %t; %d requests are left", accepted, len(got))
			}
		})
	}
}

package exchange

import (
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/weir/weir/internal/base/mailbox"
)

func TestInboxYieldsTheOldestElementThatIsNotBlocked(t *testing.T) {
	const channels = 4
	for seed := range uint64(50) {
		random, in := rand.New(rand.NewPCG(seed, 0)), NewInbox(mailbox.NewSignal())
		for range channels {
			in.Attach(&Channel{Producer: mailbox.NewSignal()})
		}
		var waiting []Element
		var blocked [channels]bool
		for i := range int64(500) {
			switch channel, n := random.IntN(channels), random.IntN(20); {
			case n < 8:
				e := Element{Kind: Watermark, Channel: channel, Watermark: i}
				in.channels[channel].send(e)
				waiting = append(waiting, e)
			case n < 17:
				var want Element
				next := slices.IndexFunc(waiting, func(e Element) bool { return !blocked[e.Channel] })
				if next >= 0 {
					want = waiting[next]
					waiting = slices.Delete(waiting, next, next+1)
				}
				if got, ok := in.Poll(); got != want || ok != (next >= 0) {
					t.Fatalf("seed %d, step %d: got %+v, %t; want %+v", seed, i, got, ok, want)
				}
			case n < 19:
				in.Block(channel)
				blocked[channel] = true
			default:
				in.Release()
				clear(blocked[:])
			}
		}
	}
}

package loops

import (
	"testing"
	"time"

	"github.com/weir/weir/internal/task/message"
	"github.com/weir/weir/internal/task/operator"
)

func TestLoopEndsOnlyOnceItsInputHasAndItIsEmpty(t *testing.T) {
	const head, tail, end = 0, 1, operator.EndOfTime
	l := &loop{tasks: []int{head, tail}, heads: []int{head}}
	var now time.Time
	l.reset(now)
	for _, round := range []struct{ input, held, want int64 }{{50, end, 50}, {end, 70, 70}, {end, 60, 70}, {end, end, end}} {
		if _, ok := l.due(); !ok {
			t.Fatalf("no round is due before %+v", round)
		}
		l.begin(now)
		l.report(now, head, message.Probed{Watermark: round.input, Held: end})
		l.report(now, tail, message.Probed{Held: round.held})
		if l.found.Watermark != round.want {
			t.Errorf("%+v: got %d", round, l.found.Watermark)
		}
	}
	l.begin(now)
	if _, ok := l.due(); ok || !l.ended {
		t.Error("the loop goes on after the heads have been told of its end")
	}
}

package state

import (
	"strings"
	"testing"
	"time"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/base/safe"
)

func TestStateThatWasNeverMadeSaysSo(t *testing.T) {
	var (
		value       weir.Value[int]
		accumulator weir.Accumulator[int, int]
		list        weir.List[int]
		ordered     weir.OrderedMap[int, int]
		timer       weir.Timer
		broadcast   *weir.BroadcastMap[int, int]
		deferred    weir.Deferred[int]
		counter     weir.Counter
		gauge       weir.Gauge
		histogram   weir.Histogram
	)
	for i, use := range []func(){
		func() { value.Get() }, func() { value.Lookup() }, func() { value.Set(1) }, value.Clear,
		func() { accumulator.Add(1) }, func() { accumulator.Get() }, accumulator.Clear,
		func() { list.Append(1) }, func() { list.Len() }, func() { list.All() }, list.Clear,
		func() { ordered.Get(1) }, func() { ordered.Set(1, 1) }, func() { ordered.Delete(1) }, func() { ordered.From(1) }, ordered.Clear,
		func() { timer.Set(time.Time{}) }, func() { timer.Cancel(time.Time{}) },
		func() { broadcast.Get(1) }, func() { broadcast.Lookup(1) }, func() { broadcast.Set(1, 1) }, func() { broadcast.All() },
		func() { deferred.Get() },
		func() { counter.Add(1) }, func() { gauge.Set(1) }, func() { gauge.Add(1) }, func() { histogram.Observe(1) },
	} {
		err := safe.Protect(func() error {
			use()
			return nil
		})
		if err == nil || !strings.Contains(err.Error(), "never made") {
			t.Errorf("use %d: got %v", i, err)
		}
	}
}

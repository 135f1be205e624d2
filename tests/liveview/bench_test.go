//go:build unix

package liveview

import (
	"math/rand/v2"
	"slices"
	"testing"
	"time"
)

// BenchmarkCommitToVisible times single commits until they show in the sink, with checkpoints every
// 100 ms, over 100,000 orders of which another writer changes 5,000 a second.
func BenchmarkCommitToVisible(b *testing.B) {
	r, ctx := newRig(b, 10_000), b.Context()
	source, sink, busy := r.connect(r.source), r.connect(r.sink), r.connect(r.source)
	r.exec(source, "INSERT INTO customers VALUES (0, 'probe'); INSERT INTO orders VALUES (0, 0, 0)")
	shows := func(cents int) (shown bool) {
		must(b, sink.QueryRow(ctx, "SELECT count(*) = 1 FROM revenue WHERE segment = 'probe' AND cents = $1", cents).Scan(&shown))
		return shown
	}
	p := r.start("--checkpoint-interval", "100ms")
	r.await(p, "the snapshot", func() bool { return shows(0) })
	tick := time.Tick(10 * time.Millisecond)
	stop := repeat(func() error {
		<-tick
		_, err := busy.Exec(ctx, "UPDATE orders SET cents = cents + 1 WHERE id BETWEEN $1::int AND $1::int + 49", 1+rand.N(99_950))
		return err
	})

	var latencies []time.Duration
	for b.Loop() {
		time.Sleep(rand.N(100 * time.Millisecond))
		cents := len(latencies) + 1
		r.exec(source, "UPDATE orders SET cents = $1 WHERE id = 0", cents)
		committed := time.Now()
		for !shows(cents) {
			r.mustRun(p)
			time.Sleep(2 * time.Millisecond)
		}
		latencies = append(latencies, time.Since(committed))
	}
	must(b, stop())
	slices.Sort(latencies)
	b.ReportMetric(0, "ns/op")
	for unit, share := range map[string]float64{"p50-ms": 0.5, "p99-ms": 0.99, "max-ms": 1} {
		b.ReportMetric(latencies[int(share*float64(len(latencies)-1))].Seconds()*1000, unit)
	}
}

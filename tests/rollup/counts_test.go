//go:build unix

package rollup

import (
	"testing"

	"github.com/weir/weir/internal/control/api"
)

// The page and weir status show these two answers as they are.
func TestCountsMatchTheInputAndTheOutputAfterKills(t *testing.T) {
	t.Parallel()
	const starts, portion = 3, stormRows / 10
	sales := generate(newRandom(t), starts*portion, 10)
	j := newJob(t, "--follow", "--max-delay", maxDelay, "--parallelism", "2")
	j.add("in/sales.csv", header)
	for start := range starts {
		j.add("in/sales.csv", csv(sales[start*portion:][:portion]...))
		rows := int64((start + 1) * portion)

		// This process dies with rows that it has read and counted, and that no checkpoint covers.
		p, client := j.serve("--checkpoint-interval", "1h")
		p.await("the rows to be read", func() bool { return readSinceStart(t, client) == portion })
		p.kill()

		p, client = j.serve()
		p.await("the counts to match", func() bool {
			status, err := api.Get[api.Status](t.Context(), client, api.StatusPath)
			must(t, err)
			var read, written int64
			for _, op := range status.Operators {
				read += op.Read
				written += op.Written
			}
			if read > rows {
				t.Fatalf("%d rows count as read, of %d", read, rows)
			}
			checkpointed := int64(rowsRead(j.newest())) == rows
			return checkpointed && read == rows && written > 0 && written == int64(len(j.lines("out"))) && readSinceStart(t, client) == portion
		})
		p.kill()
	}
}

func readSinceStart(t *testing.T, client api.Client) int64 {
	metrics, err := api.Get[api.Metrics](t.Context(), client, api.MetricsPath)
	must(t, err)
	return metrics.Chains[0].Operators[0].In
}

//go:build unix

package rollup

import (
	"maps"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/weir/weir/internal/control/api"
	"github.com/weir/weir/internal/testing/testbackend"
	"github.com/weir/weir/statebackend"
)

var listening = regexp.MustCompile(`listening on (\S+)\n`)

// serve starts the job with its control API.
func (j *job) serve(flags ...string) (*process, api.Client) {
	j.t.Helper()
	p := j.start(append(flags, "--listen", "127.0.0.1:0", "--savepoint-dir", "savepoints")...)
	p.await("the address", func() bool { return listening.MatchString(p.stderr.String()) })
	client, err := api.NewClient(listening.FindStringSubmatch(p.stderr.String())[1], "", nil)
	must(j.t, err)
	return p, client
}

func TestSavepointIsMovedAndRestoredWithOtherSettings(t *testing.T) {
	t.Parallel()
	testbackend.Each(t, testbackend.OnDisk(), func(t *testing.T, backend statebackend.Backend) {
		t.Parallel()
		sales := generate(newRandom(t), stormRows, 1000)
		j := newJob(t, "--max-delay", maxDelay)
		j.deal(sales, 2)
		j.rate = slowRate
		p, client := j.serve("--backend", "memory", "--parallelism", "2")
		p.await("output", func() bool { return len(j.lines("out")) > 0 })
		outcome, err := api.Post[api.Outcome](t.Context(), client, api.SavepointsPath, api.SavepointRequest{Stop: true})
		must(t, err)
		contains(t, p.wait(0), "stopped")
		published := len(j.lines("out"))

		// Nothing but the savepoint and the output is left of the first run.
		must(t, os.Rename(outcome.Path, j.path("moved")))
		must(t, os.RemoveAll(j.path("state")))
		saved := j.files("moved/*/*")
		j.args = slices.Concat([]string{"restore", "moved"}, j.args[1:], strings.Fields("--parallelism 5 --max-parallelism 37 --backend "+backend.Name()))
		p = j.start()
		p.await("more output", func() bool { return len(j.lines("out")) > published })
		p.kill()
		m := j.newest()
		if parts := m.Operator("totals").Keyed; rowsRead(m) >= stormRows || len(parts) != 5 || parts[0].Groups != 37 {
			t.Fatalf("killed after %d rows, with the parts %+v", rowsRead(m), parts)
		}

		j.rate = 0
		contains(t, j.run(), "resuming its newer checkpoint", "read          10,000\n", "0 restarts")
		j.expect("out", model(sales))
		if len(saved) == 0 || !maps.Equal(saved, j.files("moved/*/*")) {
			t.Errorf("the savepoint's %d files have changed", len(saved))
		}
	})
}

func TestOlderSavepointIntoTheSameOutputTakesARewind(t *testing.T) {
	t.Parallel()
	sales := generate(newRandom(t), stormRows, 10)
	j := newJob(t)
	j.deal(sales, 1)
	j.rate = slowRate
	p, client := j.serve()
	p.await("progress", func() bool { return rowsRead(j.newest()) > 0 })
	outcome, err := api.Post[api.Outcome](t.Context(), client, api.SavepointsPath, api.SavepointRequest{Stop: true})
	must(t, err)
	p.wait(0)
	j.rate = 0
	j.run()

	// Only the output can tell that the job had gone on.
	must(t, os.RemoveAll(j.path("state")))
	j.args = slices.Concat([]string{"restore", outcome.Path}, j.args[1:])
	for range 2 {
		contains(t, j.start().wait(1), "would repeat it", "--rewind")
	}
	j.expect("out", model(sales))
	contains(t, j.run("--rewind"), "will be repeated")
	if got := len(j.lines("out")); got != 2*len(model(sales)) {
		t.Fatalf("after the rewind there are %d lines, want twice %d", got, len(model(sales)))
	}
}

func TestRescaleAndDrain(t *testing.T) {
	t.Parallel()
	for _, backend := range testbackend.All() {
		t.Run(backend.Name(), func(t *testing.T) {
			t.Parallel()
			const rows = 3000
			sales := generate(newRandom(t), rows, 200)
			j := newJob(t, "--follow", "--max-delay", maxDelay, "--backend", backend.Name(), "--parallelism", "2")
			j.add("in/log.csv", header)
			j.rate = 10 * slowRate
			p, client := j.serve()
			for i, parallelism := range []int{5, 1, 3} {
				j.add("in/log.csv", csv(sales[i*rows/3:(i+1)*rows/3]...))
				p.await("progress", func() bool { return rowsRead(j.newest()) > i*rows/3 })
				status, err := api.Post[api.Status](t.Context(), client, api.RescalePath, api.RescaleRequest{Parallelism: parallelism})
				must(t, err)
				if last := status.Tasks[len(status.Tasks)-1]; status.State != "running" || last.Subtask != parallelism-1 {
					t.Fatalf("after a rescale to %d: %+v", parallelism, status)
				}
			}
			p.await("all rows", func() bool { return rowsRead(j.newest()) == rows })
			if len(j.lines("out")) >= len(model(sales)) {
				t.Fatal("no window is left for the drain")
			}

			outcome, err := api.Post[api.Outcome](t.Context(), client, api.SavepointsPath, api.SavepointRequest{Drain: true})
			must(t, err)
			j.expect("out", model(sales))
			contains(t, p.wait(0), "finished", "0 restarts")

			j.args = slices.Concat([]string{"restore", outcome.Path}, j.args[1:], []string{"--checkpoint-dir", "other"})
			j.expectNothingMore()
		})
	}
}

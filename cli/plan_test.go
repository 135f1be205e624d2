package cli_test

import (
	"io"
	"strings"
	"testing"
	"time"

	"github.com/weir/weir"
	"github.com/weir/weir/cli"
	"github.com/weir/weir/connector/file"
	"github.com/weir/weir/graph"
)

func TestEverySettingShowsInThePlan(t *testing.T) {
	type lines = weir.Stream[string]
	var timeout []weir.LoopOption
	app := cli.App{Name: "job", Config: weir.Config{Workers: []graph.Worker{{Name: "east", Slots: 2}}}, Build: func(job *weir.Job) error {
		job.Artifact("model", "nowhere")
		in := weir.From(job, "in", file.Lines("in")).Describe("reads the log").CoLocationGroup("front")
		in = weir.Loop(in, "retry", func(s lines) (lines, lines) { return s.Rebalance(), s }, timeout...)
		if timeout == nil {
			in = in.Blocking()
		}
		counts := weir.ProcessFunc(weir.KeyBy(in, strings.ToLower), "count", func(*weir.Context[string, int], weir.Value[int], string) error { return nil }, weir.Queryable())
		counts.MemoryWeight(3).Resources(graph.Resources{CPU: 0.5}, graph.Resources{CPU: 2, Memory: 1 << 30})
		return nil
	}}
	expect := func(args string, want ...string) {
		t.Helper()
		var out strings.Builder
		app.Execute(t.Context(), strings.Fields("plan --job-id eu-1 --param token=hush,hush --parallelism 2 "+args), &out, io.MultiWriter(&out, t.Output()))
		for _, part := range want {
			if !strings.Contains(out.String(), part) || strings.Contains(out.String(), "hush") {
				t.Errorf("plan %s lacks %q, or shows a parameter's value:\n%s", args, part, &out)
			}
		}
	}
	expect("--layer stream", "id eu-1", "staged, lazy-from-sources", "parameters token", "artifacts model", "reads the log", "co-located in front",
		"back to retry: feedback", "hash, blocking", "input constraint all", "memory weight 3", "queryable value", "needs 0.5 CPU and 0 B, prefers 2 CPU and 1.0 GiB")
	expect("--layer physical --backend pebble --state-memory 64MiB", "worker east, slot 1", "stage 1", "state memory 32 MiB", "back to retry [1]")
	expect("--format dot", "n2 -> n1 [label=\"feedback\" style=dashed")
	expect("--format json", `"blocking": true`, `"feeds_back_to": 1`, `"schedule": "lazy-from-sources"`)
	expect("--layer physical --parallelism 3", "needs 3 slots at one time and lacks 1")
	timeout = append(timeout, weir.LoopTimeout(time.Minute))
	expect("", "feedback, timeout 1m0s")
}

package main

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/weir/weir"
	"github.com/weir/weir/weirtest"
)

func TestMain(m *testing.M) {
	if os.Getenv("RUN_COMPONENTS") != "" {
		main()
	}
	m.Run()
}

func randomGraph(vertices, edges int64) (graph []edge) {
	r := rand.New(rand.NewPCG(1, 2))
	for range edges {
		graph = append(graph, edge{r.Int64N(vertices), r.Int64N(vertices)})
	}
	return graph
}

func unionFind(graph []edge) (members []member) {
	parent := map[int64]int64{}
	var root func(v int64) int64
	root = func(v int64) int64 {
		if p, ok := parent[v]; !ok {
			parent[v] = v
		} else if p != v {
			parent[v] = root(p)
		}
		return parent[v]
	}
	for _, e := range graph {
		a, b := root(e.From), root(e.To)
		parent[max(a, b)] = min(a, b)
	}
	for v := range parent {
		members = append(members, member{v, root(v)})
	}
	return members
}

func compare(want, got []member) error {
	byVertex := func(a, b member) int { return int(a.Vertex - b.Vertex) }
	want, got = slices.SortedFunc(slices.Values(want), byVertex), slices.SortedFunc(slices.Values(got), byVertex)
	if !slices.Equal(want, got) {
		return fmt.Errorf("(-want +got):\n%.2000s", cmp.Diff(want, got))
	}
	return nil
}

func readOutput(t *testing.T, folder string) (members []member) {
	parts, _ := filepath.Glob(filepath.Join(folder, "part-*"))
	for _, part := range parts {
		text, err := os.ReadFile(part)
		for line := range bytes.Lines(text) {
			members = append(members, member{})
			if err == nil {
				err = json.Unmarshal(line, &members[len(members)-1])
			}
		}
		if err != nil {
			t.Fatal(err)
		}
	}
	return members
}

func TestSample(t *testing.T) {
	out := t.TempDir()
	if code := app().Execute(t.Context(), []string{"run", "--input", "edges.csv", "--output", out}, io.Discard, t.Output()); code != 0 {
		t.Fatalf("exit code %d", code)
	}
	if err := compare([]member{{1, 1}, {2, 1}, {3, 1}, {4, 1}, {5, 5}, {7, 7}, {8, 7}, {9, 7}}, readOutput(t, out)); err != nil {
		t.Error(err)
	}
}

func TestFaultsLeaveTheComponentsOfAUnionFind(t *testing.T) {
	graph := randomGraph(90, 60)
	weirtest.Chaos(t, weir.Config{Parallelism: 2}, 20, func(*testing.T) weirtest.Trial[member] {
		out := weirtest.NewOutput[member]("members")
		return weirtest.Trial[member]{
			Build: func(job *weir.Job) {
				out.Collect(components(weir.From(job, "edges", weirtest.Records(graph[:30], graph[30:]))))
			},
			Committed: out.Committed,
			Compare:   func(_, got []member) error { return compare(unionFind(graph), got) },
		}
	})
}

// Each process is killed when it has completed two checkpoints, and the next has another
// parallelism.
func TestKillsLeaveTheComponentsOfAUnionFind(t *testing.T) {
	const kills = 5
	graph, dir := randomGraph(40_000, 30_000), t.TempDir()
	text := []byte("from,to\n")
	for _, e := range graph {
		text = fmt.Appendf(text, "%d,%d\n", e.From, e.To)
	}
	if err := os.WriteFile(filepath.Join(dir, "edges.csv"), text, 0o600); err != nil {
		t.Fatal(err)
	}
	killed := 0
	for epoch := 1; ; epoch++ {
		cmd := exec.CommandContext(t.Context(), os.Args[0], "run", "--input", "edges.csv", "--output", "out", "--checkpoint-dir", "state",
			"--checkpoint-interval", "1ms", "--alignment", "unaligned", "--parallelism", fmt.Sprint(1+epoch%3))
		cmd.Dir, cmd.Env, cmd.Stderr = dir, append(os.Environ(), "RUN_COMPONENTS=1"), t.Output()
		if err := cmd.Start(); err != nil {
			t.Fatal(err)
		}
		ended := make(chan error, 1)
		go func() { ended <- cmd.Wait() }()
		for tick := time.Tick(time.Millisecond); len(ended) == 0 && epoch <= kills; <-tick {
			if found, _ := filepath.Glob(filepath.Join(dir, "state", "checkpoints", fmt.Sprintf("%08d-*[2-9]", epoch))); len(found) > 0 {
				_ = cmd.Process.Kill() // it may just have ended
			}
		}
		err := <-ended
		if err == nil {
			break
		}
		killed++
		if cmd.ProcessState.Exited() {
			t.Fatal(err)
		}
	}
	if killed == 0 {
		t.Error("the job ended before it could be killed")
	}
	if err := compare(unionFind(graph), readOutput(t, filepath.Join(dir, "out"))); err != nil {
		t.Error(err)
	}
}

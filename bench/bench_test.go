package main

import (
	"bytes"
	"encoding/json"
	"io"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/weir/weir/checkpoint"
	"github.com/weir/weir/internal/testing/testutil"
)

// Scenarios that launch their own program get the test binary.
func TestMain(m *testing.M) {
	if os.Getenv(launchedVariable) != "" {
		main()
		return
	}
	os.Exit(m.Run())
}

func small(name string, events int64) settings {
	s := defaults()
	s.name = name
	s.size = events
	s.keys = scenarios[name].keys
	return s
}

// countChecksum is that of 50,000 events.
const countChecksum = "8f6623a49fe8a7e9"

// The expected values come from flink/reference.go, and Flink prints the same.
func TestChecksums(t *testing.T) {
	for _, c := range []struct {
		names    []string
		workload workload
		rows     uint64
		checksum string
	}{
		{[]string{"chain"}, chain, 37592, "dd8aebfd0de305e4"},
		{[]string{"count-mem", "count-disk"}, count, 50000, countChecksum},
		{[]string{"tumble", "tumble-disk"}, tumble, 43050, "011eabbcea33c57e"},
		{[]string{"slide"}, slide, 6, "cd2f224c102f3fbc"},
		{[]string{"session"}, session, 18837, "10c9fabd2c6b9df9"},
		{[]string{"join"}, join, 6079, "0f15ab727fd15dc4"},
		{[]string{"wordcount"}, wordcount, 500000, "f58fd41722510a01"},
	} {
		for _, name := range c.names {
			r, err := newProbe(small(name, 50_000)).run(c.workload)
			if err != nil || r.Rows != c.rows || r.Checksum != c.checksum {
				t.Errorf("%s: got %d rows, checksum %s, error %v; want %d and %s", name, r.Rows, r.Checksum, err, c.rows, c.checksum)
			}
		}
	}
}

// What a checkpoint or a new window allocates is spread over many records, and
// stays far below the one per record that a boxed value would cost.
func TestNoAllocationPerRecord(t *testing.T) {
	if testutil.RaceEnabled() {
		t.Skip("the race detector has sync.Pool drop batches at random")
	}
	for name, w := range map[string]workload{"chain": chain, "count-mem": count, "tumble": tumble} {
		s := small(name, 1_000_000)
		s.keys, s.interval = 100, never
		p := newProbe(s)
		r, err := p.run(w)
		if err != nil || p.done.events-p.halfway.events < 400_000 || r.Allocations > 0.005 {
			t.Errorf("%s: %v allocations per event from %v to %v, error %v", name, r.Allocations, p.halfway, p.done, err)
		}
	}
}

func TestRecoveryKeepsTheChecksum(t *testing.T) {
	for _, name := range []string{"recover-mem", "recover-disk"} {
		s := small(name, 50_000)
		s.interval = 10 * time.Millisecond
		if r, err := newCrash(s, 5000).measure(); err != nil || r.Checksum != countChecksum {
			t.Errorf("%s: checksum %s, error %v", name, r.Checksum, err)
		}
	}
	if _, err := newCrash(small("recover-mem", 1000), 5000).measure(); err == nil {
		t.Error("a run without a failure was accepted")
	}
}

func TestBackpressureKeepsTheChecksum(t *testing.T) {
	want, err := newProbe(small("count-mem", 4000)).run(count)
	if err != nil {
		t.Fatal(err)
	}
	for _, variant := range families["backpressure"] {
		s := small("backpressure-"+variant, 4000)
		s.interval = 10 * time.Millisecond
		if r, err := braked(s).run(count); err != nil || r.Checksum != want.Checksum {
			t.Errorf("%s: checksum %s, error %v; want %s", variant, r.Checksum, err, want.Checksum)
		}
	}
}

func TestScenarios(t *testing.T) {
	for args, want := range map[string]string{
		"startup":                 `"rows":1,"checksum":"acd7eddeb65b84c1"`,
		"nexmark-generator 3000":  `"seconds_to_last_row":0,`,
		"plan":                    `"tasks":8192`,
		"timers -keys 500 3000":   `"rows":3000`,
		"windows -keys 50 3000":   `"rows":50`,
		"big-disk -keys 500 3000": `"rows":3500`,
		"latency -keys 500 3000":  `"rows":3500`,
		"-keys 500 pause 3000":    `"rows":3500`,
		"incremental-map -keys 500 -interval 20ms 50": `"keys":500`,
		"restore-chain -runs 1 -keys 500 10":          `"keys":500`,
		"parquet -runs 1 3000":                        `"files":1`,
		"rows-list 3000":                              `"events":3000`,
		"rows-join 3000":                              `"events":3000`,
		"resume-disk -backend pebble -keys 500 3000":  `"keys":500`,
		"restore-disk 5000":                           `"changed_keys":50`,
		"cluster-cost -runs 1 -keys 500 3000":         `"events":3000`,
		"oversubscribed -runs 1 -keys 500 3000":       `"events":3000`,
	} {
		var out bytes.Buffer
		if err := bench(strings.Fields(args), &out); err != nil || !json.Valid(out.Bytes()) || !strings.Contains(out.String(), want) {
			t.Errorf("%s: got %s, error %v; want %s", args, &out, err, want)
		}
	}
}

func TestRefusedArguments(t *testing.T) {
	for args, want := range map[string]string{
		"":                            "usage",
		"chain 0":                     "not a positive integer",
		"chain -keys 5":               "chain does not take -keys",
		"count-mem -state-memory 1GB": "does not take -state-memory",
		"compare -runs 0":             "must be positive",
		"kafka-streams -kills 0":      "must be positive",
		"compare count":               "not a workload",
		"compare join=x":              "not a positive integer",
	} {
		if err := bench(strings.Fields(args), io.Discard); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %s", args, err, want)
		}
	}
}

func TestStopwatch(t *testing.T) {
	const ms = time.Millisecond
	w := []stopwatch{{latencies: make([]int64, 1000)}}
	w[0].observe(stamped{Due: 0, Sent: 0}, 2*ms)
	w[0].observe(stamped{Due: 499 * ms, Sent: 500 * ms}, 503*ms) // after a lack of input
	w[0].observe(stamped{Due: 500 * ms, Sent: 501 * ms}, 533*ms)
	start := time.Now()
	during, between := longestPauses(w, start, []checkpoint.Report{{Started: start.Add(510 * ms), Duration: ms}})
	if during != 30*ms || between != 3*ms {
		t.Errorf("pauses of %v during checkpoints and %v between", during, between)
	}
	if middle, last := quantile(w, 2), quantile(w, 3); middle != 4*ms+latencyStep || last != 33*ms {
		t.Errorf("latencies of %v and %v", middle, last)
	}
}

func TestPlainLoops(t *testing.T) {
	for _, f := range []orderFormat{csvOrders, jsonOrders} {
		path := t.TempDir() + "/" + f.file
		rows, err := f.write(path, 10_000, 1)
		if err != nil {
			t.Fatal(err)
		}
		text, _ := os.ReadFile(path)
		l := ledger{}
		err = f.loop(bytes.NewReader(text), l)
		want := sums{count: int64(rows), min: 1 << 62}
		for i := range rows {
			c := int64(mix(i) >> 8 % 50_000)
			want.sum += c
			want.min = min(want.min, c)
			want.max = max(want.max, c)
		}
		if got := l[cityHour{"city-0", 1_699_999_200}]; err != nil || got == nil || *got != want {
			t.Errorf("%s: got %v, error %v; want %v", f.file, got, err, want)
		}
	}
}

package eventtime

import (
	"bytes"
	"encoding/json"
	"math/rand/v2"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/weir/weir/internal/testing/testbackend"
	"github.com/weir/weir/internal/testing/testutil"
	"github.com/weir/weir/savepoint"
	"github.com/weir/weir/weirtest"
)

// forSeeds runs a test for each seed, on the backends in turn. On disk, the cache is too small to keep anything.
func forSeeds(t *testing.T, seeds int, test func(*testing.T, *weirtest.Harness, *rand.Rand)) {
	t.Parallel()
	if testing.Short() {
		seeds /= 4 // This still leaves one for each backend.
	}
	for seed := range uint64(seeds) {
		t.Run("", func(t *testing.T) {
			cfg := testbackend.Config(testbackend.Nth(testbackend.All(), int(seed)), 1)
			cfg.SavepointDir = t.TempDir()
			weirtest.Run(t, cfg, func(t *testing.T, h *weirtest.Harness) { test(t, h, rand.New(rand.NewPCG(seed, 0))) })
		})
	}
}

// crashAndRescale takes a checkpoint, and resumes it at any parallelism.
func crashAndRescale(h *weirtest.Harness, r *rand.Rand) {
	h.Checkpoint()
	h.Crash()
	h.Config.Parallelism = 1 + r.IntN(3)
	h.Restore()
}

var must = testutil.NoError

// A line is an entry of keyed state, as a dump has it.
type line struct {
	Operator string          `json:"operator"`
	State    string          `json:"state"`
	Key      json.RawMessage `json:"key"`
	Entry    json.RawMessage `json:"entry,omitempty"`
	Pane     *int64          `json:"pane,omitempty"`
	Index    *int64          `json:"index,omitempty"`
	Time     *int64          `json:"time,omitempty"`
	Value    json.RawMessage `json:"value,omitempty"`
}

// stored takes a savepoint, and returns it with the entries of the operator "window".
func stored(t *testing.T, h *weirtest.Harness) (s *savepoint.Savepoint, lines []line) {
	t.Helper()
	path, err := h.Handle().Savepoint(t.Context())
	must(t, err)
	s, err = savepoint.Open(t.Context(), path)
	must(t, err)
	var dump bytes.Buffer
	must(t, s.Dump(t.Context(), &dump, savepoint.Filter{Operator: "window"}))
	for text := range bytes.Lines(dump.Bytes()) {
		var l line
		must(t, json.Unmarshal(text, &l))
		lines = append(lines, l)
	}
	return s, lines
}

func countState(lines []line, state string) (n int) {
	for _, l := range lines {
		if l.State == state {
			n++
		}
	}
	return n
}

// rewrite restarts the job with other entries in the operator "window", and without some states.
func rewrite(t *testing.T, h *weirtest.Harness, change func([]line) []line, drop ...string) {
	t.Helper()
	s, lines := stored(t, h)
	h.Stop()
	editor := savepoint.Edit(s)
	defer func() { must(t, editor.Close()) }()
	for _, key := range []string{"0", "1"} {
		_, err := editor.DeleteKey(t.Context(), "window", key)
		must(t, err)
	}
	var text bytes.Buffer
	for _, l := range change(lines) {
		must(t, json.NewEncoder(&text).Encode(l))
	}
	_, err := editor.Load(t.Context(), &text)
	must(t, err)
	for _, state := range drop {
		must(t, editor.Drop(t.Context(), "window", state))
	}
	path := filepath.Join(t.TempDir(), "edited")
	must(t, editor.Save(t.Context(), path))
	h.Config.Restore = savepoint.RestoreSettings{Path: path, Rewind: true}
	h.Restore()
}

// withoutTrees leaves what the first release stored for sliding windows.
func withoutTrees(lines []line) []line {
	return slices.DeleteFunc(lines, func(l line) bool { return strings.Contains(l.State, "/") })
}

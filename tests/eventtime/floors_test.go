package eventtime

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/checkpoint/snapshot"
	"github.com/weir/weir/internal/testing/testutil"
	"github.com/weir/weir/weirtest"
)

// raiseFloor edits the newest checkpoint as if the second subtask of each keyed
// operator had got further. In a running job that takes a race with an idle input.
func raiseFloor(t *testing.T, dir string, watermark int64) {
	t.Helper()
	check := func(err error) {
		if err != nil {
			t.Fatal(err)
		}
	}
	names, err := filepath.Glob(filepath.Join(dir, snapshot.MetadataFolder, "*"))
	check(err)
	newest := slices.Max(names)
	data, err := os.ReadFile(newest)
	check(err)
	m, err := snapshot.ReadMetadata(bytes.NewReader(data))
	check(err)
	for _, op := range m.Operators {
		if len(op.Keyed) > 0 {
			op.Keyed[1].Floors[0].Watermark = watermark
		}
	}
	var edited bytes.Buffer
	check(snapshot.WriteMetadata(&edited, m))
	check(os.Remove(newest))
	check(os.WriteFile(newest, edited.Bytes(), 0o600))
}

func TestKeysOfOneSubtaskKeepDifferentFloors(t *testing.T) {
	onEachBackend(t, func(t *testing.T, h *weirtest.Harness) {
		in, windows, seen := weirtest.NewInput[int](h, "in"), weirtest.NewOutput[string]("windows"), weirtest.NewOutput[[2]int]("seen")
		h.Config.Parallelism, h.Config.CheckpointDir = 2, t.TempDir()
		h.Start(func(job *weir.Job) {
			keyed := weir.KeyBy(in.Stream(job), func(n int) int { return n })
			windows.Collect(listed(keyed.Tumbling(100 * ms)))
			seen.Collect(observed(keyed, func(c *weir.Context[int, [2]int]) [2]int {
				return [2]int{c.Key(), int(c.Watermark().UnixMilli())}
			}))
		})
		in.Watermark(at(99))
		h.Stop()
		raiseFloor(t, h.Config.CheckpointDir, 199)

		keys := every(1, 100, 160)
		floors := func() map[int]int {
			send(in, keys...)
			byKey := map[int]int{}
			for _, s := range seen.Take() {
				byKey[s[0]] = s[1]
			}
			return byKey
		}
		h.Restore()
		want := floors()
		shapes := [][2]int{{1, 128}, {3, 5}, {1, 1}, {2, 300}}
		for _, shape := range shapes {
			h.Stop()
			h.Config.Parallelism, h.Config.MaxParallelism = shape[0], shape[1]
			h.Restore()
			testutil.Equal(t, floors(), want)
		}

		var open []string
		rounds := len(shapes) + 1
		for _, key := range keys {
			if want[key] == 99 {
				open = append(open, fmt.Sprint("100-200 ", slices.Repeat([]int{key}, rounds)))
			}
		}
		if len(open) == 0 || len(open) == len(keys) {
			t.Fatalf("the floors do not differ: %v", want)
		}
		in.Watermark(at(199))
		expectLines(t, windows, open...)
		testutil.Equal(t, counts(h, "window").Late, int64(rounds*(len(keys)-len(open))))
	})
}

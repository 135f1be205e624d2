package released

import (
	"context"
	"maps"
	"os"
	"path/filepath"
	"testing"
	"testing/synctest"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/checkpoint/archive"
	"github.com/weir/weir/internal/task/fault"
	"github.com/weir/weir/savepoint"
	"github.com/weir/weir/statebackend/memory"
)

// From version 2 on, a version's folder also has "chain": the checkpoints of a job on the memory
// backend, which has had these rounds of changes.
const chainKeys, chainRounds = 200, 9

// A change sets a key's value, or with zero deletes it. With Read set, it only asks for the value.
type change struct {
	Key, Value int
	Read       bool
}

func changesIn(round int) (changes []change) {
	for key := range chainKeys {
		if round == 0 {
			changes = append(changes, change{Key: key, Value: key + 1})
		} else if key%37 == round%4 {
			changes = append(changes, change{Key: key, Value: (key + round) % 3 * 1000})
		}
	}
	return changes
}

// runChain pushes rounds of changes, each followed by a checkpoint, and returns what was read.
func runChain(t *testing.T, cfg weir.Config, rounds [][]change) map[int]int {
	read := map[int]int{}
	synctest.Test(t, func(t *testing.T) {
		job := weir.NewJob("chain", cfg)
		in := weir.NewInbox[change](job, "in")
		found := weir.ProcessFunc(weir.KeyBy(in.Stream(), func(c change) int { return c.Key }), "values",
			func(ctx *weir.Context[int, change], v weir.Value[int], c change) error {
				switch value, ok := v.Lookup(); {
				case c.Read && ok:
					ctx.Emit(change{Key: c.Key, Value: value})
				case c.Value == 0:
					v.Clear()
				default:
					v.Set(c.Value)
				}
				return nil
			})
		weir.To(found, "out", weir.CommitFunc(func(_ context.Context, _ weir.TxnID, found []change) error {
			for _, c := range found {
				read[c.Key] = c.Value
			}
			return nil
		}))
		h, err := job.Start(fault.With(t.Context(), lowThresholds{}))
		must(t, err)
		for _, changes := range rounds {
			for _, c := range changes {
				_, err := in.Push(t.Context(), c)
				must(t, err)
			}
			synctest.Wait()
			_, err := h.Checkpoint(t.Context())
			must(t, err)
		}
		must(t, h.Stop())
	})
	return read
}

func writeChain(t *testing.T, folder string) {
	var rounds [][]change
	for round := range chainRounds {
		rounds = append(rounds, changesIn(round))
	}
	cfg := config(memory.New(), t.TempDir(), 1)
	cfg.Checkpoints.Retain = 1
	runChain(t, cfg, rounds)
	must(t, os.CopyFS(folder, os.DirFS(cfg.CheckpointDir)))
}

func TestReleasedChainsRestore(t *testing.T) {
	want := map[int]int{}
	var reads []change
	for round := range chainRounds {
		for _, c := range changesIn(round) {
			want[c.Key] = c.Value
		}
	}
	maps.DeleteFunc(want, func(_, value int) bool { return value == 0 })
	for key := range chainKeys {
		reads = append(reads, change{Key: key, Read: true})
	}
	for version := range hashes {
		if version < 2 {
			continue
		}
		stored := filepath.Join(folderOf(version), "chain")
		m, err := archive.Open(t.Context(), stored)
		must(t, err)
		s, err := savepoint.Open(t.Context(), stored)
		must(t, err)
		_, err = s.Verify(t.Context())
		must(t, err)
		if links := len(m.Operator("values").Keyed[0].Chain); links < 4 {
			t.Errorf("%s has only %d links", stored, links)
		}
		for _, backend := range backends {
			for _, parallelism := range []int{1, 3} {
				cfg := config(backend, t.TempDir(), parallelism)
				must(t, os.CopyFS(cfg.CheckpointDir, os.DirFS(stored)))
				if got := runChain(t, cfg, [][]change{reads}); !maps.Equal(got, want) {
					t.Errorf("%s on %s at parallelism %d: got %v, want %v", stored, backend.Name(), parallelism, got, want)
				}
			}
		}
	}
}

package faults

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"go.uber.org/goleak"

	"github.com/weir/weir/internal/testing/testbackend"
	"github.com/weir/weir/restart"
	"github.com/weir/weir/statebackend"
	"github.com/weir/weir/statebackend/pebble"
	"github.com/weir/weir/storage"
)

// useFolder keeps checkpoints and the backend's files in a real folder.
func (r *rig) useFolder() string {
	dir := r.TempDir()
	r.cfg.Storage, r.cfg.CheckpointDir, r.cfg.ScratchDir, r.objects = nil, dir, "", storage.Dir(dir)
	return dir
}

func (r *rig) entries(dir string) (names []string) {
	r.Helper()
	entries, err := os.ReadDir(dir)
	r.must(err)
	for _, e := range entries {
		names = append(names, e.Name())
	}
	return names
}

func TestScratchFilesOfACrashedRunAreNotTrusted(t *testing.T) {
	for _, name := range []string{"ahead of the checkpoint", "corrupt"} {
		t.Run(name, func(t *testing.T) {
			simulateOn(t, testbackend.OnDisk(), func(r *rig) {
				scratch, saved := filepath.Join(r.useFolder(), "weir-scratch"), r.TempDir()
				h := r.startAt(100)
				first := r.checkpoint(h)
				r.advance(300)
				// This checkpoint has the stores write files, and never completes.
				r.on("prepare", nth(1, func() error {
					settle()
					if err := os.CopyFS(saved, os.DirFS(scratch)); err != nil {
						r.Error(err)
					}
					return errCrash
				}))
				_, err := h.Checkpoint(r.Context())
				r.wantError(err, errCrash)

				r.must(os.CopyFS(scratch, os.DirFS(saved)))
				tables := 0
				r.must(filepath.WalkDir(scratch, func(path string, e fs.DirEntry, err error) error {
					if filepath.Ext(path) == testbackend.Extension(r.cfg.Backend) {
						tables++
					}
					if err != nil || e.IsDir() || name != "corrupt" {
						return err
					}
					return os.WriteFile(path, []byte("rubbish"), 0o600)
				}))
				equal(r, "the crash left tables", tables > 0, true)
				status := r.finish()
				equal(r, "resumed", status.Resumed, first)
				equal(r, "restarts", status.Restarts, 0)
			})
		})
	}
}

func TestSecondInstanceIsRefusedBeforeItChangesAnything(t *testing.T) {
	simulateOn(t, testbackend.OnDisk(), func(r *rig) {
		r.useFolder()
		h := r.startAt(100)
		r.checkpoint(h)
		r.wantError(r.job().Run(r.Context()), storage.ErrLocked, "another instance")
		equal(r, "starts that the sink saw", len(r.results.starts), 1)
		r.advance(200)
		last := r.checkpoint(h)
		equal(r, "epoch", last.Epoch, 1)
		r.crash(h)
		equal(r, "resumed", r.finish().Resumed, last)
	})
}

// This one runs on the real clock, where nothing else waits for stragglers.
func TestRunLeavesNothingBehind(t *testing.T) {
	testbackend.Each(t, testbackend.OnDisk(), func(t *testing.T, backend statebackend.Backend) {
		for _, end := range []string{"finished", "failed", "cancelled"} {
			for _, folder := range []string{"with a folder", "without one"} {
				t.Run(end+" "+folder, func(t *testing.T) {
					r, others := newRig(t), goleak.IgnoreCurrent()
					r.use(backend)
					dir := r.useFolder()
					want := []string{".lock", "checkpoints", "data", "epochs"}
					if folder == "without one" {
						r.cfg.CheckpointDir, r.cfg.ScratchDir, want = "", dir, nil
					}
					ctx, cancel := context.WithCancel(t.Context())
					defer cancel()
					var cause error
					r.cfg.Restart = (restart.None{})
					switch end {
					case "failed":
						cause = errInjected
						r.on("commit", fail)
					case "cancelled":
						cause = context.Canceled
						r.in.limit.Store(length - 1)
						r.on("process", nth(length, func() error { cancel(); return nil }))
					}
					if err := r.job().Run(ctx); cause != nil || err != nil {
						r.wantError(err, cause)
						equal(r, "failed", cause != nil, true)
					}

					goleak.VerifyNone(t, others)
					equal(r, "open readers and writers", r.open.Load(), 0)
					if got := r.entries(dir); !slices.Equal(got, want) {
						t.Errorf("the folder holds %v, want %v", got, want)
					}
					if want != nil {
						r.wantTidy()
					}
				})
			}
		}
	})
}

// watchedStorage reports the objects that are opened.
type watchedStorage struct {
	storage.Storage
	opened func(name string)
}

func (s watchedStorage) Open(ctx context.Context, name string) (io.ReadCloser, error) {
	s.opened(name)
	return s.Storage.Open(ctx, name)
}

func (r *rig) damageTables(scratch string) {
	kept, err := filepath.Glob(filepath.Join(scratch, "*", "kept", "*.sst"))
	r.must(err)
	for _, file := range kept {
		data, err := os.ReadFile(file)
		r.must(err)
		data[len(data)/2]++
		r.must(errors.Join(os.Remove(file), os.WriteFile(file, data, 0o600)))
	}
}

func TestRecoveryReusesTheLocalFilesThatTheCheckpointVouchesFor(t *testing.T) {
	recovery := func(r *rig, damage bool) {
		var files atomic.Int64
		r.cfg.Storage = watchedStorage{r.cfg.Storage, func(name string) {
			if strings.HasSuffix(name, testbackend.Extension(r.cfg.Backend)) {
				files.Add(1)
			}
		}}
		h := r.startAt(200)
		r.checkpoint(h)
		if damage {
			r.damageTables(r.cfg.ScratchDir)
		}
		r.on("read", nth(1, fail))
		equal(r, "restarts", r.complete(h).Restarts, 1)
		equal(r, "files were downloaded", files.Load() > 0, damage)
	}
	simulateOn(t, testbackend.OnDisk(), func(r *rig) { recovery(r, false) })
	// Hashstore finds damage only when it reads, and has tests of its own for that.
	simulate(t, func(r *rig) {
		r.use(pebble.New())
		recovery(r, true)
	})
}

package faults

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/weir/weir"
	"github.com/weir/weir/checkpoint"
	"github.com/weir/weir/internal/base/threshold"
	"github.com/weir/weir/internal/checkpoint/snapshot"
	"github.com/weir/weir/statebackend/hashstore"
	"github.com/weir/weir/storage"
)

// bulkyCounts keeps each count as the length of a string, so that few events make much state.
func bulkyCounts(byKey weir.KeyedStream[int, event]) weir.Stream[row] {
	stroke := strings.Repeat("|", 2<<10)
	return weir.ProcessFunc(byKey, "count", func(c *weir.Context[int, row], tally weir.Value[string], e event) error {
		tally.Set(tally.Get() + stroke)
		c.Emit(row{"count", e.Key, 0, strings.Count(tally.Get(), stroke)})
		return nil
	})
}

// useLargeRuns puts a job on hashstore whose runs are many blocks long, and whose values are not.
func (r *rig) useLargeRuns() {
	r.use(hashstore.New())
	r.in = newFeed(r.hooks, 3, length, 1000)
	r.count = bulkyCounts
	r.cfg.MaxParallelism = 6
	r.cfg.Checkpoints.Retain = 1
}

// A bucket is remote storage that gives only whole objects. It notes which it is given.
type bucket struct {
	remoteStorage
	mu      sync.Mutex
	created []string
}

func (b *bucket) Create(ctx context.Context, name string, write func(io.Writer) error) error {
	b.mu.Lock()
	b.created = append(b.created, name)
	b.mu.Unlock()
	return b.remoteStorage.Create(ctx, name, write)
}

// uploads returns how often a store's file has been uploaded, for whichever checkpoint.
func (b *bucket) uploads(segment string) (n int) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for _, name := range b.created {
		if strings.HasSuffix(name, segment) {
			n++
		}
	}
	return n
}

// A rangedBucket gives ranges too.
type rangedBucket struct {
	*bucket
	ranges storage.RangeReader
	// gate, unless it is nil, holds back until it is closed the reads that are too large for a lookup.
	gate chan struct{}
	held atomic.Int64
}

func (b *rangedBucket) ReadRange(ctx context.Context, name string, p []byte, offset int64) error {
	if b.gate != nil && int64(len(p)) > 3*threshold.Default().Hashstore.Block {
		b.held.Add(1)
		defer b.held.Add(-1)
		select {
		case <-b.gate:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	if err := b.hooks.pass("read range"); err != nil {
		return err
	}
	return b.ranges.ReadRange(ctx, name, p, offset)
}

func (r *rig) useBucket() *bucket {
	b := &bucket{remoteStorage: remoteStorage{lockedStorage{hookedStorage{r.objects, r.hooks}}}}
	r.cfg.Storage = b
	return b
}

func (r *rig) useRangedBucket() *rangedBucket {
	b := &rangedBucket{bucket: r.useBucket(), ranges: r.objects.(storage.RangeReader)}
	r.cfg.Storage = b
	return b
}

// onEachBucket runs a test with large runs, on remote storage with ranges and without.
func onEachBucket(t *testing.T, test func(*rig, *bucket)) {
	for name, use := range map[string]func(*rig) *bucket{
		"ranges":        func(r *rig) *bucket { return r.useRangedBucket().bucket },
		"whole objects": (*rig).useBucket,
	} {
		t.Run(name, func(t *testing.T) {
			simulate(t, func(r *rig) {
				r.useLargeRuns()
				test(r, use(r))
			})
		})
	}
}

// segmentsOf returns the paths of hashstore's files in a checkpoint, the largest first.
func (r *rig) segmentsOf(id checkpoint.ID) []string {
	r.Helper()
	paths := slices.DeleteFunc(r.filesOf(id), func(name string) bool { return path.Ext(name) != ".runs" })
	equal(r, "the checkpoint has segments", len(paths) > 0, true)
	slices.SortFunc(paths, func(a, b string) int { return len(r.content(b)) - len(r.content(a)) })
	return paths
}

// segmentName returns the name that a store has given the file at a path in a checkpoint.
func segmentName(stored string) string {
	return path.Ext(strings.TrimSuffix(stored, ".runs")) + ".runs"
}

// crashAt leaves a checkpoint at a position, and nothing on the local disk.
func (r *rig) crashAt(position int) checkpoint.ID {
	r.Helper()
	h := r.startAt(position)
	id := r.checkpoint(h)
	r.loseMachine(h)
	return id
}

func (r *rig) loseMachine(h *weir.Handle) {
	r.crash(h)
	r.cfg.ScratchDir = r.TempDir()
}

func TestRescaleOnHashstoreUploadsNoInheritedFile(t *testing.T) {
	for _, how := range []string{"in place", "on another machine"} {
		t.Run(how, func(t *testing.T) {
			onEachBucket(t, func(r *rig, b *bucket) {
				h := r.startAt(0)
				var inherited []string
				for i, parallelism := range []int{3, 1} {
					position := 150 * (i + 1)
					r.advance(position)
					before := r.segmentsOf(r.checkpoint(h))
					inherited = append(inherited, before...)
					if how == "in place" {
						r.must(h.Rescale(r.Context(), parallelism))
					} else {
						r.loseMachine(h)
						r.cfg.Parallelism = parallelism
						h = r.startAt(position)
					}
					// A store that had rewritten its share would name other files.
					after := r.segmentsOf(r.checkpoint(h))
					equal(r, "the largest file is still in use", slices.Contains(after, before[0]), true)
				}
				equal(r, "restarts", r.complete(h).Restarts, 0)
				for _, stored := range inherited {
					equal(r, "uploads of "+stored, b.uploads(segmentName(stored)), 1)
				}
				r.wantTidy()
			})
		})
	}
}

func TestResumeOnHashstoreRunsBeforeItsStateHasArrived(t *testing.T) {
	simulate(t, func(r *rig) {
		r.useLargeRuns()
		b := r.useRangedBucket()
		position := 250
		latest := r.crashAt(position)
		largest := r.segmentsOf(latest)[0]
		b.gate = make(chan struct{})

		resume := func() *weir.Handle {
			h := r.startAt(position)
			equal(r, "resumed", h.Status().Resumed, latest)
			for range 3 {
				position += 3
				r.advance(position)
				latest = r.checkpoint(h)
				settle()
				equal(r, "downloads are held back", b.held.Load() > 0, true)
				counts := slices.DeleteFunc(r.results.visible(), func(x row) bool { return x.Kind != "count" })
				equal(r, "counts committed", len(counts), 3*position)
				// The checkpoint that the downloads began from is swept, but its files must stay.
				equal(r, "checkpoints kept", len(r.list(snapshot.MetadataFolder)), 1)
				equal(r, "the largest file is still in use", slices.Contains(r.segmentsOf(latest), largest), true)
			}
			return h
		}
		h := resume()
		equal(r, "restarts before the crash", h.Status().Restarts, 0)
		r.loseMachine(h)
		r.cfg.Parallelism = 3
		h = resume()

		close(b.gate)
		equal(r, "restarts", r.complete(h).Restarts, 0)
		equal(r, "uploads of "+largest, b.uploads(segmentName(largest)), 1)
		r.wantTidy()
	})
}

func TestResumeOnHashstoreOutlastsAFailedDownload(t *testing.T) {
	onEachBucket(t, func(r *rig, _ *bucket) {
		id := r.crashAt(200)
		r.on("read range", nth(1, fail))
		r.on("open data", nth(1, fail))
		status := r.finish()
		equal(r, "resumed", status.Resumed, id)
		equal(r, "it has restarted", status.Restarts > 0, true)
		r.wantTidy()
	})
}

// damages change the contents of a segment. Part of one is garbage that nobody reads, so a bit
// flips in each value.
var damages = map[string]func([]byte) []byte{
	"truncated": func(content []byte) []byte { return content[:len(content)/2] },
	"flipped bits": func(content []byte) []byte {
		for i := 1 << 10; i < len(content); i += 2 << 10 {
			content[i] ^= 1
		}
		return content
	},
}

func TestDamagedSegmentInACheckpointEndsTheJob(t *testing.T) {
	for _, name := range []string{"missing", "truncated", "flipped bits"} {
		test := func(r *rig) {
			file := r.segmentsOf(r.crashAt(200))[0]
			content := r.content(file)
			r.remove(file)
			if damage, ok := damages[name]; ok {
				r.must(r.objects.Create(r.Context(), file, func(w io.Writer) error {
					_, err := w.Write(damage(content))
					return err
				}))
			}
			before := r.output()
			// Outages use up no restarts, so a job that took the damage for one would never end.
			r.on("recover", nth(20, func() error { return errCrash }))
			for range 2 {
				status, err := r.run()
				r.wantError(err, snapshot.ErrDamaged, path.Base(file))
				equal(r, "restarts", status.Restarts, 0)
				r.wantRows(before)
			}
		}
		t.Run(name, func(t *testing.T) {
			onEachBucket(t, func(r *rig, _ *bucket) { test(r) })
			t.Run("folder", func(t *testing.T) {
				simulate(t, func(r *rig) {
					r.useLargeRuns()
					r.useFolder()
					test(r)
				})
			})
		})
	}
}

// localCopy returns where a store has a segment, whether it came whole or by ranges.
func (r *rig) localCopy(segment string) (found string) {
	r.Helper()
	r.must(filepath.WalkDir(r.cfg.ScratchDir, func(file string, _ fs.DirEntry, err error) error {
		if strings.HasPrefix("."+filepath.Base(file), segment) {
			found = file
		}
		return err
	}))
	equal(r, "a store has "+segment, found != "", true)
	return found
}

func TestDamagedDownloadOfASegmentHealsByARestart(t *testing.T) {
	for name, damage := range damages {
		t.Run(name, func(t *testing.T) {
			onEachBucket(t, func(r *rig, _ *bucket) {
				segment := segmentName(r.segmentsOf(r.crashAt(200))[0])
				h := r.startAt(200)
				// The file changes in place, under the store's mapping and under each of its names.
				file := r.localCopy(segment)
				content, err := os.ReadFile(file)
				r.must(err)
				r.must(os.WriteFile(file, damage(content), 0o600))

				status := r.complete(h)
				equal(r, "restarts", status.Restarts, 1)
				r.wantError(status.Err, nil, segment[1:], "damaged")
				equal(r, "the checkpoint is blamed", errors.Is(status.Err, snapshot.ErrDamaged), false)
			})
		})
	}
}

package output

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"math/rand/v2"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/weir/weir/checkpoint"
	"github.com/weir/weir/connector/file/internal/compression"
	"github.com/weir/weir/connector/file/internal/format"
	"github.com/weir/weir/internal/testing/testutil"
	"github.com/weir/weir/restart"
	"github.com/weir/weir/storage"
)

// A lake drives a folder as the engine does, with spoolers. A line starts with the digit of its hour.
type lake struct {
	t       *testing.T
	folder  Folder
	store   *fakeStore // It is nil for a disk.
	start   Start
	rolling Rolling
	limits  Limits
	writers []*Spooler[string]
	seq     uint64
	pending []Txn
	// isFlat says that the folder is one for a [Writer], which has no partitions.
	isFlat bool
}

var byHour = []Level[string]{{Name: "hour", Length: time.Hour, Time: func(line string) time.Time { return hour(int(line[0] - '0')) }}}

func hour(n int) time.Time { return time.Unix(0, 0).Add(time.Duration(n) * time.Hour) }

func hourFolder(n int) string { return fmt.Sprintf("hour=1970-01-01T%02d%%3A00", n) }

func newLakeAt(ctx context.Context, t *testing.T, dir string) *lake {
	l := &lake{t: t, start: Start{Job: "job", Sink: "sink", Lineage: "x"}, rolling: Rolling{MaxBytes: 1 << 20, Age: time.Hour}, limits: DefaultLimits}
	l.folder = testutil.Must(Open(ctx, dir, nil))
	t.Cleanup(l.closeWriters)
	return l
}

func newDiskLake(t *testing.T) *lake {
	return newLakeAt(t.Context(), t, filepath.Join(t.TempDir(), "out"))
}

func newBucketLake(t *testing.T) *lake {
	store := newFakeStore()
	l := newLakeAt(storage.WithSchemes(t.Context(), []storage.Scheme{store}), t, "fake://bucket/out")
	l.store = store
	return l
}

func onEachMedium(t *testing.T, test func(t *testing.T, newLake func(*testing.T) *lake)) {
	for medium, newLake := range map[string]func(*testing.T) *lake{"disk": newDiskLake, "bucket": newBucketLake} {
		t.Run(medium, func(t *testing.T) {
			t.Parallel()
			test(t, newLake)
		})
	}
}

func (l *lake) closeWriters() {
	for _, w := range l.writers {
		must(l.t, w.Close())
	}
	l.writers = nil
}

func (l *lake) restart(subtasks int) error {
	l.closeWriters()
	l.start.Epoch++
	l.seq = 0
	for subtask := range subtasks {
		l.writers = append(l.writers, NewSpooler(l.folder, l.start, subtask, l.rolling, l.limits, format.LinesEncoding(), byHour))
	}
	return l.folder.Recover(l.start, nil, l.pending)
}

// checkpoint deals lines out to the writers and completes a checkpoint, but does not commit it.
func (l *lake) checkpoint(last bool, lines ...string) error {
	for i, line := range lines {
		if err := l.writers[i%len(l.writers)].Write(line); err != nil {
			return err
		}
	}
	id := checkpoint.ID{Epoch: l.start.Epoch, Seq: l.seq + 1}
	var txns []Txn
	for subtask, w := range l.writers {
		prepared, _, err := w.Prepare(last)
		if err != nil {
			return err
		}
		txns = append(txns, Txn{l.start.Lineage, id, subtask, prepared})
	}
	l.seq++
	l.start.Resumed = id
	l.pending = txns
	return nil
}

func (l *lake) commit(lines ...string) {
	l.t.Helper()
	must(l.t, l.checkpoint(false, lines...))
	must(l.t, l.folder.Commit(l.pending))
}

// settle is commit, and another once the conversions have ended.
func (l *lake) settle(lines ...string) {
	l.t.Helper()
	l.commit(lines...)
	for _, w := range l.writers {
		must(l.t, w.collect(len(w.closed)))
	}
	l.commit()
}

// all returns what is in the folder, by name.
func (l *lake) all() map[string]string {
	contents := map[string]string{}
	if l.store != nil {
		defer l.store.lock()()
		for key, content := range l.store.objects {
			contents[strings.TrimPrefix(key, "out/")] = content
		}
		for ticket, u := range l.store.uploads {
			contents[".upload "+ticket] = u.content
		}
		return contents
	}
	folder := os.DirFS(l.folder.Dir)
	_ = fs.WalkDir(folder, ".", func(name string, _ fs.DirEntry, _ error) error {
		if content, err := fs.ReadFile(folder, name); err == nil {
			contents[name] = string(content)
		}
		return nil
	})
	return contents
}

func (l *lake) names(matches func(name string) bool) []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(l.all())), func(name string) bool { return !matches(name) })
}

func (l *lake) markers() (folders []string) {
	for _, name := range l.names(func(name string) bool { return path.Base(name) == markerName }) {
		folders = append(folders, path.Dir(name))
	}
	return folders
}

// leftovers returns all that is out of sight, but for the ledger.
func (l *lake) leftovers() []string {
	return l.names(func(name string) bool {
		return name[0] == '.' && !strings.Contains(name, "ledger") && name != ".weir/lock"
	})
}

func (l *lake) remove(name string) {
	if l.store != nil {
		defer l.store.lock()()
		delete(l.store.objects, "out/"+name)
	} else {
		must(l.t, os.Remove(filepath.Join(l.folder.Dir, name)))
	}
}

// consume takes the visible files away, and returns the lines of each.
func (l *lake) consume() (files [][]string) {
	l.t.Helper()
	all := l.all()
	for _, name := range l.names(func(name string) bool { return name[0] != '.' && strings.HasPrefix(path.Base(name), "part-") }) {
		lines := strings.Fields(textOf(l.t, all[name]))
		for _, line := range lines {
			if folder := hourFolder(int(line[0] - '0')); path.Dir(name) != folder && !l.isFlat {
				l.t.Fatalf("%s has the line %q, which belongs in %s", name, line, folder)
			}
		}
		files = append(files, lines)
		l.remove(name)
	}
	return files
}

func (l *lake) expectRefusal(want string) {
	l.t.Helper()
	before := l.all()
	if err := l.restart(1); !restart.IsPermanent(err) || !strings.Contains(err.Error(), want) {
		l.t.Fatalf("got %v, want a permanent error with %q", err, want)
	}
	testutil.Equal(l.t, l.all(), before)
}

// confirmTaken reports whether err asks if a consumer has taken a file, and answers yes as a user would.
func (l *lake) confirmTaken(err error) bool {
	m := regexp.MustCompile(`if a consumer has taken the file, delete fake://bucket/out/(\S+);`).FindStringSubmatch(err.Error())
	if m != nil {
		l.remove(m[1])
	}
	return m != nil
}

// A consumer takes the visible files after every crash, so one that was published twice, or early, shows.
func TestSpoolerCrashAtEveryStep(t *testing.T) {
	batches := [][]string{{"1a", "2a", "1b", "1c"}, {"2b", "1d", "1e", "3a"}, {"2c"}, {"3b", "1f"}}
	errCrash := errors.New("crash")
	onEachMedium(t, func(t *testing.T, newLake func(*testing.T) *lake) {
		for first, crashed := int64(1), true; crashed; first++ {
			l := newLake(t)
			l.rolling.MaxBytes = 9
			l.limits.BufferBytes = 5
			l.limits.SegmentBytes = 1
			var steps atomic.Int64
			l.folder.beforeChange = func() error {
				// The second crash falls on varying steps of the recovery.
				if step := steps.Add(1); step == first || step == first+1+first%16 {
					return errCrash
				}
				return nil
			}
			done := 0
			attempt := func() error {
				err := l.restart(1 + int(l.start.Epoch+uint64(first))%2)
				for err == nil && done < len(batches) {
					last := done == len(batches)-1
					for _, w := range l.writers {
						w.Watermark(hour(done))
						if last {
							w.Watermark(hour(9))
						}
					}
					if err = l.checkpoint(last, batches[done]...); err == nil {
						done++
						err = l.folder.Commit(l.pending)
					}
				}
				return err
			}
			var got []string
			for err := errCrash; err != nil; {
				if err = attempt(); err != nil && !errors.Is(err, errCrash) && !l.confirmTaken(err) {
					t.Fatalf("after a crash at step %d: %v", first, err)
				}
				got = append(got, slices.Concat(l.consume()...)...)
				for _, line := range got {
					if !slices.Contains(slices.Concat(batches[:done]...), line) {
						t.Fatalf("after a crash at step %d, %q shows before its checkpoint", first, line)
					}
				}
			}
			testutil.Equal(t, testutil.Sorted(got), testutil.Sorted(slices.Concat(batches...)))
			testutil.Equal(t, l.markers(), []string{hourFolder(1), hourFolder(2), hourFolder(3)})
			testutil.Equal(t, l.leftovers(), nil)
			crashed = steps.Load() >= first
		}
	})
}

func TestFilesOutlastCheckpointsUntilTheyAreFullOrOld(t *testing.T) {
	onEachMedium(t, func(t *testing.T, newLake func(*testing.T) *lake) {
		synctest.Test(t, func(t *testing.T) {
			l := newLake(t)
			l.rolling.MaxBytes = 9
			must(t, l.restart(1))
			l.settle("1a", "2a")
			l.settle("1b")
			testutil.Equal(t, l.consume(), nil)
			l.settle("1c", "1d")
			testutil.Equal(t, l.consume(), [][]string{{"1a", "1b", "1c"}})
			time.Sleep(time.Hour)
			l.settle()
			testutil.Equal(t, l.consume(), [][]string{{"1d"}, {"2a"}})
			testutil.Equal(t, l.leftovers(), nil)
		})
	})
}

func TestCompressedFilesReachTheirSize(t *testing.T) {
	onEachMedium(t, func(t *testing.T, newLake func(*testing.T) *lake) {
		l := newLake(t)
		l.rolling = Rolling{MaxBytes: 20_000, Age: time.Hour, Compression: compression.Zstd}
		must(t, l.restart(1))
		random := rand.New(rand.NewPCG(1, 2))
		for range 60 {
			lines := make([]string, 500)
			for i := range lines {
				lines[i] = fmt.Sprintf("1%040d", random.Uint32())
			}
			l.settle(lines...)
		}
		all, names := l.all(), l.names(func(name string) bool { return strings.HasSuffix(name, ".txt.zst") && name[0] != '.' })
		if len(names) < 4 {
			t.Fatalf("there are only the files %q", names)
		}
		// The first file teaches the writer how well the records compress.
		for _, name := range names[2:] {
			if size := len(all[name]); size < 15_000 || size > 25_000 {
				t.Errorf("%s has %d bytes", name, size)
			}
		}
	})
}

func TestPeriodIsMarkedOnceAllSubtasksHavePassedIt(t *testing.T) {
	onEachMedium(t, func(t *testing.T, newLake func(*testing.T) *lake) {
		l := newLake(t)
		must(t, l.restart(2))
		l.settle("1a", "1b", "2a")
		l.writers[0].Watermark(hour(2).Add(-time.Millisecond))
		l.writers[1].Watermark(hour(2).Add(-2 * time.Millisecond))
		l.settle()
		testutil.Equal(t, l.consume(), [][]string{{"1a"}})
		testutil.Equal(t, l.markers(), nil)

		l.writers[1].Watermark(hour(2))
		l.settle()
		testutil.Equal(t, l.consume(), [][]string{{"1b"}})
		testutil.Equal(t, l.markers(), []string{hourFolder(1)})

		// Late records wait for company, but no longer than the next period.
		l.settle("1late", "0late")
		testutil.Equal(t, l.consume(), nil)
		l.writers[0].Watermark(hour(3))
		l.writers[1].Watermark(hour(3))
		l.settle()
		testutil.Equal(t, l.consume(), [][]string{{"0late"}, {"1late"}, {"2a"}})
		testutil.Equal(t, l.markers(), []string{hourFolder(0), hourFolder(1), hourFolder(2)})
	})
}

func TestSpoolKeepsToItsLimits(t *testing.T) {
	onEachMedium(t, func(t *testing.T, newLake func(*testing.T) *lake) {
		for _, limits := range []Limits{{64, 4, 1 << 20, 1000, 1 << 20, 1}, {64, 4, 1 << 20, 1 << 20, 20, 1}, {64, 4, 100, 1 << 20, 1 << 20, 1}} {
			l := newLake(t)
			l.limits = limits
			must(t, l.restart(1))
			var want []string
			for i := range 300 {
				line := fmt.Sprint(1+i%3, "-", i)
				must(t, l.writers[0].Write(line))
				want = append(want, line)
				w := l.writers[0]
				largest := slices.MaxFunc(append(slices.Clone(w.unfinished), new(spooled)), func(a, b *spooled) int { return int(a.Size - b.Size) })
				if w.scratch.end-w.needed() > limits.SpoolBytes || w.runs > limits.Runs || w.spans > limits.BufferSpans || largest.Size > limits.PartBytes+8 {
					t.Fatalf("with %+v, it has %d bytes, %d runs, %d spans and a part of %d bytes", limits, w.scratch.end-w.needed(), w.runs, w.spans, largest.Size)
				}
			}
			l.commit()
			must(t, l.restart(1))
			testutil.Equal(t, testutil.Sorted(slices.Concat(l.consume()...)), testutil.Sorted(want))
		}
	})
}

func TestSegmentsThatAreWrittenAheadCountOnlyWithTheirCheckpoint(t *testing.T) {
	onEachMedium(t, func(t *testing.T, newLake func(*testing.T) *lake) {
		l := newLake(t)
		l.limits.BufferBytes = 1
		l.limits.SegmentBytes = 1
		must(t, l.restart(1))
		l.commit("1a")
		l.commit("1b")
		l.commit("1c", "1d")
		must(t, l.writers[0].Write("1lost"))
		must(t, l.writers[0].segments.await())
		testutil.Equal(t, len(l.leftovers()), 5)
		must(t, l.restart(1))
		testutil.Equal(t, l.consume(), [][]string{{"1a", "1b", "1c", "1d"}})
		testutil.Equal(t, l.leftovers(), nil)
	})
}

func TestLostSpoolIsRefused(t *testing.T) {
	onEachMedium(t, func(t *testing.T, newLake func(*testing.T) *lake) {
		for lost := range 3 {
			l := newLake(t)
			must(t, l.restart(1))
			l.commit("1a")
			l.commit("1b")
			l.commit("1c")
			// This segment is beyond the checkpoint, and must not make up for the lost one.
			pending, resumed := l.pending, l.start.Resumed
			must(t, l.checkpoint(false, "1d"))
			l.pending, l.start.Resumed = pending, resumed
			l.remove(l.names(func(name string) bool { return strings.HasSuffix(name, segmentSuffix) })[lost])
			l.expectRefusal("a part of the spool of part-x-")
		}
	})
}

func TestDamagedSpoolIsRefused(t *testing.T) {
	onEachMedium(t, func(t *testing.T, newLake func(*testing.T) *lake) {
		for at := range frameHeaderSize + len("1a\n") {
			l := newLake(t)
			must(t, l.restart(1))
			l.commit("1a")
			name := l.names(func(name string) bool { return strings.HasSuffix(name, segmentSuffix) })[0]
			content := []byte(l.all()[name])
			content[at] ^= 0x40
			if l.store != nil {
				l.store.objects["out/"+name] = string(content)
			} else {
				must(t, os.WriteFile(filepath.Join(l.folder.Dir, name), content, 0o666))
			}
			l.expectRefusal("is damaged")
		}
	})
}

func TestRewindPublishesWhatWasStillSpooled(t *testing.T) {
	onEachMedium(t, func(t *testing.T, newLake func(*testing.T) *lake) {
		l := newLake(t)
		must(t, l.restart(1))
		l.commit("1a", "2a")
		pending, resumed := l.pending, l.start.Resumed
		l.writers[0].Watermark(hour(2))
		l.settle("1b", "2b")
		l.pending = pending
		l.start = Start{Job: "job", Sink: "sink", Lineage: "y", Ancestors: []string{"x"}, Epoch: 1, Resumed: resumed}
		l.expectRefusal("would repeat it")
		l.start.Rewound = true
		must(t, l.restart(1))
		testutil.Equal(t, l.consume(), [][]string{{"1a", "1b"}, {"2a"}})
		testutil.Equal(t, l.leftovers(), nil)
	})
}

// A restore dies at each step of its recovery, and the operator tries another checkpoint folder, or goes back.
func TestRecoveryThatIsGivenUpLosesNothing(t *testing.T) {
	onEachMedium(t, func(t *testing.T, newLake func(*testing.T) *lake) {
		for round, reached := 2, true; reached; round++ {
			l := newLake(t)
			l.rolling.MaxBytes = 6
			must(t, l.restart(1))
			l.commit("1a")
			earlier, earlierID := l.pending, l.start.Resumed
			must(t, l.writers[0].Write("1b"))
			must(t, l.writers[0].collect(1))
			must(t, l.checkpoint(false, "2a"))
			l.closeWriters()

			dying := dyingAt(l.folder, int64(round/2))
			l.start = Start{Job: "job", Sink: "sink", Lineage: "y", Ancestors: []string{"x"}, Epoch: 1, Resumed: l.start.Resumed}
			reached = dying.Recover(l.start, nil, l.pending) != nil
			l.start.Lineage = "z"
			want := []string{"1a", "1b", "2a"}
			if round%2 == 1 {
				l.pending, l.start.Resumed, l.start.Rewound = earlier, earlierID, true
				want = want[:1]
			}
			must(t, l.restart(1))
			// After a rewind, later records may have been published too.
			got := slices.Concat(l.consume()...)
			if len(got) < len(want) || !slices.Equal(got[:len(want)], want) || len(slices.Compact(got)) != len(got) {
				t.Fatalf("in round %d the output is %q, and should have %q", round, got, want)
			}
		}
	})
}

func TestAnotherRunsPartitionsAreRefused(t *testing.T) {
	onEachMedium(t, func(t *testing.T, newLake func(*testing.T) *lake) {
		l := newLake(t)
		must(t, l.restart(1))
		must(t, l.checkpoint(true, "1a"))
		must(t, l.folder.Commit(l.pending))
		l.start, l.pending = Start{Job: "job", Sink: "sink", Lineage: "y"}, nil
		l.expectRefusal("the output of another run, such as " + hourFolder(1) + "/part-x-")
	})
}

// An earlier start is frozen at each step of its recovery in turn, while a later one does all of its own.
// On a disk, the lock keeps the two apart.
func TestStaleRecoveryInABucketDoesNoHarm(t *testing.T) {
	onEachMedium(t, func(t *testing.T, newLake func(*testing.T) *lake) {
		for round, reached := 2, true; reached; round++ {
			// The later start may die before it has a checkpoint of its own.
			at, goesOn := round/2, round%2 == 0
			l := newLake(t)
			if l.store == nil {
				return
			}
			l.rolling.MaxBytes = 6
			must(t, l.restart(1))
			must(t, l.writers[0].Write("1a"))
			must(t, l.writers[0].Write("1b"))
			must(t, l.writers[0].collect(1))
			must(t, l.checkpoint(false, "2a", "3a"))
			l.start.Epoch++
			stale, staleStart := l.folder, l.start
			var got [][]string
			want := [][]string{{"1a", "1b"}, {"2a"}, {"3a"}}
			var frozen sync.Mutex
			steps := 0
			stale.beforeChange = func() error {
				frozen.Lock()
				defer frozen.Unlock()
				if steps++; steps == at {
					must(t, l.restart(1))
					got = l.consume()
					if goesOn {
						l.commit("4a")
						want = append(want, []string{"4a"})
					}
				}
				return nil
			}
			_ = stale.Recover(staleStart, nil, l.pending) // It may well be refused.
			reached = steps >= at
			if reached {
				must(t, l.restart(1))
				testutil.Equal(t, append(got, l.consume()...), want)
			}
		}
	})
}

package output

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/weir/weir/checkpoint"
	"github.com/weir/weir/connector/file/internal/compression"
	"github.com/weir/weir/connector/file/internal/format"
	"github.com/weir/weir/restart"
)

// A job drives a folder as the engine does, with one writer.
type job struct {
	folder  Folder
	start   Start
	rolling Rolling
	writer  *Writer[string]
	seq     uint64
	pending []Txn // those of the last checkpoint, which is start.Resumed
}

func newJob(dir, lineage string) *job {
	return &job{folder: Folder{Dir: dir, ctx: context.Background()}, start: Start{Job: "job", Sink: "sink", Lineage: lineage}, rolling: Rolling{MaxBytes: 1 << 20}}
}

// restart does not close the old writer, as after a kill.
func (j *job) restart() error {
	j.start.Epoch, j.seq = j.start.Epoch+1, 0
	j.writer = NewWriter(j.folder, j.start, 0, j.rolling, format.LinesEncoding())
	return j.folder.Recover(j.start, nil, j.pending)
}

// checkpoint writes lines and completes a checkpoint, but does not commit it.
func (j *job) checkpoint(last bool, lines ...string) error {
	for _, line := range lines {
		if err := j.writer.Write(line); err != nil {
			return err
		}
	}
	prepared, _, err := j.writer.Prepare(last)
	if err == nil {
		j.seq++
		j.start.Resumed = checkpoint.ID{Epoch: j.start.Epoch, Seq: j.seq}
		j.pending = []Txn{{Lineage: j.start.Lineage, Checkpoint: j.start.Resumed, Prepared: prepared}}
	}
	return err
}

func (j *job) commit(lines ...string) error {
	if err := j.checkpoint(false, lines...); err != nil {
		return err
	}
	return j.folder.Commit(j.pending)
}

func started(t *testing.T, dir, lineage string) *job {
	t.Helper()
	j := newJob(dir, lineage)
	must(t, j.restart())
	return j
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func files(t *testing.T, dir, pattern string) map[string]string {
	t.Helper()
	paths, err := filepath.Glob(filepath.Join(dir, pattern))
	must(t, err)
	contents := map[string]string{}
	for _, path := range paths {
		data, _ := os.ReadFile(path) // a folder counts as empty
		contents[path] = string(data)
	}
	return contents
}

// textOf unpacks the content of a compressed file.
func textOf(t *testing.T, content string) string {
	t.Helper()
	method := compression.Of(content)
	if method == nil {
		return content
	}
	r, err := method.NewReader(strings.NewReader(content))
	must(t, err)
	text, err := io.ReadAll(r)
	must(t, err)
	return string(text)
}

// consume takes the visible files away, and returns their contents in order of name.
func consume(t *testing.T, dir string) (contents []string) {
	t.Helper()
	found := files(t, dir, "part-*")
	for _, path := range slices.Sorted(maps.Keys(found)) {
		contents = append(contents, textOf(t, found[path]))
		must(t, os.Remove(path))
	}
	return contents
}

func expectOutput(t *testing.T, dir string, want ...string) {
	t.Helper()
	if got := consume(t, dir); !slices.Equal(got, want) {
		t.Fatalf("got files %q, want %q", got, want)
	}
}

func expectRefusal(t *testing.T, j *job, want string) {
	t.Helper()
	look := func() string { return fmt.Sprint(files(t, j.folder.Dir, "*"), files(t, j.folder.Dir, ".weir/*")) }
	before := look()
	if err := j.restart(); !restart.IsPermanent(err) || !strings.Contains(err.Error(), want) {
		t.Fatalf("got %v, want a permanent error with %q", err, want)
	}
	if after := look(); after != before {
		t.Fatalf("the refusal changed %s to %s", before, after)
	}
}

// A consumer takes the visible files after every crash, so a file that was
// published twice, or early, shows as repeated lines.
func TestCrashAtEveryStep(t *testing.T) {
	batches := [][]string{{"a", "b", "c"}, {"d", "e"}}
	errCrash := errors.New("crash")
	for name, rolling := range map[string]Rolling{
		"plain":      {MaxBytes: 4},
		"plain, old": {MaxBytes: 4, Age: time.Hour},
		"gzip, old":  {MaxBytes: 1 << 20, Age: time.Hour, Compression: compression.Gzip},
		"zstd, old":  {MaxBytes: 1 << 20, Age: time.Hour, Compression: compression.Zstd},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			for first, crashed := 1, true; crashed; first++ {
				j := newJob(filepath.Join(t.TempDir(), "out"), "x")
				j.rolling = rolling
				steps, done := 0, 0
				j.folder.beforeChange = func() error {
					// The second crash falls on varying steps of the recovery.
					steps++
					if steps == first || steps == first+1+first%8 {
						return errCrash
					}
					return nil
				}
				attempt := func() error {
					err := j.restart()
					for err == nil && done < len(batches) {
						err = j.checkpoint(done == len(batches)-1, batches[done]...)
						if err == nil {
							done++
							err = j.folder.Commit(j.pending)
						}
					}
					return err
				}
				var got []string
				for err := attempt(); err != nil; err = attempt() {
					if !errors.Is(err, errCrash) {
						t.Fatalf("after a crash at step %d: %v", first, err)
					}
					got = append(got, consume(t, j.folder.Dir)...)
				}
				got = append(got, consume(t, j.folder.Dir)...)
				if left, _ := j.folder.medium().leftovers(); strings.Join(got, "") != "a\nb\nc\nd\ne\n" || slices.Contains(got, "") || len(left) > 0 {
					t.Fatalf("crash at step %d: published %q, left %q", first, got, left)
				}
				crashed = steps >= first
			}
		})
	}
}

func TestNothingIsVisibleBeforeItsCommit(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "late")
	j := started(t, dir, "x")
	must(t, j.commit())
	if _, err := os.Stat(dir); err == nil {
		t.Fatal("a sink that never wrote made its folder")
	}
	must(t, j.checkpoint(false, "a"))
	must(t, j.writer.Write("unprepared"))
	must(t, j.writer.Close())
	if got, want := files(t, dir, "*part*"), map[string]string{filepath.Join(dir, ".part-x-000001-0000-000000000.txt"): "a\n"}; !maps.Equal(got, want) {
		t.Fatalf("got %q, want %q", got, want)
	}
	must(t, j.folder.Commit(j.pending))
	expectOutput(t, dir, "a\n")
}

func TestFilesRollByAge(t *testing.T) {
	dir := t.TempDir()
	synctest.Test(t, func(t *testing.T) {
		j := newJob(dir, "x")
		j.rolling.Age = time.Minute
		must(t, j.restart())
		must(t, j.commit("a"))
		must(t, j.commit("b"))
		expectOutput(t, dir)
		<-time.After(time.Minute) // simulated
		must(t, j.commit())
		expectOutput(t, dir, "a\nb\n")

		must(t, j.commit("c"))
		must(t, j.writer.Write(strings.Repeat("x", flushBytes)))
		must(t, j.restart())
		expectOutput(t, dir, "c\n")
	})
}

func TestCompressedFilesAreCutBackWholeAndRollByTheirOwnSize(t *testing.T) {
	for _, method := range []*compression.Method{compression.Gzip, compression.Zstd} {
		const limit = 300 << 10
		j := newJob(t.TempDir(), "x")
		j.rolling = Rolling{MaxBytes: limit, Age: time.Hour, Compression: method}
		must(t, j.restart())
		random := rand.New(rand.NewPCG(1, 0))
		line := func() string { return fmt.Sprint("a line that repeats much, and then ", random.Uint64()) }
		var want strings.Builder
		for _, n := range []int{1, 0, 50_000, 3} {
			lines := make([]string, n)
			for i := range lines {
				lines[i] = line()
				want.WriteString(lines[i] + "\n")
			}
			must(t, j.commit(lines...))
		}
		for range 6000 {
			must(t, j.writer.Write(line()))
		}
		must(t, j.restart())
		published := files(t, j.folder.Dir, "part-*.txt"+method.Extension)
		first := published[slices.Min(slices.Collect(maps.Keys(published)))]
		if len(published) < 2 || len(first) < limit*3/4 || len(first) > limit*5/4 {
			t.Errorf("%s: there are %d files, and the first has %d bytes", method.Name, len(published), len(first))
		}
		if strings.Join(consume(t, j.folder.Dir), "") != want.String() {
			t.Errorf("%s: the files have other lines than the checkpoints", method.Name)
		}
	}
}

func TestLostStagedFilesAreAnError(t *testing.T) {
	for _, age := range []time.Duration{0, time.Hour} {
		j := newJob(t.TempDir(), "x")
		j.rolling = Rolling{MaxBytes: 4, Age: age}
		must(t, j.restart())
		must(t, j.checkpoint(false, "a", "b", "c"))
		if age > 0 {
			must(t, j.folder.Commit(j.pending))
		}
		staged := disk{j.folder}.staged(j.pending[0].Parts[1].Name)
		must(t, os.Truncate(staged, 1))
		expectRefusal(t, j, "has 1 bytes, but had 2")
		must(t, os.Remove(staged))
		expectRefusal(t, j, "is gone")
	}
}

func TestVisibleFilesAreNeverOverwritten(t *testing.T) {
	j := started(t, t.TempDir(), "x")
	must(t, j.checkpoint(false, "a"))
	must(t, os.WriteFile(disk{j.folder}.visible(j.pending[0].Parts[0]), []byte("mine"), 0o666))
	expectRefusal(t, j, "never overwritten")
}

func TestAnotherRunsFolderIsRefusedUntilItsOutputIsGone(t *testing.T) {
	dir := t.TempDir()
	old := started(t, dir, "old")
	must(t, old.commit("a"))
	fresh := newJob(dir, "fresh")
	expectRefusal(t, fresh, "the output of another run")

	expectOutput(t, dir, "a\n")
	must(t, fresh.restart())
	must(t, fresh.commit("b"))
	if err := old.commit("c"); !restart.IsPermanent(err) {
		t.Errorf("the displaced run got %v", err)
	}
	expectOutput(t, dir, "b\n")
}

func TestTwoSinksCannotShareAFolder(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "out")
	first, second := started(t, dir, "x"), newJob(dir, "x")
	second.start.Sink = "other"
	must(t, second.restart())
	must(t, first.commit("a"))
	if err := second.commit("b"); !restart.IsPermanent(err) {
		t.Errorf("the second sink's first record: got %v", err)
	}
	expectRefusal(t, second, `sinks "sink" and "other" share the folder`)

	second.folder.Dir = filepath.Join(dir, "late")
	must(t, second.restart())
	must(t, second.checkpoint(false, "b"))
	must(t, first.restart())
	must(t, second.restart())
	expectOutput(t, dir, "a\n")
	expectOutput(t, second.folder.Dir, "b\n")
}

func TestAnOlderCheckpointNeedsANewLineage(t *testing.T) {
	for _, age := range []time.Duration{0, time.Hour} {
		dir := t.TempDir()
		j := newJob(dir, "x")
		j.rolling.Age = age
		must(t, j.restart())
		must(t, j.commit("a"))
		saved := *j
		must(t, j.checkpoint(true, "b"))
		must(t, j.folder.Commit(j.pending))
		expectRefusal(t, &saved, "resumes the older 1-1")

		saved.start.Lineage, saved.start.Ancestors, saved.rolling.Age = "y", []string{"x"}, 0
		unasked := saved
		expectRefusal(t, &unasked, "--rewind")
		saved.start.Rewound = true
		fork := saved
		must(t, saved.restart())
		if got := strings.Join(consume(t, dir), ""); got != "a\nb\n" {
			t.Fatalf("got %q", got)
		}
		must(t, saved.restart())
		must(t, saved.commit("c"))
		expectOutput(t, dir, "c\n")

		fork.folder.Dir = t.TempDir()
		must(t, fork.restart())
		must(t, fork.commit("d"))
		expectOutput(t, fork.folder.Dir, "d\n")
	}
}

func TestRecoveryOfOneSubtaskSparesTheOthers(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "out")
	j := started(t, dir, "a")
	// It has its first record only after the restart, under the older epoch.
	idle := NewWriter(j.folder, j.start, 2, j.rolling, format.LinesEncoding())
	busy := NewWriter(j.folder, j.start, 1, j.rolling, format.LinesEncoding())
	must(t, errors.Join(j.writer.Write("lost"), busy.Write("spared")))

	j.start.Epoch++
	must(t, j.folder.Recover(j.start, []int{0}, nil))
	restarted := NewWriter(j.folder, j.start, 0, j.rolling, format.LinesEncoding())
	must(t, errors.Join(restarted.Write("again"), idle.Write("late")))
	for _, w := range []*Writer[string]{restarted, busy, idle} {
		prepared, _, err := w.Prepare(false)
		must(t, err)
		must(t, j.folder.Commit([]Txn{{Lineage: "a", Checkpoint: checkpoint.ID{Epoch: 2, Seq: 1}, Prepared: prepared}}))
	}
	expectOutput(t, dir, "spared\n", "late\n", "again\n")
	if left := files(t, dir, ".part-*"); len(left) > 0 {
		t.Errorf("left over: %v", left)
	}
}

func TestWriterThatWakesCannotAddToAPublishedFile(t *testing.T) {
	dir := t.TempDir()
	j := newJob(dir, "a")
	j.rolling.Age = time.Hour
	must(t, j.restart())
	must(t, j.commit("kept"))
	old := j.writer
	must(t, j.restart())
	must(t, old.Write(strings.Repeat("x", flushBytes)))
	must(t, old.Close())
	expectOutput(t, dir, "kept\n")
}

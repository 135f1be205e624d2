package file_test

import (
	"context"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/weir/weir"
	"github.com/weir/weir/connector/file"
)

func check(t *testing.T, errs ...error) {
	t.Helper()
	for _, err := range errs {
		if err != nil {
			t.Fatal(err)
		}
	}
}

func put(path, text string) error { return os.WriteFile(path, []byte(text), 0o666) }

// A following is a job that follows lines. It runs on a simulated clock.
type following struct {
	*weir.Handle
	log strings.Builder

	mu        sync.Mutex
	committed map[weir.TxnID][]string
}

func follow[P any](t *testing.T, dir string, source weir.Source[string, P]) *following {
	f := &following{committed: map[weir.TxnID][]string{}}
	logger := slog.New(slog.NewTextHandler(&f.log, nil))
	job := weir.NewJob("lines", weir.Config{CheckpointDir: filepath.Join(dir, "checkpoint"), Parallelism: 2, Logger: logger})
	weir.To(weir.From(job, "in", source), "out", weir.CommitFunc(func(_ context.Context, id weir.TxnID, lines []string) error {
		f.mu.Lock()
		defer f.mu.Unlock()
		f.committed[id] = append(f.committed[id], lines...)
		return nil
	}))
	var err error
	f.Handle, err = job.Start(t.Context())
	check(t, err)
	return f
}

// expect stops the job once it has had time to settle, and checks what it has committed.
func (f *following) expect(t *testing.T, want ...string) {
	t.Helper()
	time.Sleep(8 * time.Second)
	check(t, f.Stop())
	var got []string
	for _, lines := range f.committed {
		got = append(got, lines...)
	}
	slices.Sort(got)
	if !slices.Equal(got, want) {
		t.Fatalf("got %q, want %q", got, want)
	}
}

// The first release wrote testdata/v1, which must never be regenerated. Its job had read
// all of the folder, and had seen one file renamed and one deleted.
func TestAJobOfTheFirstReleaseFollowsOn(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		dir := t.TempDir()
		in := func(name string) string { return filepath.Join(dir, "in", name) }
		check(t, os.CopyFS(dir, os.DirFS("testdata/v1")))
		// The copy must not look older than what the checkpoint saw, whatever the clock says.
		later := time.Date(2100, 1, 1, 0, 0, 0, 0, time.UTC)
		check(t, put(in("app.log.1"), "a1\na2\na3\n"), os.Chtimes(in("app.log.1"), later, later), put(in("app.log"), "a4\n"))
		check(t, put(in("renamed"), "r1\nr2\n"), put(in("large"), "l1\nl2\nl3\nl4\nl5\nl6\nl7\n"))
		follow(t, dir, file.Lines(in("")).Follow()).expect(t, "a3", "a4", "l7", "r2")

		check(t, os.Rename(in("renamed"), in("again")), put(in("new"), "d1\n"))
		follow(t, dir, file.Lines(in("")).Follow()).expect(t, "d1")
	})
}

// counting notes how many splits the last listing was given.
type counting[P any] struct {
	weir.Source[string, P]
	known *int
}

func (c counting[P]) Splits(ctx context.Context, known []weir.Split[P]) (weir.Listing[P], error) {
	*c.known = len(known)
	return c.Source.Splits(ctx, known)
}

func TestFilesThatHaveGoneLeaveOneSplitEach(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		dir := t.TempDir()
		in, history := filepath.Join(dir, "in"), filepath.Join(dir, "history")
		check(t, os.Mkdir(in, 0o777), put(history, "history\n"), os.Symlink("nowhere", filepath.Join(in, "link")))
		var known int
		start := func() *following {
			source := weir.Concat(file.Lines(history), file.Lines(in).Follow())
			return follow(t, dir, counting[weir.Either[file.Position, file.Position]]{source, &known})
		}
		f := start()
		for i := range 20 {
			path := filepath.Join(in, fmt.Sprint(i))
			check(t, put(path, fmt.Sprintln(10+i)))
			time.Sleep(2 * time.Second)
			check(t, os.Remove(path))
		}
		f.expect(t, strings.Fields("10 11 12 13 14 15 16 17 18 19 20 21 22 23 24 25 26 27 28 29 history")...)
		if n := strings.Count(f.log.String(), "the link leads nowhere"); n != 1 {
			t.Errorf("the log warns %d times of the link:\n%s", n, &f.log)
		}

		start().expect(t)
		if known > 2+20 {
			t.Errorf("the checkpoint has %d splits", known)
		}
	})
}

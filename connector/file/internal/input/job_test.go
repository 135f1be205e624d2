package input

import (
	"bytes"
	"compress/gzip"
	"context"
	"errors"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/weir/weir/connector/file/internal/compression"
	"github.com/weir/weir/connector/file/internal/format"
	"github.com/weir/weir/restart"
)

// tester is what testing and rapid have in common.
type tester interface {
	Helper()
	Fatalf(format string, args ...any)
}

// A job drives a source as the engine does, with a checkpoint after every step.
type job[T any] struct {
	source  Source[T]
	memory  Memory
	pool    *Pool
	known   []Split
	readers map[string]*Reader[T]

	budget   int // records until the job pauses
	records  []T
	rejects  []string
	warnings []string
}

func newJob[T any](path string, f format.Format[T], err error) *job[T] {
	if err != nil {
		panic(err)
	}
	config := Config{Path: path, MaxRecordBytes: 1 << 20, SplitBytes: 1 << 20}
	return &job[T]{source: Source[T]{Config: config, Format: f}, pool: new(Pool), readers: map[string]*Reader[T]{}}
}

// textJob reads the given columns as text, joined by bars.
func textJob(path string, columns ...string) *job[string] {
	f, err := format.Rows(columns, func(r *format.Row) (string, error) {
		cells := make([]string, len(columns))
		for i := range cells {
			cells[i] = r.Text(i)
		}
		return strings.Join(cells, "|"), nil
	}, format.Options{})
	return newJob(path, f, err)
}

func (j *job[T]) Emit(v T) bool {
	j.records = append(j.records, v)
	j.budget--
	return j.budget != 0
}

func (j *job[T]) Reject(_ string, err error) bool {
	j.rejects = append(j.rejects, err.Error())
	j.budget--
	return j.budget != 0
}

func (j *job[T]) Busy() bool { return true }

func (j *job[T]) list() error {
	listing, err := j.source.Splits(context.Background(), slices.Clone(j.known), &j.memory)
	j.warnings = append(j.warnings, listing.Warnings...)
	j.known = slices.DeleteFunc(j.known, func(k Split) bool { return k.Done && slices.Contains(listing.Forget, k.ID) })
	for _, split := range listing.Splits {
		if i := slices.IndexFunc(j.known, func(k Split) bool { return k.ID == split.ID }); i >= 0 {
			j.known[i].Endless = split.Endless
		} else {
			j.known = append(j.known, split)
		}
	}
	return err
}

// read reads up to n records, or all at hand if n is negative.
func (j *job[T]) read(n int) error {
	j.budget = n
	for i := 0; i < len(j.known) && j.budget != 0; i++ {
		split := &j.known[i]
		if split.Done {
			continue
		}
		r := j.readers[split.ID]
		if r == nil {
			r = j.source.Open(split.Position, j.pool)
			j.readers[split.ID] = r
		}
		err := r.Read(j)
		split.Done = errors.Is(err, io.EOF)
		if err != nil && !split.Done {
			return err
		}
		split.Position = r.Position()
		if split.Done {
			_ = r.Close()
			delete(j.readers, split.ID)
		}
	}
	return nil
}

func (j *job[T]) poll() error {
	if err := j.list(); err != nil {
		return err
	}
	return j.read(-1)
}

// follow polls for a while, which is to be on a simulated clock.
func (j *job[T]) follow(d time.Duration) error {
	const period = 250 * time.Millisecond
	for range d / period {
		if err := j.poll(); err != nil {
			return err
		}
		time.Sleep(period)
	}
	return nil
}

// present returns the known splits but for the notes of gone files.
func (j *job[T]) present() []Split {
	return slices.DeleteFunc(slices.Clone(j.known), func(s Split) bool { return s.Position.GoneAt != 0 })
}

// stop forgets all but the checkpoint.
func (j *job[T]) stop() {
	for _, r := range j.readers {
		_ = r.Close()
	}
	clear(j.readers)
	j.memory, j.pool = Memory{}, new(Pool)
}

// run starts the job, reads up to n records and stops it.
func (j *job[T]) run(n int) error {
	defer j.stop()
	if err := j.list(); err != nil {
		return err
	}
	return j.read(n)
}

// expect checks the records that have arrived since it was last called.
func (j *job[T]) expect(t tester, err error, want ...T) {
	t.Helper()
	if diff := cmp.Diff(want, j.records, cmpopts.EquateEmpty()); err != nil || diff != "" || j.rejects != nil {
		t.Fatalf("error %v, rejects %q, records (-want +got):\n%s", err, j.rejects, diff)
	}
	j.records = nil
}

// simulate runs a subtest on a simulated clock, in a folder of its own.
func simulate(t *testing.T, name string, test func(t *testing.T, dir string)) {
	t.Run(name, func(t *testing.T) {
		t.Parallel()
		synctest.Test(t, func(t *testing.T) { test(t, t.TempDir()) })
	})
}

// follower returns a job that follows lines.
func follower(t *testing.T, path string) *job[string] {
	f, err := format.Lines(format.Options{})
	j := newJob(path, f, err)
	j.source.Follow = true
	t.Cleanup(j.stop)
	return j
}

func expectRefusal(t tester, err error, want string) {
	t.Helper()
	if !restart.IsPermanent(err) || !strings.Contains(err.Error(), want) {
		t.Fatalf("got %v, want a permanent error with %q", err, want)
	}
}

func must(t tester, err error) {
	t.Helper()
	if err != nil {
		t.Fatalf("%v", err)
	}
}

func write(t tester, dir, name, content string) string {
	t.Helper()
	path := filepath.Join(dir, name)
	must(t, os.WriteFile(path, []byte(content), 0o666))
	return path
}

func appendTo(t tester, path, content string) {
	t.Helper()
	f, err := os.OpenFile(path, os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o666)
	must(t, err)
	_, err = f.WriteString(content)
	must(t, errors.Join(err, f.Close()))
}

func zipped(text string) string {
	var buf bytes.Buffer
	w := gzip.NewWriter(&buf)
	w.Name = "original"
	_, _ = io.WriteString(w, text)
	_ = w.Close()
	return buf.String()
}

func zstdOf(text string) string {
	var buf bytes.Buffer
	w, _ := compression.Zstd.NewWriter()
	w.Reset(&buf)
	_, _ = io.WriteString(w, text)
	_ = w.Close()
	return buf.String()
}

// packers has a way to compress for each extension.
var packers = map[string]func(string) string{".gz": zipped, ".zst": zstdOf}

package scheduling

import (
	"context"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/weir/weir"
	"github.com/weir/weir/graph"
	"github.com/weir/weir/internal/testing/testutil"
	"github.com/weir/weir/savepoint"
)

func write(t *testing.T, path, text string) {
	t.Helper()
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		t.Fatal(err)
	}
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
}

// reading notes what each subtask finds in an artifact, or in a file inside it.
func (d *diary) reading(s stream, artifact, inside string, onRecord hooked) stream {
	return hook(s, "reads "+artifact, func(s weir.Scope) hooked {
		s.OnOpen(func(context.Context) error {
			path, err := s.Artifact(artifact)
			if err == nil {
				d.note(string(testutil.Must(os.ReadFile(filepath.Join(path, inside)))))
			}
			return err
		})
		return onRecord
	})
}

func TestArtifactKeepsItsBytesUntilASavepointIsRestored(t *testing.T) {
	dir := t.TempDir()
	model := filepath.Join(dir, "model.txt")
	cfg := weir.Config{CheckpointDir: filepath.Join(dir, "state"), SavepointDir: dir}
	run := func(onRecord hooked) (seen []string, savepoint string) {
		var d diary
		job := newJob(cfg)
		job.Artifact("model", model)
		in := weir.NewInbox[int](job, "in")
		d.reading(in.Stream(), "model", "", onRecord)
		h := start(t, job)
		if err := testutil.Must(in.Push(t.Context(), 1)).Wait(t.Context()); err != nil {
			t.Fatal(err)
		}
		savepoint = testutil.Must(h.StopWithSavepoint(t.Context()))
		return d.read(), savepoint
	}
	cfg.Checkpoints.Interval, cfg.Checkpoints.Retain = 5*time.Millisecond, 1
	write(t, model, "first")
	failed := false
	seen, _ := run(func(int) error {
		write(t, model, "second")
		if !failed {
			failed = true
			return errPlanned
		}
		return nil
	})
	testutil.Equal(t, seen, []string{"first", "first"})

	if err := os.Remove(model); err != nil {
		t.Fatal(err)
	}
	seen, cfg.Restore.Path = run(nil)
	testutil.Equal(t, seen, []string{"first"})

	write(t, model, "third")
	seen, _ = run(nil)
	testutil.Equal(t, seen, []string{"third"})
	testutil.Equal(t, len(testutil.Must(filepath.Glob(filepath.Join(dir, "state", "data", "*.blob")))), 1)
}

func TestFolderReachesEveryWorkerWithEqualFilesStoredOnce(t *testing.T) {
	dir, state := t.TempDir(), t.TempDir()
	write(t, filepath.Join(dir, "a.txt"), "same")
	write(t, filepath.Join(dir, "deep", "b.txt"), "same")
	write(t, filepath.Join(dir, "c.txt"), "other")
	var d, paths diary
	job := newJob(weir.Config{Parallelism: 2, CheckpointDir: state, Workers: []graph.Worker{{Name: "x", Slots: 1}, {Name: "y", Slots: 1}}})
	job.Artifact("words", dir)
	hook(d.reading(numbers(job, "in", 1), "words", "deep/b.txt", nil), "lists", func(s weir.Scope) hooked {
		s.OnOpen(func(context.Context) error {
			path := testutil.Must(s.Artifact("words"))
			paths.note(path)
			d.note(strings.Join(testutil.Must(fs.Glob(os.DirFS(path), "*")), " "))
			return nil
		})
		return nil
	})
	finish(t, start(t, job))
	testutil.Equal(t, testutil.Sorted(d.read()), []string{"a.txt c.txt deep", "a.txt c.txt deep", "same", "same"})
	testutil.Equal(t, len(testutil.Must(filepath.Glob(filepath.Join(state, "data", "*.blob")))), 2)
	if copies := paths.read(); copies[0] == copies[1] {
		t.Errorf("both workers use %s", copies[0])
	}
}

func TestMissingOrDamagedArtifactIsNamed(t *testing.T) {
	dir := t.TempDir()
	run := func(name string) error {
		job := newJob(weir.Config{CheckpointDir: filepath.Join(dir, "state")})
		job.Artifact("model", filepath.Join(dir, "model.txt"))
		new(diary).reading(weir.NewInbox[int](job, "in").Stream(), name, "", nil)
		h := start(t, job)
		if _, err := h.Checkpoint(t.Context()); err != nil {
			return h.Wait()
		}
		return h.Stop()
	}
	testutil.ErrorContains(t, run("model"), `artifact "model"`, "model.txt")
	write(t, filepath.Join(dir, "model.txt"), strings.Repeat("weights ", 10_000))
	testutil.ErrorContains(t, run("other"), `the job has no artifact "other"`)
	if err := run("model"); err != nil {
		t.Fatal(err)
	}
	write(t, testutil.Must(filepath.Glob(filepath.Join(dir, "state", "data", "*.blob")))[0], "wrong")
	testutil.ErrorContains(t, run("model"), `artifact "model"`, "damaged")
}

func TestVerifyAndDryRunFindADamagedArtifact(t *testing.T) {
	model, state := filepath.Join(t.TempDir(), "model.txt"), t.TempDir()
	write(t, model, "weights")
	build := func() *weir.Job {
		job := newJob(weir.Config{CheckpointDir: state})
		job.Artifact("model", model)
		new(diary).reading(weir.NewInbox[int](job, "in").Stream(), "model", "", nil)
		return job
	}
	h := start(t, build())
	testutil.Must(h.Checkpoint(t.Context()))
	if err := h.Stop(); err != nil {
		t.Fatal(err)
	}
	stored := testutil.Must(savepoint.Open(t.Context(), state))
	testutil.Must(stored.Verify(t.Context()))
	testutil.Must(build().DryRun(t.Context()))

	write(t, testutil.Must(filepath.Glob(filepath.Join(state, "data", "*.blob")))[0], "wrong")
	_, err := stored.Verify(t.Context())
	testutil.ErrorContains(t, err, `artifact "model"`, "damaged")
	_, err = build().DryRun(t.Context())
	testutil.ErrorContains(t, err, `artifact "model"`, "damaged")
}

func TestParametersIDAndDescriptions(t *testing.T) {
	var d diary
	job := newJob(weir.Config{ID: "eu-1", Parameters: map[string]string{"limit": "7"}})
	hook(numbers(job, "in", 1), "reads", func(s weir.Scope) hooked {
		limit, _ := s.Parameter("limit")
		if _, ok := s.Parameter("other"); !ok {
			d.note(limit)
		}
		return nil
	}).Describe("applies the limit")
	status := finish(t, start(t, job))
	testutil.Equal(t, d.read(), []string{"7", "7"}) // while the job is built, and in its subtask
	testutil.Equal(t, []string{status.ID, status.Operators[1].Description}, []string{"eu-1", "applies the limit"})
}

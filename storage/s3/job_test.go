package s3_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"maps"
	"net/http"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/minio/minio-go/v7"
	"github.com/minio/minio-go/v7/pkg/signer"

	"github.com/weir/weir"
	"github.com/weir/weir/checkpoint"
	"github.com/weir/weir/connector/file"
	"github.com/weir/weir/execution"
	"github.com/weir/weir/internal/testing/testbackend"
	"github.com/weir/weir/internal/testing/testserver"
	"github.com/weir/weir/restart"
	"github.com/weir/weir/savepoint"
	"github.com/weir/weir/statebackend"
	"github.com/weir/weir/statebackend/memory"
	"github.com/weir/weir/storage"
	"github.com/weir/weir/storage/internal/contract"
	"github.com/weir/weir/storage/s3"
)

// A counter is a job that numbers the repeats of each line. Checkpoints are taken
// only when the test asks.
type counter struct {
	*rig
	cfg     weir.Config
	in, out string
	want    []string
	rounds  int
	log     *os.File
}

func (r *rig) counter(backend statebackend.Backend) *counter {
	log, err := os.Create(filepath.Join(r.TempDir(), "log"))
	r.must(err)
	r.Cleanup(func() { log.Close() })
	c := &counter{rig: r, in: r.TempDir(), out: r.TempDir(), log: log, cfg: weir.Config{
		CheckpointDir:   r.url + "/" + backend.Name(),
		SavepointDir:    r.url + "/savepoints",
		Checkpoints:     checkpoint.Config{Interval: time.Hour},
		Parallelism:     2,
		Backend:         backend,
		RestoreBackends: testbackend.OnDisk(),
		Logger:          slog.New(slog.NewTextHandler(log, &slog.HandlerOptions{Level: slog.LevelDebug})),
	}}
	if backend.OnDisk() {
		c.cfg.StateMemory = 128 << 10 // so that the store has files
	}
	return c
}

// job returns an instance with an empty local disk.
func (c *counter) job() *weir.Job {
	c.cfg.Schemes, c.cfg.ScratchDir = []storage.Scheme{s3.New(c.opts)}, c.TempDir()
	job := weir.NewJob("counter", c.cfg)
	lines := weir.KeyBy(weir.From(job, "lines", file.Lines(c.in).Follow()), func(s string) string { return s })
	weir.To(weir.ProcessFunc(lines, "count", func(c *weir.Context[string, string], n weir.Value[int], line string) error {
		n.Set(n.Get() + 1)
		c.Emit(fmt.Sprint(line, " ", n.Get()))
		return nil
	}), "out", file.LinesSink(c.out))
	return job
}

func (c *counter) start() *weir.Handle {
	h, err := c.job().Start(context.Background())
	c.must(err)
	c.Cleanup(func() { _ = h.Stop() }) // tests that care have asked already
	return h
}

// feed adds each of so many keys once more.
func (c *counter) feed(keys int) {
	c.rounds++
	var text strings.Builder
	for i := range keys {
		fmt.Fprintf(&text, "key-%06d\n", i)
		c.want = append(c.want, fmt.Sprintf("key-%06d %d", i, c.rounds))
	}
	temp := filepath.Join(c.TempDir(), "lines")
	c.must(os.WriteFile(temp, []byte(text.String()), 0o600))
	c.must(os.Rename(temp, filepath.Join(c.in, fmt.Sprint(c.rounds))))
}

func (c *counter) await(h *weir.Handle, done func(execution.Status) bool) {
	c.Helper()
	for !done(h.Status()) {
		select {
		case <-h.Done():
			c.Fatalf("the job has ended: %v", h.Wait())
		case <-time.After(5 * time.Millisecond):
		}
	}
}

// settle has the job commit all that it has been fed, and checks the output.
func (c *counter) settle(h *weir.Handle) {
	c.Helper()
	c.await(h, func(s execution.Status) bool {
		return s.State == execution.Running && len(s.Operators) > 0 && s.Operators[0].Read >= int64(len(c.want))
	})
	_, err := h.Checkpoint(c.Context())
	c.must(err)
	parts, err := filepath.Glob(filepath.Join(c.out, "part-*"))
	c.must(err)
	var got []string
	for _, part := range parts {
		text, err := os.ReadFile(part)
		c.must(err)
		got = append(got, strings.Split(strings.TrimSuffix(string(text), "\n"), "\n")...)
	}
	if !slices.Equal(slices.Sorted(slices.Values(got)), slices.Sorted(slices.Values(c.want))) {
		c.Fatalf("the output has %d lines, which are not the %d that are wanted", len(got), len(c.want))
	}
}

func (r *rig) wantNoSecret(where, text string) {
	r.Helper()
	if strings.Contains(text, testserver.MinIOSecretKey) || strings.Contains(text, testserver.MinIOAccessKey) {
		r.Errorf("a key is in %s", where)
	}
}

func resumeWithEmptyDisk(r *rig) {
	for _, backend := range testbackend.All() {
		// The state of many keys is in objects, and that of few inside the metadata.
		for _, keys := range []int{10, 6000} {
			r.Run(fmt.Sprint(backend.Name(), keys), func(t *testing.T) {
				t.Parallel()
				resume(&rig{t, r.server, r.server.Bucket(t), r.opts}, backend, keys)
			})
		}
	}
}

func resume(r *rig, backend statebackend.Backend, keys int) {
	c := r.counter(backend)
	var taken string
	runToSavepoint := func() {
		c.feed(keys)
		h := c.start()
		c.settle(h)
		var err error
		taken, err = h.StopWithSavepoint(r.Context())
		r.must(errors.Join(err, h.Wait()))
	}
	for _, parallelism := range []int{2, 2, 3} {
		c.cfg.Parallelism = parallelism
		runToSavepoint()
	}
	stored := strings.Join(r.keys(), " ")
	if strings.Contains(stored, "/data/") != (keys > 10) || backend.OnDisk() && strings.Contains(stored, testbackend.Extension(backend)) != (keys > 10) {
		r.Errorf("the bucket holds %s", stored)
	}

	// A checkpoint is copied to a local folder, and that one's savepoint to another prefix.
	for _, move := range [][2]string{{c.cfg.CheckpointDir, r.TempDir()}, {"", r.url + "/moved"}} {
		c.cfg.Restore.Path, c.cfg.CheckpointDir = move[0], move[1]
		if move[0] == "" {
			c.cfg.Restore.Path = taken
		}
		runToSavepoint()
	}
}

func secondInstanceFences(r *rig) {
	c := r.counter(memory.New())
	c.feed(10)
	first := c.start()
	c.settle(first)
	second := c.start()
	c.settle(second)
	_, err := first.Checkpoint(r.Context())
	contract.WantError(r.T, err, checkpoint.ErrFenced)
	contract.WantError(r.T, first.Wait(), checkpoint.ErrFenced)

	// A restore that is refused does not fence.
	stranger, scheme := r.url+"/stranger", s3.New(r.opts)
	defer scheme.CloseIdleConnections()
	editor := savepoint.New("stranger")
	r.must(errors.Join(editor.Save(r.Context(), stranger, scheme), editor.Close()))
	_, err = savepoint.Install(r.Context(), stranger, c.cfg.CheckpointDir, false, scheme)
	r.wantError(err, "does not descend from")
	c.feed(10)
	c.settle(second)
}

func requestsOfSmallCheckpoint(r *rig) {
	testbackend.Each(r.T, testbackend.OnDisk(), func(t *testing.T, backend statebackend.Backend) {
		countRequests(&rig{t, r.server, r.server.Bucket(t), r.opts}, backend)
	})
}

func countRequests(r *rig, backend statebackend.Backend) {
	var mu sync.Mutex
	requests := map[string]int{}
	r.intercept(func(w http.ResponseWriter, req *http.Request, server http.Handler) {
		mu.Lock()
		requests[req.Method+" "+path.Base(path.Dir(req.URL.Path+req.URL.Query().Get("prefix")))]++
		mu.Unlock()
		server.ServeHTTP(w, req)
	})
	c := r.counter(backend)
	c.cfg.Checkpoints.Retain = 1
	c.feed(10)
	h := c.start()
	c.settle(h)
	c.feed(10)
	mu.Lock()
	clear(requests)
	mu.Unlock()
	c.settle(h)
	mu.Lock()
	defer mu.Unlock()
	want := map[string]int{
		"PUT checkpoints": 1, "PUT epochs": 1, "GET epochs": 2, "GET checkpoints": 1, "GET data": 1, "DELETE checkpoints": 1, "DELETE epochs": 1,
	}
	if !maps.Equal(requests, want) {
		r.Errorf("got %v, want %v", requests, want)
	}
}

func (r *rig) refuseWrites() {
	r.intercept(func(w http.ResponseWriter, req *http.Request, server http.Handler) {
		if req.Method == http.MethodGet || req.Method == http.MethodHead {
			server.ServeHTTP(w, req)
		} else {
			refuse(w, http.StatusForbidden, "AccessDenied")
		}
	})
}

func readOnly(r *rig) {
	c := r.counter(memory.New())
	c.feed(10)
	h := c.start()
	c.settle(h)
	r.must(h.Stop())

	r.refuseWrites()
	scheme := s3.New(r.opts)
	defer scheme.CloseIdleConnections()
	list, err := savepoint.List(r.Context(), c.cfg.CheckpointDir, scheme)
	r.must(err)
	s, err := savepoint.Open(r.Context(), list[len(list)-1].Path, scheme)
	r.must(err)
	if n, err := s.Verify(r.Context()); err != nil || n < 10 {
		r.Errorf("verified %d entries, %v", n, err)
	}
	if report, err := c.job().DryRun(r.Context()); err != nil || report.From != s.Summary().Path {
		r.Errorf("a dry run starts from %q, %v", report.From, err)
	}
	r.wantError(c.job().Run(r.Context()), "write to "+c.cfg.CheckpointDir+": AccessDenied")
}

func ignoredCondition(r *rig) {
	r.intercept(func(w http.ResponseWriter, req *http.Request, server http.Handler) {
		req.Header.Del("If-None-Match")
		server.ServeHTTP(w, signer.SignV4(*req, testserver.MinIOAccessKey, testserver.MinIOSecretKey, "", testserver.MinIORegion))
	})
	c := r.counter(memory.New())
	for range 2 { // also once the check's object is there
		_, err := c.job().Start(r.Context())
		r.wantError(err, "does not honour create-only writes")
		if !restart.IsPermanent(err) {
			r.Error("the error is not permanent")
		}
	}
	if keys := r.keys(); !slices.Equal(keys, []string{"memory/.lock"}) {
		r.Errorf("the bucket holds %q", keys)
	}
}

func badStart(r *rig) {
	c := r.counter(memory.New())
	refused := func(want string) {
		r.Helper()
		_, err := c.job().Start(r.Context())
		r.wantError(err, want)
		r.wantNoSecret("the error", err.Error())
	}
	c.cfg.CheckpointDir = "s3://no-such-bucket/job"
	refused("s3://no-such-bucket/job: NoSuchBucket")
	c.cfg.CheckpointDir, c.opts.SecretKey = r.url, testserver.MinIOSecretKey+"-wrong"
	refused("SignatureDoesNotMatch")
	c.opts.AccessKey += "-wrong"
	refused("InvalidAccessKeyId")
	for _, place := range []*string{&c.cfg.CheckpointDir, &c.cfg.SavepointDir, &c.cfg.Restore.Path} {
		for url, want := range map[string]string{
			"s3://me:" + testserver.MinIOSecretKey + "@bucket/a": "must not hold a user or a password",
			"s3://me:" + testserver.MinIOSecretKey:               "names no bucket",
			"gs://bucket/a":                                      `the storage scheme "gs" is not linked`,
		} {
			*place = url
			refused(want)
		}
		*place = ""
	}
}

func outage(r *rig) {
	c := r.counter(memory.New())
	c.cfg.Checkpoints.TolerableFailures = checkpoint.NoFailures
	c.feed(10)
	h := c.start()
	c.settle(h)

	r.server.Kill()
	c.feed(10)
	asked := make(chan error)
	go func() { _, err := h.Checkpoint(r.Context()); asked <- err }()
	c.await(h, func(s execution.Status) bool { return s.State == execution.Restarting })
	during := h.Status()
	r.wantError(during.Err, c.cfg.CheckpointDir)
	r.server.Start(r.T)
	r.wantNoSecret("the answer", fmt.Sprint(<-asked))
	c.settle(h)
	_, err := h.StopWithSavepoint(r.Context())
	r.must(errors.Join(err, h.Wait()))

	log, err := os.ReadFile(c.log.Name())
	r.must(err)
	r.wantNoSecret("the log", string(log))
	if !strings.Contains(string(log), "checkpoint failed") {
		r.Errorf("the log does not tell of the outage:\n%s", log)
	}
	r.wantNoSecret("the status", fmt.Sprintf("%+v", during))
	r.wantNoSecret("the config", fmt.Sprintf("%+v %#[1]v", c.cfg))
	for _, key := range r.keys() {
		body, _, header, err := r.server.Client.GetObject(r.Context(), r.bucket(), key, minio.GetObjectOptions{})
		r.must(err)
		content, err := io.ReadAll(body)
		r.must(errors.Join(err, body.Close()))
		r.wantNoSecret(key, fmt.Sprint(key, header, string(content)))
	}
}

//go:build unix

package remote

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"sync"
	"syscall"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/benbjohnson/clock"

	"github.com/weir/weir"
	"github.com/weir/weir/checkpoint"
	"github.com/weir/weir/graph"
	"github.com/weir/weir/internal/checkpoint/snapshot"
	"github.com/weir/weir/internal/cluster/transport"
	"github.com/weir/weir/internal/execution/launch"
	"github.com/weir/weir/internal/task/message"
	"github.com/weir/weir/weirtest"
)

// simulateVariable makes the test binary play workers. It has the leader's address.
const simulateVariable = "WEIR_SIMULATE_WORKERS"

func TestMain(m *testing.M) {
	if address := os.Getenv(simulateVariable); address != "" {
		workers, _ := strconv.Atoi(os.Args[1])
		simulate(address, workers, os.Args[2])
		return
	}
	goleak.VerifyTestMain(m)
}

var simulated = Config{Bind: "127.0.0.1:0", Timeout: 30 * time.Second}

// wideJob has two tasks for each worker: a source, and a keyed operator with its sink.
func wideJob(workers int, dir string) *weir.Job {
	job := weir.NewJob("wide", weir.Config{
		CheckpointDir: dir, Parallelism: workers, Checkpoints: checkpoint.Config{Interval: time.Hour}, Logger: slog.New(slog.DiscardHandler),
	})
	numbers := weir.From(job, "in", weirtest.Records(make([][]int, workers)...))
	sums := weir.ProcessFunc(weir.KeyBy(numbers, func(n int) int { return n }), "sums", func(*weir.Context[int, int], weir.Value[int], int) error { return nil })
	weir.To(sums, "out", weir.CommitFunc(func(context.Context, weir.TxnID, []int) error { return nil }))
	return job
}

// leadSimulated starts a real leader, and waits for its first checkpoint. Its workers are played by one
// other process, over a connection each, and move no records.
func leadSimulated(tb testing.TB, workers int) *weir.Handle {
	dir := tb.TempDir()
	job := wideJob(workers, dir)
	pool, err := Lead(job, LeaderConfig{Config: simulated, Settle: time.Hour})
	if err != nil {
		tb.Fatal(err)
	}
	tb.Cleanup(func() { pool.Close(true) })
	player := exec.CommandContext(tb.Context(), os.Args[0], fmt.Sprint(workers), dir)
	player.Env, player.Stderr = append(os.Environ(), simulateVariable+"="+pool.Addr().String()), os.Stderr
	h, err := job.Start(tb.Context())
	if err == nil {
		err = player.Start()
	}
	if err == nil {
		tb.Cleanup(func() { _ = player.Wait() })
		_, err = h.Checkpoint(tb.Context())
	}
	if err != nil {
		tb.Fatal(err)
	}
	return h
}

func stopUnharmed(tb testing.TB, h *weir.Handle) {
	if err := h.Stop(); err != nil || h.Status().Restarts > 0 {
		tb.Fatal(err, h.Status().Err)
	}
}

// This keeps the benchmark's workers in step with what a leader expects.
func TestLeaderAcceptsSimulatedWorkers(t *testing.T) {
	t.Parallel()
	h := leadSimulated(t, 3)
	if _, err := h.Checkpoint(t.Context()); err != nil {
		t.Fatal(err)
	}
	stopUnharmed(t, h)
}

func BenchmarkCheckpoints(b *testing.B) {
	for _, workers := range []int{125, 250, 500, 1000, 2000} {
		b.Run(fmt.Sprint(workers, " workers"), func(b *testing.B) {
			h := leadSimulated(b, workers)
			before := cpuTime()
			for b.ReportAllocs(); b.Loop(); {
				if _, err := h.Checkpoint(b.Context()); err != nil {
					b.Fatal(err)
				}
			}
			used := cpuTime() - before
			var memory runtime.MemStats
			runtime.GC()
			runtime.ReadMemStats(&memory)
			stopUnharmed(b, h)
			b.ReportMetric(used.Seconds()*1000/float64(b.N), "cpu-ms/op")
			b.ReportMetric(float64(memory.HeapAlloc+memory.StackInuse)/(1<<20), "live-MiB")
		})
	}
}

func cpuTime() time.Duration {
	var usage syscall.Rusage
	_ = syscall.Getrusage(syscall.RUSAGE_SELF, &usage) // it cannot fail for the process itself
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}

func simulate(address string, workers int, dir string) {
	spec, err := launch.Distribute(wideJob(workers, dir), launch.Distribution{})
	if err != nil {
		panic(err)
	}
	job, _ := identify(spec, nil)
	build, _ := thisBuild()
	var all sync.WaitGroup
	for i := range workers {
		all.Go(func() {
			for joined := false; !joined; time.Sleep(searchPause) {
				c, done, err := transport.Endpoint{Build: build, Timeout: simulated.Timeout, Clock: spec.Clock}.Dial(context.Background(), address, "")
				if err != nil {
					panic(err)
				}
				p := newPost(c)
				p.send(hello{graph.Worker{Name: fmt.Sprint("worker-", i), Slots: 1}, job})
				if _, err := expect[welcome](p); err == nil {
					joined = true
					play(p, dir)
				}
				done()
			}
		})
	}
	all.Wait()
}

// play answers as tasks with state on disk would, and not all at once. Event time moves.
func play(p *post, dir string) {
	var d deploy
	var files []snapshot.File
	tell := func(t message.Assignment, body message.EventBody) {
		p.send(message.Event{Attempt: d.Attempt, Task: t.TaskID, Body: body})
	}
	for {
		body, err := p.receive(transport.MaxMessage)
		switch body := body.(type) {
		case deploy:
			d = body
			for _, t := range d.Tasks {
				tell(t, message.Running{})
			}
			go func() {
				source := d.Tasks[0]
				for sleep(p.Context(), clock.New(), message.ProgressPeriod(d.Graph.Stream.Parallelism)) {
					tell(source, message.Progress{Splits: []message.SplitProgress{{ID: fmt.Sprint(source.Subtask), Watermark: time.Now().UnixMilli()}}})
				}
			}()
		case message.Command:
			if trigger, ok := body.Body.(message.Trigger); ok {
				for _, t := range d.Tasks {
					if t.Vertex != 0 {
						files = nextFiles(dir, files, t.Subtask, trigger.Barrier.ID)
					}
					time.Sleep(rand.N(100 * time.Millisecond))
					tell(t, message.Ack{ID: trigger.Barrier.ID, Parts: partsOf(d, t.TaskID, trigger.Barrier.ID, files), Timing: message.Timing{Stored: time.Now()}})
				}
			}
		case poll:
			var news measured
			for _, t := range d.Tasks {
				operators := make([]message.OperatorSample, len(d.Graph.Vertices[t.Vertex].Nodes))
				news.Samples = append(news.Samples, sample{Task: t.TaskID, Attempt: d.Attempt, Sample: message.Sample{Operators: operators}})
			}
			p.send(news)
		case cancel:
			p.send(cancelled{Request: body.Request})
		case finished:
			return
		}
		if err != nil {
			return
		}
	}
}

// nextFiles replaces the oldest of ten files by a new one. They are empty, since the leader reads none.
func nextFiles(dir string, files []snapshot.File, subtask int, id snapshot.ID) []snapshot.File {
	if len(files) > 0 {
		files = slices.Clone(files[1:])
	}
	for len(files) < 10 {
		name := fmt.Sprintf("%06d-%d.sst", id.Seq, len(files))
		f := snapshot.File{Path: snapshot.DataPath(id, fmt.Sprint("1-", subtask, "-", name)), Name: name}
		path := filepath.Join(dir, f.Path)
		if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o700), os.WriteFile(path, nil, 0o600)); err != nil {
			panic(err)
		}
		files = append(files, f)
	}
	return files
}

func partsOf(d deploy, task message.TaskID, id snapshot.ID, files []snapshot.File) map[graph.NodeID]snapshot.Part {
	if task.Vertex == 0 {
		return map[graph.NodeID]snapshot.Part{0: {Splits: []snapshot.Split{{ID: fmt.Sprint(task.Subtask), Position: []byte{0}}}}}
	}
	keyed := &snapshot.Keyed{Groups: d.Graph.Vertices[1].MaxParallelism, Start: task.Subtask, End: task.Subtask + 1, Files: files}
	txn := snapshot.Txn{Lineage: d.Lineage, Checkpoint: id, Subtask: task.Subtask, Value: []byte{0x90}} // no records
	return map[graph.NodeID]snapshot.Part{1: {Keyed: keyed}, 2: {Txns: []snapshot.Txn{txn}}}
}

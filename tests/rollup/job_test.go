//go:build unix

package rollup

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/weir/weir/internal/checkpoint/snapshot"
)

// A job is a folder with in, out and state, and the command that runs there.
type job struct {
	t    *testing.T
	dir  string
	args []string
	// rate is set in the environment, so the pace can vary under one command.
	rate int
	// vary, if set, gives further flags for each start.
	vary func() []string
}

func newJob(t *testing.T, flags ...string) *job {
	return &job{t: t, dir: t.TempDir(), args: append([]string{
		"run", "--input", "in", "--output", "out", "--key", "shop", "--time", "at", "--value", "amount",
		"--window", fmt.Sprint(windowSeconds, "s"), "--checkpoint-dir", "state", "--checkpoint-interval", "20ms",
	}, flags...)}
}

func (j *job) path(name string) string { return filepath.Join(j.dir, name) }

// add appends to a file, which it creates if need be.
func (j *job) add(name, text string) {
	j.t.Helper()
	must(j.t, os.MkdirAll(filepath.Dir(j.path(name)), 0o777))
	f, err := os.OpenFile(j.path(name), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o666)
	must(j.t, err)
	_, err = f.WriteString(text)
	must(j.t, errors.Join(err, f.Close()))
}

// deal spreads sales over files, each of which covers the whole time.
func (j *job) deal(sales []sale, files int) {
	hands := make([][]sale, files)
	for i, s := range sales {
		hands[i%files] = append(hands[i%files], s)
	}
	for i, hand := range hands {
		j.add(fmt.Sprintf("in/%d.csv", i), header+csv(hand...))
	}
}

// files returns the contents of the files that match a pattern, by path.
func (j *job) files(pattern string) map[string]string {
	j.t.Helper()
	paths, err := filepath.Glob(j.path(pattern))
	must(j.t, err)
	files := map[string]string{}
	for _, path := range paths {
		data, err := os.ReadFile(path)
		if !errors.Is(err, fs.ErrNotExist) {
			must(j.t, err)
			files[path] = string(data)
		}
	}
	return files
}

// lines returns the visible output in a folder, sorted.
func (j *job) lines(dir string) (lines []string) {
	j.t.Helper()
	for _, text := range j.files(dir + "/part-*.jsonl") {
		lines = append(lines, strings.Split(strings.TrimSuffix(text, "\n"), "\n")...)
	}
	slices.Sort(lines)
	return lines
}

// expect checks the output in a folder, and that nothing unfinished is left.
func (j *job) expect(dir string, want []string) {
	j.t.Helper()
	got := j.lines(dir)
	if !slices.Equal(got, want) {
		i := 0
		for i < min(len(got), len(want)) && got[i] == want[i] {
			i++
		}
		j.t.Fatalf("%s has %d lines, want %d; from line %d:\n got %q\nwant %q",
			dir, len(got), len(want), i, got[i:min(i+2, len(got))], want[i:min(i+2, len(want))])
	}
	if staged := j.files(dir + "/.part-*"); len(staged) > 0 {
		j.t.Fatalf("unfinished files are left: %v", slices.Sorted(maps.Keys(staged)))
	}
}

// newest returns the checkpoint that a start would resume; it is empty if
// there is none.
func (j *job) newest() *snapshot.Metadata {
	j.t.Helper()
	for {
		paths, err := filepath.Glob(j.path("state/" + snapshot.MetadataFolder + "/*"))
		must(j.t, err)
		drafts := func(path string) bool { _, err := snapshot.ParseID(filepath.Base(path)); return err != nil }
		paths = slices.DeleteFunc(paths, drafts)
		if len(paths) == 0 {
			return new(snapshot.Metadata)
		}
		data, err := os.ReadFile(slices.Max(paths))
		if errors.Is(err, fs.ErrNotExist) {
			continue // the job has moved on, and cleaned up
		}
		must(j.t, err)
		m, err := snapshot.ReadMetadata(bytes.NewReader(data))
		must(j.t, err)
		return m
	}
}

func rowsRead(m *snapshot.Metadata) int { return int(m.Operator("rows").Counts.Read) }

// run runs the job to a good end, and returns its standard error.
func (j *job) run(flags ...string) string {
	j.t.Helper()
	return j.start(flags...).wait(0)
}

// refuses checks that a run fails with a message that has all the parts, without
// a restart, and without touching the output.
func (j *job) refuses(flags []string, parts ...string) {
	j.t.Helper()
	before := j.files("out/*part-*")
	stderr := j.start(flags...).wait(1)
	contains(j.t, stderr, parts...)
	if strings.Contains(stderr, "restart") {
		j.t.Errorf("the job restarted:\n%s", stderr)
	}
	if !maps.Equal(before, j.files("out/*part-*")) {
		j.t.Error("the output has changed")
	}
}

func contains(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("no %q in:\n%s", part, text)
		}
	}
}

// A process is one start of a job.
type process struct {
	t      *testing.T
	cmd    *exec.Cmd
	stderr transcript
	done   chan struct{}
}

// A transcript can be read while its process writes.
type transcript struct {
	mu   sync.Mutex
	text strings.Builder
}

func (t *transcript) Write(p []byte) (int, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.text.Write(p)
}

func (t *transcript) String() string {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.text.String()
}

// patience only turns a hang into a message.
const patience = 2 * time.Minute

// start starts the job's command. Further flags override its own.
func (j *job) start(flags ...string) *process {
	j.t.Helper()
	path, err := binary()
	must(j.t, err)
	if j.vary != nil {
		flags = append(j.vary(), flags...)
	}
	p := &process{t: j.t, cmd: exec.Command(path, slices.Concat(j.args, flags)...), done: make(chan struct{})}
	p.cmd.Dir, p.cmd.Stderr = j.dir, &p.stderr
	p.cmd.Env = []string{"GORACE=halt_on_error=1 atexit_sleep_ms=0", "TZ=Asia/Kolkata", fmt.Sprint("WEIR_RATE=", j.rate)}
	must(j.t, p.cmd.Start())
	go func() {
		defer close(p.done)
		_ = p.cmd.Wait() // ProcessState tells the rest
	}()
	j.t.Cleanup(func() { p.end(syscall.SIGKILL) })
	return p
}

func (p *process) ended() bool {
	select {
	case <-p.done:
		return true
	default:
		return false
	}
}

// until polls until the condition holds or the process has ended.
func (p *process) until(what string, condition func() bool) {
	p.t.Helper()
	for deadline := time.Now().Add(patience); !p.ended() && !condition(); time.Sleep(2 * time.Millisecond) {
		if time.Now().After(deadline) {
			p.end(syscall.SIGQUIT) // for the stacks
			p.t.Fatalf("gave up waiting for %s:\n%s", what, &p.stderr)
		}
	}
}

// await is until for a process that must go on running.
func (p *process) await(what string, condition func() bool) {
	p.t.Helper()
	p.until(what, condition)
	if p.ended() {
		p.t.Fatalf("%v while waiting for %s:\n%s", p.cmd.ProcessState, what, &p.stderr)
	}
}

// wait checks the exit code, and returns the standard error.
func (p *process) wait(code int) string {
	p.t.Helper()
	p.until("the end", p.ended)
	if p.cmd.ProcessState.ExitCode() != code {
		p.t.Fatalf("%v, want exit status %d:\n%s", p.cmd.ProcessState, code, &p.stderr)
	}
	return p.stderr.String()
}

func (p *process) end(signal syscall.Signal) {
	_ = p.cmd.Process.Signal(signal) // it may have ended by itself
	<-p.done
}

// stop ends the process with a signal that it handles.
func (p *process) stop(signal syscall.Signal) string {
	p.t.Helper()
	must(p.t, p.cmd.Process.Signal(signal))
	return p.wait(0)
}

// kill also checks that nothing had gone wrong, since a restart would hide it.
func (p *process) kill() {
	p.t.Helper()
	p.end(syscall.SIGKILL)
	if p.cmd.ProcessState.ExitCode() > 0 || strings.Contains(p.stderr.String(), "error=") {
		p.t.Fatalf("%v:\n%s", p.cmd.ProcessState, &p.stderr)
	}
	if !p.cmd.ProcessState.Exited() {
		kills.Add(1)
	}
}

//go:build unix

package endtoend

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/weir/weir/internal/testing/testbackend"
	"github.com/weir/weir/internal/testing/testserver"
)

// A process is one start of a job.
type process struct {
	*testserver.Process
	t           *testing.T
	api         string
	parallelism int
	patience    time.Duration
}

// command runs the job's program on an empty disk, and with nothing of the test's environment.
func (r *rig) command(args ...string) *exec.Cmd {
	cmd := exec.Command(r.program, append(args, "--brokers", r.topics.address())...)
	cmd.Dir = r.t.TempDir()
	cmd.Env = slices.Concat(r.store.Env(), r.env, []string{"AWS_ENDPOINT_URL_S3=http://" + r.storage.address(), "TMPDIR=" + cmd.Dir, "HOME=" + cmd.Dir})
	return cmd
}

// launch starts the job with another parallelism and backend than the last time.
func (r *rig) launch() *process {
	t := r.t
	r.parallelism = r.otherParallelism()
	r.backend = r.otherBackend()
	p := &process{t: t, parallelism: r.parallelism, patience: r.patience}
	p.Process = testserver.Start(t, r.command("run", "--checkpoint-dir", r.bucket+"/state", "--checkpoint-interval", "50ms", "--listen", "127.0.0.1:0",
		"--parallelism", fmt.Sprint(p.parallelism), "--backend", testbackend.All()[r.backend].Name(),
		"--alignment", []string{"aligned", "unaligned"}[r.random.IntN(2)]))
	t.Cleanup(func() {
		p.Kill()
		wantNoSecret(t, "a log", p.Log())
		if t.Failed() {
			t.Logf("%s\n%s", p.Args[1:], p.Log())
		}
	})
	return p
}

// start returns a job that has recovered, and checks that it has resumed unless it is the first.
func (r *rig) start() *process {
	r.t.Helper()
	p := r.launch()
	p.awaitRunning()
	if resumed := p.status().Resumed; r.started && resumed == "" {
		r.t.Fatal("the job has not resumed a checkpoint")
	}
	r.started = true
	return p
}

var listening = regexp.MustCompile(`listening on (\S+)\n`)

// await waits for something that the process has to be alive for.
func (p *process) await(what string, done func() bool) {
	p.t.Helper()
	testserver.Within(p.t, p.patience, what, func() bool {
		p.t.Helper()
		if p.Ended() {
			p.t.Fatalf("the job has ended (%v) while the test waits for %s", p.ProcessState, what)
		}
		return done()
	})
}

func (p *process) awaitRunning() {
	p.t.Helper()
	p.await("the job to run", func() bool {
		if found := listening.FindStringSubmatch(p.Log()); found != nil {
			p.api = found[1]
		}
		return p.api != "" && p.status().State == "running"
	})
}

func (p *process) awaitTrap(tr *trap) {
	p.t.Helper()
	p.await("a request to be held", func() bool { return isClosed(tr.sprung) })
}

func (p *process) signal(s syscall.Signal) {
	p.t.Helper()
	must(p.t, p.Cmd.Process.Signal(s))
}

// wantExit waits for the process to end with a code, which is -1 after a signal.
func (p *process) wantExit(code int) {
	p.t.Helper()
	testserver.Eventually(p.t, "the job to exit", func() bool { return p.Ended() })
	if p.ProcessState.ExitCode() != code {
		p.t.Fatalf("the job has ended with %v, want code %d", p.ProcessState, code)
	}
}

func (p *process) kill() {
	p.t.Helper()
	p.signal(syscall.SIGKILL)
	p.wantExit(-1)
}

var web = &http.Client{Transport: new(http.Transport), Timeout: testserver.Patience}

// call returns the answer of the control API, to a POST if there is a body.
func (p *process) call(path, body string) (string, error) {
	method := http.MethodGet
	if body != "" {
		method = http.MethodPost
	}
	req, err := http.NewRequestWithContext(p.t.Context(), method, p.api+path, strings.NewReader(body))
	if err != nil {
		return "", err
	}
	resp, err := web.Do(req)
	if err != nil {
		return "", err
	}
	defer resp.Body.Close()
	answer, err := io.ReadAll(resp.Body)
	if err == nil && resp.StatusCode != http.StatusOK {
		err = fmt.Errorf("%s: %s: %s", path, resp.Status, answer)
	}
	return string(answer), err
}

func (p *process) get(path string) string {
	p.t.Helper()
	answer, err := p.call(path, "")
	must(p.t, err)
	wantNoSecret(p.t, path, answer)
	return answer
}

type status struct {
	State, Resumed, Error string
	Restarts              int
	Operators             []struct{ Written int }
	Tasks                 []struct{ Subtask int }
}

func (p *process) status() (s status) {
	p.t.Helper()
	must(p.t, json.Unmarshal([]byte(p.get("/v1/status")), &s))
	return s
}

// written counts the records that have reached the sink, committed or not.
func (s status) written() (n int) {
	for _, o := range s.Operators {
		n += o.Written
	}
	return n
}

func (s status) parallelism() (n int) {
	for _, task := range s.Tasks {
		n = max(n, task.Subtask+1)
	}
	return n
}

func (p *process) failedCheckpoints() int {
	p.t.Helper()
	var checkpoints struct{ Failed int }
	must(p.t, json.Unmarshal([]byte(p.get("/v1/checkpoints")), &checkpoints))
	return checkpoints.Failed
}

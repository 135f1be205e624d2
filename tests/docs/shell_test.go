//go:build unix

package docs

import (
	"bufio"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/weir/weir/internal/testing/testserver"
)

// A shell is one bash in an empty folder, into which a test types the commands of a page.
type shell struct {
	t    *testing.T
	dir  string
	page page
	// left are the page's commands that have not been typed yet.
	left []command
	// swaps are pairs of what the page says and what is typed in its place.
	swaps []string

	input   io.Writer
	pipe    *os.File
	output  *bufio.Reader
	logPath string
}

// patience bounds a wait. It is long, since the tutorial may have to compile on a busy machine.
const patience = 5 * time.Minute

func newShell(t *testing.T, p page, bin string) *shell {
	sh := &shell{t: t, dir: t.TempDir(), page: p, logPath: filepath.Join(t.TempDir(), "log")}
	sh.swaps = []string{"127.0.0.1:8081", testserver.FreeAddress(t), "go run ./examples/rollup", "rollup", " ... ", " "}

	testserver.Program(t, "curl")
	cmd := exec.Command(testserver.Program(t, "bash"), "-o", "pipefail")
	cmd.Dir, cmd.SysProcAttr = sh.dir, &syscall.SysProcAttr{Setpgid: true}
	cmd.Env = append(os.Environ(), "PATH="+bin+":"+os.Getenv("PATH"), "WEIR_CHECKPOINT_INTERVAL=20ms", "no_proxy=127.0.0.1")
	log, err := os.Create(sh.logPath)
	must(t, err)
	defer log.Close()
	pipe, stdout, err := os.Pipe()
	must(t, err)
	defer stdout.Close()
	cmd.Stdout, cmd.Stderr, sh.pipe, sh.output = stdout, log, pipe, bufio.NewReader(pipe)
	sh.input, err = cmd.StdinPipe()
	must(t, err)
	must(t, cmd.Start())
	t.Cleanup(func() {
		_ = syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) // bash may have exited
		_ = cmd.Wait()                                      // it was killed
		_, _ = io.Copy(io.Discard, pipe)                    // its jobs are gone when this ends
		pipe.Close()
	})
	return sh
}

// try runs a line, and returns its standard output and whether it has succeeded.
func (sh *shell) try(line string) (string, bool) {
	sh.t.Helper()
	_, err := fmt.Fprintf(sh.input, "{ %s\n} </dev/null; printf '\\0%%d\\n' $?\n", strings.NewReplacer(sh.swaps...).Replace(line))
	must(sh.t, err)
	must(sh.t, sh.pipe.SetReadDeadline(time.Now().Add(patience)))
	out, err := sh.output.ReadString(0)
	if err != nil {
		sh.fail(line, err.Error())
	}
	status, err := sh.output.ReadString('\n')
	must(sh.t, err)
	return strings.TrimSuffix(out, "\x00"), status == "0\n"
}

func (sh *shell) fail(line, out string) {
	sh.t.Helper()
	sh.t.Fatalf("%s\n--- gave\n%s\n--- standard error so far\n%s", line, out, readFile(sh.t, sh.logPath))
}

// do runs a line that is not on the page. It must succeed, and its output match the patterns.
func (sh *shell) do(line string, patterns ...string) {
	sh.t.Helper()
	out, ok := sh.try(line)
	if !ok || slices.ContainsFunc(patterns, func(p string) bool { return !regexp.MustCompile(p).MatchString(out) }) {
		sh.fail(line, fmt.Sprintf("%s(succeeded: %t, want %q)", out, ok, patterns))
	}
}

// await repeats a line until it succeeds and prints want, for what a job does in the background.
func (sh *shell) await(line, want string) {
	sh.t.Helper()
	for deadline := time.Now().Add(time.Minute); ; time.Sleep(10 * time.Millisecond) {
		if out, ok := sh.try(line); ok && out == want {
			return
		} else if time.Now().After(deadline) {
			sh.fail(line, out+"--- want\n"+want)
		}
	}
}

// take returns the page's first command that is this prefix, or else has it. That now counts as typed.
func (sh *shell) take(prefix string) command {
	sh.t.Helper()
	i := slices.IndexFunc(sh.left, func(c command) bool { return c.line == prefix })
	if i < 0 {
		i = slices.IndexFunc(sh.left, func(c command) bool { return strings.HasPrefix(c.line, prefix) })
	}
	if i < 0 {
		sh.t.Fatalf("the page has no further command that starts with %q", prefix)
	}
	c := sh.left[i]
	sh.left = slices.Delete(sh.left, i, i+1)
	return c
}

// run is do for a command of the page. If the page shows its output, that must come.
func (sh *shell) run(prefix string, patterns ...string) {
	sh.t.Helper()
	if c := sh.take(prefix); c.output != "" {
		sh.await(c.line, c.output)
	} else {
		sh.do(c.line, patterns...)
	}
}

// serve starts a job with a command of the page, and waits until it runs and listens.
func (sh *shell) serve(prefix string) {
	sh.t.Helper()
	sh.do(strings.TrimSuffix(sh.take(prefix).line, " &") + " &")
	sh.await("curl -sf 127.0.0.1:8081/readyz", "running\n")
}

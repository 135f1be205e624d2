package testserver

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
)

// A Process is a program that a test has started, and that ends with the test.
type Process struct {
	*exec.Cmd
	// Exited is closed when it has.
	Exited chan struct{}

	logPath string
}

// Start starts a command, and keeps its output.
func Start(tb testing.TB, cmd *exec.Cmd) *Process {
	tb.Helper()
	p := &Process{Cmd: cmd, Exited: make(chan struct{}), logPath: filepath.Join(tb.TempDir(), "log")}
	log, err := os.Create(p.logPath)
	if err != nil {
		tb.Fatal(err)
	}
	defer log.Close()
	cmd.Stdout, cmd.Stderr = log, log
	if err := cmd.Start(); err != nil {
		tb.Fatal(err)
	}
	go func() {
		defer close(p.Exited)
		_ = cmd.Wait() // ProcessState tells how it has ended
	}()
	tb.Cleanup(p.Kill)
	return p
}

// Kill ends the process at once, if it runs.
func (p *Process) Kill() {
	_ = p.Process.Kill() // it may have exited
	<-p.Exited
}

// Ended reports whether the process has exited.
func (p *Process) Ended() bool {
	select {
	case <-p.Exited:
		return true
	default:
		return false
	}
}

// Log returns its output so far.
func (p *Process) Log() string {
	log, err := os.ReadFile(p.logPath)
	if err != nil {
		return err.Error()
	}
	return string(log)
}

// Build compiles a main package of this module into dir, and returns the program's path.
func Build(dir, pkg string) (string, error) {
	path := filepath.Join(dir, filepath.Base(pkg))
	if out, err := exec.Command("go", "build", "-buildvcs=false", "-race=false", "-ldflags=-s -w", "-o", path, pkg).CombinedOutput(); err != nil {
		return "", fmt.Errorf("go build: %w\n%s", err, out)
	}
	// Go's test cache knows only of the sources that this process has looked at.
	dirs, err := exec.Command("go", "list", "-buildvcs=false", "-deps", "-f", "{{if and .Module .Module.Main}}{{.Dir}}{{end}}", pkg).Output()
	for dir := range strings.Lines(string(dirs)) {
		if _, err := os.ReadDir(strings.TrimSpace(dir)); err != nil {
			return "", err
		}
	}
	return path, err
}

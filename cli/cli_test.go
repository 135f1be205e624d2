package cli_test

import (
	"bufio"
	"bytes"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/rogpeppe/go-internal/testscript"
	"github.com/spf13/pflag"

	"github.com/weir/weir"
	"github.com/weir/weir/cli"
	"github.com/weir/weir/connector/file"
	"github.com/weir/weir/restart"
)

var update = flag.Bool("update", false, "rewrite the expected output in testdata")

func TestMain(m *testing.M) {
	testscript.Main(m, map[string]func(){"words": func() { cli.Main(words()) }})
}

var errRude = errors.New("a rude word")

// words numbers the repeats of each line. Some lines make it misbehave.
func words() cli.App {
	var input, name, counter string
	var follow bool
	failed := false
	return cli.App{
		Name:   "words",
		Config: weir.Config{Restart: restart.FixedDelay{Attempts: 1}},
		Flags: func(f *pflag.FlagSet) {
			f.StringVar(&input, "input", "", "what to read")
			f.StringVar(&name, "sink-name", "out", "what to call the sink")
			f.StringVar(&counter, "counter-name", "count", "what to call the counter")
			f.BoolVar(&follow, "follow", false, "keep reading")
		},
		Required: []string{"input"},
		Hints:    map[error]string{errRude: "mind your language"},
		Build: func(job *weir.Job) error {
			source := file.Lines(input)
			if follow {
				source.Follow()
			}
			lines := weir.KeyBy(weir.From(job, "lines", source).Parallelism(1), func(s string) string { return s })
			counted := weir.ProcessFunc(lines, counter, func(c *weir.Context[string, string], n weir.Value[int], word string) error {
				switch {
				case word == "darn":
					return restart.Permanent(errRude)
				case word == "hiccup" && !failed:
					failed = true
					return errors.New("pardon me")
				case word == "hang":
					fmt.Fprintln(os.Stderr, "hanging")
					select {}
				}
				n.Set(n.Get() + 1)
				c.Emit(fmt.Sprint(word, " ", n.Get()))
				return nil
			})
			weir.To(counted, name, file.LinesSink("out")).SlotSharingGroup("io").DisableChaining()
			weir.To(counted.Rebalance(), "copy", file.LinesSink("copy"))
			return nil
		},
	}
}

func TestScripts(t *testing.T) {
	testscript.Run(t, testscript.Params{
		Dir:                 "testdata",
		UpdateScripts:       *update,
		RequireExplicitExec: true,
		Cmds:                map[string]func(*testscript.TestScript, bool, []string){"await": await},
		Setup: func(env *testscript.Env) error {
			env.Setenv("GORACE", "atexit_sleep_ms=0")
			return nil
		},
	})
}

// await waits until the folder out has the given line, and prints all its lines.
func await(ts *testscript.TestScript, _ bool, args []string) {
	for deadline := time.Now().Add(time.Minute); time.Now().Before(deadline); time.Sleep(5 * time.Millisecond) {
		paths, err := filepath.Glob(ts.MkAbs("out/part-*"))
		ts.Check(err)
		text := "\n"
		for _, path := range paths {
			text += ts.ReadFile(path)
		}
		if strings.Contains(text, "\n"+args[0]+"\n") {
			fmt.Fprint(ts.Stdout(), text[1:])
			return
		}
	}
	ts.Fatalf("the output never had %q", args[0])
}

func TestSecondSignalExitsAtOnce(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("processes cannot be signalled")
	}
	cmd := exec.CommandContext(t.Context(), "words", "run", "--input", "in.txt")
	cmd.Dir = t.TempDir()
	stderr, err := cmd.StderrPipe()
	if err := errors.Join(err, os.WriteFile(filepath.Join(cmd.Dir, "in.txt"), []byte("hang\n"), 0o666), cmd.Start()); err != nil {
		t.Fatal(err)
	}
	lines := bufio.NewScanner(stderr)
	for _, want := range []string{"hanging", "stopping"} {
		if !lines.Scan() || !strings.HasPrefix(lines.Text(), want) {
			t.Fatalf("got %q, want %q", lines.Text(), want)
		}
		if err := cmd.Process.Signal(syscall.SIGTERM); err != nil {
			t.Fatal(err)
		}
	}
	if err := cmd.Wait(); cmd.ProcessState.ExitCode() != 128+int(syscall.SIGTERM) {
		t.Errorf("the process ended with %v", err)
	}
}

func TestExitCodes(t *testing.T) {
	t.Chdir(t.TempDir())
	clash, undeclared := words(), words()
	clash.Flags, clash.Required = func(f *pflag.FlagSet) { f.Int("parallelism", 0, "") }, nil
	undeclared.Required = []string{"output"}
	for _, c := range []struct {
		app          cli.App
		args, stderr string
		code         int
	}{
		{words(), "plan", "", 0},
		{words(), "run --input nowhere", "no such file", 1},
		{words(), "run --input nowhere --dry-run", "", 0},
		{words(), "restore nowhere --input nowhere --dry-run", "no savepoint", 1},
		{words(), "run --input nowhere --listen 8081", "an address looks like", 2},
		{words(), "run", "missing --input", 2},
		{words(), "--input x", "a command must come first: use 'words run FLAGS', or from a savepoint 'words restore", 2},
		{words(), "--follow --input x", "a command must come first", 2},
		{words(), "savepoints/old --input x", "'words restore SAVEPOINT FLAGS'", 2},
		{words(), "run savepoints/old --input x", "'words restore SAVEPOINT FLAGS'", 2},
		{words(), "run --input nowhere --sink-name count", `"count"`, 2},
		{clash, "run", "the job declares --parallelism", 2},
		{undeclared, "run", "--output is not declared", 2},
		{cli.App{Name: "empty"}, "run", "needs a Name and a Build", 2},
	} {
		var stdout, stderr bytes.Buffer
		if code := c.app.Execute(t.Context(), strings.Fields(c.args), &stdout, &stderr); code != c.code || !strings.Contains(stderr.String(), c.stderr) {
			t.Errorf("%s: got %d and %q, want %d and %q", c.args, code, &stderr, c.code, c.stderr)
		}
	}
}

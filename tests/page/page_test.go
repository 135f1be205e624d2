package page

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/weir/weir/internal/testing/testserver"
)

const (
	root   = "../.."
	nested = "browser"
)

// An event is a line that go test -json prints.
type event struct{ Action, Test, Output string }

// TestBrowser reports each test of the nested module as a subtest, with the same result.
func TestBrowser(t *testing.T) {
	if _, err := os.Stat(nested); os.IsNotExist(err) {
		t.Skip("needs a clone, since a module's zip file leaves out nested modules")
	}
	testserver.Program(t, "chromium")
	dependOnSources(t)

	cmd := exec.CommandContext(t.Context(), "go", "test", "-C", nested, "-json", "-count=1", fmt.Sprint("-short=", testing.Short()))
	if deadline, ok := t.Deadline(); ok {
		// The nested tests must time out first, so that their stacks are the ones shown.
		cmd.Args = append(cmd.Args, fmt.Sprint("-timeout=", time.Until(deadline)*9/10))
	}
	cmd.Stderr = t.Output()
	out, runErr := cmd.Output()

	// output holds what each unfinished test has printed. The empty name is the package.
	output := map[string]string{}
	finished := 0
	for line := range bytes.Lines(out) {
		var e event
		if err := json.Unmarshal(line, &e); err != nil {
			t.Fatalf("%v: %s", err, line)
		}
		output[e.Test] += e.Output
		if e.Test != "" && (e.Action == "pass" || e.Action == "fail" || e.Action == "skip") {
			replay(t, e, output[e.Test])
			delete(output, e.Test)
			finished++
		}
	}
	if runErr != nil || finished == 0 {
		t.Errorf("go test in %s has finished %d tests, with the error: %v", nested, finished, runErr)
		for _, text := range output {
			t.Log(text)
		}
	}
}

func replay(t *testing.T, result event, output string) {
	t.Run(result.Test, func(t *testing.T) {
		switch result.Action {
		case "fail":
			t.Error(output)
		case "skip":
			t.Skip(output)
		}
	})
}

// dependOnSources reads every folder of the repository. Go's test cache knows only of the files
// that this process has looked at, and would otherwise keep a result after the code has changed.
func dependOnSources(t *testing.T) {
	err := filepath.WalkDir(root, func(path string, d fs.DirEntry, err error) error {
		if err == nil && d.IsDir() && path != root && strings.HasPrefix(d.Name(), ".") {
			return fs.SkipDir
		}
		if os.IsNotExist(err) {
			return nil // Another test has removed a folder of its own.
		}
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
}

package browser

import (
	"bufio"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/weir/weir/internal/testing/testserver"
)

func TestWeirUI(t *testing.T) {
	testserver.Program(t, "chromium")
	job := startTally(t)
	job.count(t, markup)
	path, err := job.StopWithSavepoint(t.Context())
	must(t, err)

	t.Chdir("../../..") // The command is built in the main module, which has its dependencies.
	weir, err := testserver.Build(t.TempDir(), "./cmd/weir")
	must(t, err)
	ui := exec.Command(weir, "ui", path)
	ui.Env, ui.Stderr = append(os.Environ(), "WEIR_TOKEN="+token), t.Output()
	stdout, err := ui.StdoutPipe()
	must(t, err)
	must(t, ui.Start())
	t.Cleanup(func() {
		must(t, ui.Process.Signal(os.Interrupt))
		must(t, ui.Wait())
	})
	url, err := bufio.NewReader(stdout).ReadString('\n')
	must(t, err)
	url = strings.TrimSpace(url)

	b := open(t, url, url)
	b.expect("401")
	b.enter("#token", token)
	b.sees("#state", "savepoint")
	b.sees("#answers", "1 key in 1 keyed operator", markup)
	b.sees("#operators .card", markup, "string", "int64", "Largest keys")
	b.sees("#operators .card", "words", "Position")
	b.press("#operators button", "\r")
	b.sees("#found", "value", "4611686018427387906")
	b.enter("#key", "unseen")
	b.sees("#found", "no state")
}

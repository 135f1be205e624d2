package browser

import (
	"bufio"
	"context"
	"log/slog"
	"os"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/testing/testserver"
)

func TestWeirUI(t *testing.T) {
	testserver.Program(t, "chromium")
	job := startTally(t)
	job.count(t, markup)
	path, err := job.StopWithSavepoint(t.Context())
	must(t, err)

	b := openSavepoint(t, path)
	b.sees("#state", "savepoint")
	b.sees("#answers", "1 key in 1 keyed operator", markup)
	b.sees("#operators .card", markup, "string", "int64", "Largest keys")
	b.sees("#operators .card", "words", "Position")
	b.press("#operators button", "\r")
	b.sees("#found", "value", "4611686018427387906")
	b.enter("#key", "unseen")
	b.sees("#found", "no state")
}

// splitless is a source that waits for its first split.
type splitless struct{ weir.Source[int, int] }

func (splitless) Splits(context.Context, []weir.Split[int]) (weir.Listing[int], error) {
	return weir.Listing[int]{Again: time.Hour}, nil
}

func TestEmptySavepointIsNotCalledDamaged(t *testing.T) {
	testserver.Program(t, "chromium")
	job := weir.NewJob("empty", weir.Config{SavepointDir: t.TempDir(), Logger: slog.New(slog.DiscardHandler)})
	weir.To(weir.From(job, "nothing", splitless{}), "out", weir.EachFunc(func(context.Context, int) error { return nil }))
	path, err := start(t, job).StopWithSavepoint(t.Context())
	must(t, err)
	openSavepoint(t, path).sees("#notice", "The savepoint is empty", "It is whole")
}

// openSavepoint opens the page of weir ui, and gives it the token.
func openSavepoint(t *testing.T, path string) *tab {
	t.Chdir("../../..") // The command is built in the main module, which has its dependencies.
	command, err := testserver.Build(t.TempDir(), "./cmd/weir")
	must(t, err)
	ui := exec.Command(command, "ui", path)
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
	return b
}

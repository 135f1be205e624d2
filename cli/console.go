package cli

import (
	"io"
	"log/slog"
	"os"
	"sync"
	"time"

	"github.com/lmittmann/tint"
	"golang.org/x/term"
)

// eraseLine also wipes the "^C" that a terminal echoes.
const eraseLine = "\r\x1b[K"

// A console is standard error. On a terminal, its last line shows progress.
type console struct {
	width func() int // width is nil unless out is a terminal.

	mu      sync.Mutex
	out     io.Writer
	showing bool
}

func newConsole(out io.Writer) *console {
	c := &console{out: out}
	if f, ok := out.(*os.File); ok && term.IsTerminal(int(f.Fd())) && os.Getenv("TERM") != "dumb" {
		c.width = func() int {
			if width, _, err := term.GetSize(int(f.Fd())); err == nil && width > 0 {
				return width
			}
			return 80
		}
	}
	return c
}

func (c *console) logger() *slog.Logger {
	return slog.New(tint.NewTextHandler(c, &tint.Options{
		TimeFormat: time.DateTime,
		NoColor:    c.width == nil || os.Getenv("NO_COLOR") != "",
	}))
}

// Write puts whole lines in the place of the progress line.
func (c *console) Write(p []byte) (int, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.replace("")
	return c.out.Write(p)
}

// show sets the progress line, which is ASCII.
func (c *console) show(line string) {
	if c.width == nil {
		return
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.replace(line[:min(len(line), c.width()-1)]) // A line that wraps cannot be erased.
}

func (c *console) replace(line string) {
	if c.showing || line != "" {
		_, _ = io.WriteString(c.out, eraseLine+line) // Progress is not worth failing for.
	}
	c.showing = line != ""
}

package page

import (
	"flag"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/chromedp/chromedp"

	"github.com/weir/weir"
)

var screenshots = flag.String("screenshots", "", "write pictures of the page into this `folder`")

// TestScreenshots takes each job in both themes and at a phone's width, where nothing
// may stick out of the window.
func TestScreenshots(t *testing.T) {
	if *screenshots == "" {
		t.Skip("it needs -screenshots")
	}
	cardLimits := func(pause time.Duration) func(*weir.Job) {
		return func(job *weir.Job) { to(keyed(from(job, "payments"), "limit", pause).Rebalance(), "alerts") }
	}
	for _, c := range []struct {
		name        string
		parallelism int
		build       func(*weir.Job)
		culprit     string
	}{
		{"card-limits", 2, cardLimits(2 * time.Millisecond), "limit"},
		{"shop", 4, shop, "fraud score"},
		{"wide", 64, cardLimits(50 * time.Millisecond), "limit"},
	} {
		t.Run(c.name, func(t *testing.T) {
			t.Parallel()
			b := watch(t, c.name, c.parallelism, c.build, c.culprit)
			take := func(suffix string) {
				b.await(`document.documentElement.scrollWidth <= innerWidth`)
				picture, err := chromedp.Run(b.ctx, chromedp.FullScreenshot(100))
				must(t, err)
				must(t, os.WriteFile(filepath.Join(*screenshots, c.name+suffix+".png"), picture, 0o666))
			}
			b.await(`performance.now() > 33_000`) // by then the charts are full
			take("")
			b.press("#theme", "\r")
			b.chooseLayer("execution")
			take("-dark")
			b.press("#theme", "\r")
			b.do(chromedp.EmulateViewport(400, 800))
			b.chooseLayer("physical")
			take("-narrow")
		})
	}
}

package browser

import (
	"flag"
	"os"
	"path/filepath"
	"testing"
	"time"

	cdp "github.com/chromedp/cdproto/page"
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
			b := watch(t, c.name, c.parallelism, c.build, c.culprit)
			take := func(suffix string) {
				b.await(`document.documentElement.scrollWidth <= innerWidth`)
				b.do(chromedp.Evaluate[chromedp.Void](`document.activeElement.blur()`))
				b.save(c.name+suffix, `document.documentElement.offsetHeight`)
				b.save(c.name+suffix+"-top", `document.querySelector(".pair").getBoundingClientRect().bottom + scrollY + 13`)
			}
			b.await(`performance.now() > 33_000`) // by then the charts are full
			take("")
			b.press("#theme", "\r")
			take("-dark")
			b.chooseLayer("execution")
			take("-dark-execution")
			b.press("#theme", "\r")
			b.do(chromedp.EmulateViewport(400, 800))
			b.chooseLayer("physical")
			take("-narrow")
		})
	}
}

// save takes the page down to a height, which is given as a script.
func (b *tab) save(name, height string) {
	shot, err := chromedp.Call(b.ctx, cdp.CaptureScreenshot, cdp.CaptureScreenshotParams{
		Clip:                  &cdp.Viewport{Width: evaluate[float64](b, "innerWidth"), Height: evaluate[float64](b, height), Scale: 1},
		CaptureBeyondViewport: new(true),
	})
	must(b.t, err)
	must(b.t, os.WriteFile(filepath.Join(*screenshots, name+".png"), shot.Data, 0o666))
}

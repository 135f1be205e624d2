package browser

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/chromedp/cdproto/log"
	"github.com/chromedp/cdproto/network"
	"github.com/chromedp/cdproto/runtime"
	"github.com/chromedp/chromedp"

	"github.com/weir/weir/internal/testing/testserver"
)

const (
	token = "s3cret"
	// markup sets window.ran if a page ever takes it for more than text.
	markup   = `<img src=x onerror="window.ran=true">`
	patience = time.Minute
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// A tab fails its test if the page logs anything, breaks its policy, or asks for what is
// not under its own URL.
type tab struct {
	t   *testing.T
	ctx context.Context

	mu         sync.Mutex
	complaints []string
	expected   []string // parts of the network errors that the test provokes
}

// open loads a page whose URL, with its slash, is base.
func open(t *testing.T, url, base string) *tab {
	ctx, cancel := chromedp.NewExecAllocator(context.WithoutCancel(t.Context()), append(chromedp.DefaultExecAllocatorOptions[:],
		chromedp.ExecPath(testserver.Program(t, "chromium")), chromedp.WindowSize(1360, 900),
		chromedp.Flag("disable-component-update", true), chromedp.Flag("disable-quic", true),
		chromedp.Flag("host-resolver-rules", "MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"))...)
	t.Cleanup(cancel)
	ctx, cancel = chromedp.NewContext(ctx)
	t.Cleanup(cancel)
	b := &tab{t: t, ctx: ctx}
	must(t, chromedp.Listen(ctx, func(event any) {
		b.mu.Lock()
		defer b.mu.Unlock()
		if complaint := b.judge(event, url, base); complaint != "" {
			b.complaints = append(b.complaints, complaint)
		}
	}))
	t.Cleanup(func() {
		b.check(`!window.ran && !document.querySelector("[onerror]")`)
		b.mu.Lock()
		defer b.mu.Unlock()
		for _, complaint := range b.complaints {
			t.Error(complaint)
		}
	})
	b.do(chromedp.Navigate(url))
	return b
}

func (b *tab) judge(event any, url, base string) string {
	switch e := event.(type) {
	case *network.EventRequestWillBeSent:
		if to := e.Request.URL; to != url && !strings.HasPrefix(to, base) || strings.Contains(to, token) {
			return "a request for " + to
		}
	case *log.EventEntryAdded:
		provoked := slices.ContainsFunc(b.expected, func(part string) bool { return strings.Contains(e.Entry.Text, part) })
		if e.Entry.Level != "verbose" && (e.Entry.Source != "network" || !provoked) {
			return fmt.Sprintf("%s: %s %s", e.Entry.Source, e.Entry.Text, e.Entry.URL)
		}
	case *runtime.EventExceptionThrown:
		return fmt.Sprintf("%s %+v", e.ExceptionDetails.Text, e.ExceptionDetails.Exception)
	case *runtime.EventConsoleAPICalled:
		return fmt.Sprintf("console.%s was called", e.Type)
	}
	return ""
}

// expect excuses the browser's own notes on requests that fail in this way, past or future.
func (b *tab) expect(part string) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.expected = append(b.expected, part)
	b.complaints = slices.DeleteFunc(b.complaints, func(c string) bool { return strings.HasPrefix(c, "network: ") && strings.Contains(c, part) })
}

func (b *tab) do(steps ...chromedp.Action[chromedp.Void]) {
	b.t.Helper()
	ctx, cancel := context.WithTimeout(b.ctx, patience)
	defer cancel()
	must(b.t, chromedp.Do(ctx, steps...))
}

func evaluate[T any](b *tab, format string, args ...any) T {
	b.t.Helper()
	result, err := chromedp.Run(b.ctx, chromedp.Evaluate[T](script(format, args)))
	must(b.t, err)
	return result
}

// script puts its arguments in as JSON.
func script(format string, args []any) string {
	for _, arg := range args {
		text, _ := json.Marshal(arg)
		format = strings.Replace(format, "$?", string(text), 1)
	}
	return format
}

func (b *tab) check(condition string, args ...any) {
	b.t.Helper()
	if !evaluate[bool](b, "Boolean("+condition+")", args...) {
		b.t.Errorf("not so: %s", script(condition, args))
	}
}

func (b *tab) await(condition string, args ...any) {
	b.t.Helper()
	condition = script(condition, args)
	wait := chromedp.Poll[bool]("Boolean("+condition+")", chromedp.WithPollingInterval(20*time.Millisecond), chromedp.WithPollingTimeout(patience))
	if _, err := chromedp.Run(b.ctx, wait); err != nil {
		b.t.Fatalf("waiting for %s: %v; the page says:\n%s", condition, err, evaluate[string](b, "document.body.innerText.slice(0, 1500)"))
	}
}

// sees waits until a visible element has all the parts in its text.
func (b *tab) sees(selector string, parts ...string) {
	b.t.Helper()
	b.await(`[...document.querySelectorAll($?)].some((e) => e.checkVisibility() && $?.every((part) => e.textContent.includes(part)))`,
		selector, append([]string{}, parts...))
}

// press works a control by keyboard, which no shift of the layout can make it miss.
func (b *tab) press(selector, keys string) {
	b.t.Helper()
	b.sees(selector)
	b.check(`(document.querySelector($?).focus(), document.activeElement.matches($?))`, selector, selector)
	b.do(chromedp.KeyEvent(keys))
}

// enter replaces what a field holds, and submits its form.
func (b *tab) enter(selector, text string) {
	b.t.Helper()
	b.sees(selector)
	b.do(chromedp.Evaluate[chromedp.Void](script(`document.querySelector($?).value = $?`, []any{selector, text})))
	b.press(selector, "\r")
}

func (b *tab) chooseLayer(layer string) {
	b.t.Helper()
	b.press("#layers [value="+layer+"]", " ")
	b.sees("#graph [aria-label='The " + layer + " layer']")
}

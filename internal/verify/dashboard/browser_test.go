//go:build full

package dashboard

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/cdproto/log"
	"github.com/chromedp/cdproto/network"
	"github.com/chromedp/cdproto/runtime"
	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	"torpor/internal/verify/rig"
)

// browser is one tab of headless Chromium on one node's dashboard.
type browser struct {
	t      *testing.T
	ctx    context.Context
	origin string

	mu         sync.Mutex
	requests   []string
	complaints []string
	// tokens must be in no address, and expected lists parts of the complaints that the test provokes.
	tokens, expected []string
}

// open loads the dashboard. When the test ends, the console must be clean, and no request may have left the origin or had a token in its address.
func open(t *testing.T, n *rig.Node) *browser {
	t.Helper()
	program, err := exec.LookPath("chromium")
	rig.Must(t, err)
	options := slices.Concat(chromedp.DefaultExecAllocatorOptions[:], []chromedp.ExecAllocatorOption{
		chromedp.ExecPath(program), chromedp.DisableGPU, chromedp.WSURLReadTimeout(rig.Timeout), chromedp.UserDataDir(rig.Dir(t)),
		chromedp.Flag("disable-quic", true), chromedp.Flag("disable-component-update", true), chromedp.Flag("no-proxy-server", true),
		chromedp.Flag("no-sandbox", os.Geteuid() == 0), chromedp.Flag("host-resolver-rules", "MAP * ~NOTFOUND, EXCLUDE 127.*"),
	})
	b := &browser{t: t, origin: "http://" + n.API}
	allocator, stopBrowser := chromedp.NewExecAllocator(context.Background(), options...)
	var closeTab context.CancelFunc
	b.ctx, closeTab = chromedp.NewContext(allocator, chromedp.WithListener(b.hear))
	t.Cleanup(func() {
		_ = chromedp.Cancel(b.ctx) // a browser that does not close by itself is killed
		closeTab()
		stopBrowser()
		b.judge()
	})
	// The browser lives as long as the context of the first call.
	rig.Must(t, chromedp.Do(b.ctx))
	b.do(chromedp.EmulateViewport(1280, 800), chromedp.Navigate(b.origin))
	return b
}

// signedIn opens the dashboard with a token.
func signedIn(t *testing.T, n *rig.Node, token string) *browser {
	t.Helper()
	b := open(t, n)
	b.signIn(token)
	b.sees("Median wake")
	return b
}

func (b *browser) hear(event any) {
	b.mu.Lock()
	defer b.mu.Unlock()
	switch event := event.(type) {
	case *network.EventRequestWillBeSent:
		b.requests = append(b.requests, event.Request.URL)
	case *runtime.EventExceptionThrown:
		b.complaints = append(b.complaints, event.ExceptionDetails.Exception.Description)
	case *runtime.EventConsoleAPICalled:
		b.complaints = append(b.complaints, fmt.Sprint("console.", event.Type))
	case *log.EventEntryAdded:
		if level := string(event.Entry.Level); level == "error" || level == "warning" {
			b.complaints = append(b.complaints, event.Entry.Text+" "+event.Entry.URL)
		}
	}
}

func hasAny(text string, parts []string) bool {
	return slices.ContainsFunc(parts, func(part string) bool { return strings.Contains(text, part) })
}

func (b *browser) judge() {
	b.mu.Lock()
	defer b.mu.Unlock()
	if !slices.Contains(b.requests, b.origin+"/assets/main.js") {
		b.t.Errorf("the browser's requests were not seen: %q", b.requests)
	}
	for _, address := range b.requests {
		// Chromium reports the icon that it draws in a field for a time as a request.
		own := strings.HasPrefix(address, b.origin+"/") || strings.HasPrefix(address, "data:image/svg+xml;")
		if !own || hasAny(address, b.tokens) {
			b.t.Errorf("the page asked for %s", address)
		}
	}
	for _, complaint := range b.complaints {
		if !hasAny(complaint, b.expected) {
			b.t.Errorf("the console has: %s", complaint)
		}
	}
}

// provokes allows the console's lines about calls that are meant to fail.
func (b *browser) provokes(parts ...string) { b.expected = append(b.expected, parts...) }

func run[T any](b *browser, action chromedp.Action[T]) T {
	b.t.Helper()
	ctx, cancel := context.WithTimeout(b.ctx, rig.Timeout)
	defer cancel()
	result, err := chromedp.Run(ctx, action)
	rig.Must(b.t, err)
	return result
}

func (b *browser) do(steps ...chromedp.Action[chromedp.Void]) {
	b.t.Helper()
	run(b, chromedp.Steps(steps...))
}

func eval[T any](b *browser, format string, args ...any) T {
	b.t.Helper()
	return run(b, chromedp.Evaluate[T](fmt.Sprintf(format, args...)))
}

func (b *browser) text() string { return eval[string](b, "document.body.innerText") }

// until waits for a JavaScript expression to be true, and otherwise shows the page.
func (b *browser) until(format string, args ...any) {
	b.t.Helper()
	condition := fmt.Sprintf(format, args...)
	for deadline := time.Now().Add(rig.Timeout); !eval[bool](b, "Boolean(%s)", condition); time.Sleep(50 * time.Millisecond) {
		if time.Now().After(deadline) {
			b.t.Fatalf("never true: %s\nthe page has:\n%s", condition, b.text())
		}
	}
}

func (b *browser) sees(texts ...string) {
	b.t.Helper()
	for _, text := range texts {
		b.until("document.body.innerText.includes(%q)", text)
	}
}

func (b *browser) lacks(texts ...string) {
	b.t.Helper()
	for _, text := range texts {
		b.until("!document.body.innerText.includes(%q)", text)
	}
}

// reads waits until the elements that match a selector have these texts, and no others.
func (b *browser) reads(selector string, texts ...string) {
	b.t.Helper()
	b.until("[...document.querySelectorAll(%q)].map((e) => e.textContent).join('|') === %q", selector, strings.Join(texts, "|"))
}

// press puts the focus on a link or button, by its label or its text, and presses Enter. So all that a test does can be done without a mouse.
func (b *browser) press(name string) {
	b.t.Helper()
	b.until(`[...document.querySelectorAll("a, button:not([aria-disabled])")].some((e) => (e.ariaLabel ?? e.textContent) === %q && (e.focus(), e === document.activeElement))`, name)
	b.keys(kb.Enter)
}

// setToggle uses the keyboard, since a click at a place misses when a redraw moves the page.
func (b *browser) setToggle(on bool) {
	b.t.Helper()
	const box = `document.querySelector(".toggle input")`
	b.until(`(%[1]s.focus(), %[1]s === document.activeElement && %[1]s.checked === %[2]t)`, box, !on)
	b.keys(" ")
	b.until(`%s.checked === %t`, box, on)
}

func (b *browser) keys(keys string) {
	b.t.Helper()
	b.do(chromedp.KeyEvent(keys))
}

func (b *browser) signIn(token string) {
	b.t.Helper()
	b.tokens = append(b.tokens, strings.TrimSpace(token))
	b.until(`document.activeElement.id === "token" && !document.querySelector("[aria-disabled]")`)
	b.keys(token + kb.Enter)
}

func (b *browser) visit(fragment string) {
	b.t.Helper()
	eval[string](b, "location.hash = %q", fragment)
}

func (b *browser) prefers(scheme string) {
	b.t.Helper()
	_, err := chromedp.Call(b.ctx, emulation.SetEmulatedMedia, emulation.SetEmulatedMediaParams{
		Features: []*emulation.MediaFeature{{Name: "prefers-color-scheme", Value: scheme}},
	})
	rig.Must(b.t, err)
}

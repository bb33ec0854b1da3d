//go:build full

package dashboard

import (
	"flag"
	"os"
	"path/filepath"

	"github.com/chromedp/chromedp"

	"torpor/internal/verify/rig"
)

var screenshots = flag.String("screenshots", "", "a folder for a picture of each page that a test checks")

// look is a screen's size and colour scheme.
type look struct {
	name, scheme  string
	width, height int64
}

var (
	desk      = look{"desk", "light", 1280, 900}
	deskDark  = look{"desk-dark", "dark", 1280, 900}
	phone     = look{"phone", "light", 360, 740}
	phoneDark = look{"phone-dark", "dark", 360, 740}
	fourLooks = []look{desk, deskDark, phone, phoneDark}
)

// brightness is that of the page's background less that of its text, from -255 to 255.
const brightness = `((s) => s.backgroundColor.match(/\d+/)[0] - s.color.match(/\d+/)[0])(getComputedStyle(document.body))`

// spilling names what reaches past the screen's edge, even if its card hides that.
const spilling = `[...document.querySelectorAll("body *:not(thead *)")].filter((e) => e.getBoundingClientRect().right > %d).map((e) => e.outerHTML.slice(0, 100))[0] ?? ""`

// inFourLooks checks the open page in each look, and ends on a light desk.
func (b *browser) inFourLooks(name string, texts ...string) {
	b.t.Helper()
	for _, l := range fourLooks {
		b.setLook(l)
		b.checkPage(l, name, texts...)
	}
	b.setLook(desk)
}

func (b *browser) setLook(l look) {
	b.t.Helper()
	b.do(chromedp.EmulateViewport(l.width, l.height))
	b.prefers(l.scheme)
	b.until("innerWidth === %d", l.width)
	b.until(map[string]string{"light": "%s > 150", "dark": "%s < -150"}[l.scheme], brightness)
}

// checkPage waits until the open page has loaded and shows the texts, and checks that it fits the look, which must be set.
func (b *browser) checkPage(l look, name string, texts ...string) {
	b.t.Helper()
	b.sees(texts...)
	b.lacks("Loading…", "undefined", "NaN", "[object")
	b.picture(name + "-" + l.name)
	rig.Equal(b.t, name+" spills on a "+l.name, eval[string](b, spilling, l.width), "")
	rig.Equal(b.t, name+" scrolls sideways on a "+l.name, eval[bool](b, "document.documentElement.scrollWidth > %d", l.width), false)
}

func (b *browser) picture(name string) {
	b.t.Helper()
	if *screenshots != "" {
		rig.Must(b.t, os.MkdirAll(*screenshots, 0o755))
		rig.Must(b.t, os.WriteFile(filepath.Join(*screenshots, name+".png"), run(b, chromedp.FullScreenshot(100)), 0o644))
	}
}

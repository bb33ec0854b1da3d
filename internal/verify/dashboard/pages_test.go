//go:build full

package dashboard

import (
	"flag"
	"os"
	"path/filepath"
	"testing"

	"github.com/chromedp/chromedp"

	"torpor/internal/verify/rig"
)

var screenshots = flag.String("screenshots", "", "a folder for a picture of each page, from a larger cluster")

var pages = []struct {
	name, fragment string
	texts          []string
}{
	{"overview", "/", []string{
		"3 problems to look at", "1 host is down: exited", "team-000.notes.example", "The rollout of wiki failed: exited",
		"1 operation waits for an operator", "3 of 3", "slowest:",
	}},
	{"hosts", "/hosts", []string{"acme.notes.example", "notes.acme.example", "exited"}},
	{"host", "/hosts/notes.acme.example", []string{"Aliases", "awake on build", "median", "saved at point", "Epoch's cause", "listening by tcp"}},
	{"host-down", "/hosts/team-000.notes.example", []string{"This host is down: exited", "told to fail this start", "Timeline", "median"}},
	{"rollouts", "/rollouts", []string{"Failure book", "release 2 gives up", "as canary", "1 queued"}},
	{"queue", "/queue", []string{"needs an operator", "rollout of shop", "Ended lately", "Restart budget"}},
	{"nodes", "/nodes", []string{"3 voters", "leader", "s left", "renewals", "file://"}},
	{"audit", "/audit", []string{"holdStep", "admin@n1"}},
}

// brightness is that of the page's background less that of its text, from -255 to 255.
const brightness = `((s) => s.backgroundColor.match(/\d+/)[0] - s.color.match(/\d+/)[0])(getComputedStyle(document.body))`

// spilling names what reaches past the screen's edge, even if its card hides that.
const spilling = `[...document.querySelectorAll("body *:not(thead *)")].filter((e) => e.getBoundingClientRect().right > %d).map((e) => e.outerHTML.slice(0, 100))[0] ?? ""`

func TestEveryPageOnADeskAndAPhoneAndThenALostQuorum(t *testing.T) {
	t.Parallel()
	tenants, wakes := 5, 2
	if *screenshots != "" {
		tenants, wakes = 720, 60
	}
	c := busyCluster(t, tenants, wakes)
	b := signedIn(t, c.Node("n1"), c.Node("n1").Token)
	for _, look := range []struct {
		name, scheme  string
		width, height int64
	}{{"desk", "light", 1280, 900}, {"tablet-dark", "dark", 900, 700}, {"phone-dark", "dark", 360, 740}} {
		b.do(chromedp.EmulateViewport(look.width, look.height))
		b.prefers(look.scheme)
		b.until(map[string]string{"light": "%s > 150", "dark": "%s < -150"}[look.scheme], brightness)
		for _, page := range pages {
			b.visit(page.fragment)
			b.sees(page.texts...)
			b.lacks("Loading…", "undefined", "NaN", "[object")
			rig.Equal(t, page.name+" spills on a "+look.name, eval[string](b, spilling, look.width), "")
			rig.Equal(t, page.name+" scrolls sideways", eval[bool](b, "document.documentElement.scrollWidth > %d", look.width), false)
			b.picture(page.name + "-" + look.name)
		}
	}

	b.do(chromedp.EmulateViewport(1280, 900))
	b.visit("/")
	c.Node("n3").Kill()
	b.sees("Node n3 is fenced: silent", "2 of 3", "The quorum is at risk")
	c.Node("n2").Kill()
	b.sees("There is no quorum.", "unreachable")
	b.picture("no-quorum")
	b.visit("/nodes")
	b.sees("There is no quorum.", "was up", "unknown")
	b.lacks("s left")
}

func (b *browser) picture(name string) {
	b.t.Helper()
	if *screenshots != "" {
		rig.Must(b.t, os.WriteFile(filepath.Join(*screenshots, name+".png"), run(b, chromedp.FullScreenshot(100)), 0o644))
	}
}

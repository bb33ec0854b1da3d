//go:build full

package dashboard

import (
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/chromedp"

	"torpor/internal/serve/wire"
	"torpor/internal/verify/rig"
)

// The browser's zone is off UTC by a part of an hour, and has no summer time.
const zoneName = "Asia/Kathmandu"

var zone = time.FixedZone(zoneName, (5*60+45)*60)

func (b *browser) livesIn(zone string) {
	b.t.Helper()
	_, err := chromedp.Call(b.ctx, emulation.SetTimezoneOverride, emulation.SetTimezoneOverrideParams{TimezoneID: zone})
	rig.Must(b.t, err)
	b.do(chromedp.Reload())
}

// fill gives a field its value at once, as a picker or a paste does.
func (b *browser) fill(selector, value string) {
	b.t.Helper()
	b.until(`((e) => e && (e.focus(), e.value = %q, ["input", "change"].every((kind) => e.dispatchEvent(new Event(kind)))))(document.querySelector(%q))`, value, selector)
}

func (b *browser) findPoint(at time.Time) {
	b.t.Helper()
	b.fill("[type=datetime-local]", at.Format("2006-01-02T15:04:05"))
	// The earlier choice goes at the next frame, and its buttons with it.
	b.reads(".choice")
	b.press("Find")
}

// confirmTwice clicks the open question's last button twice, faster than any answer comes.
func (b *browser) confirmTwice() {
	b.t.Helper()
	b.until(`((e) => e && (e.click(), e.click(), true))(document.querySelector("dialog[open] button:last-of-type"))`)
}

func pointsOf(t *testing.T, n *rig.Node, host, query string) wire.PointList {
	t.Helper()
	return getAs[wire.PointList](t, n, n.Token, "/v1/hosts/"+host+"/points?"+query)
}

func rowsOf(t *testing.T, n *rig.Node, host string) string {
	t.Helper()
	return n.Get(host, "/rows").Is(t, http.StatusOK).Body
}

func restoresOf(t *testing.T, n *rig.Node, host string) int {
	t.Helper()
	return len(getAs[wire.AuditPage](t, n, n.Token, "/v1/audit?action=restore&host="+host).Entries)
}

func TestRestoringACustomersDataFromItsPage(t *testing.T) {
	t.Parallel()
	const host = "acme.test"
	n := rig.Start(t, rig.Options{})
	n.Deploy(steady("app"), host)
	n.Post(host, "/rows", "good").Is(t, http.StatusOK)
	before := time.Now().Truncate(time.Second).Add(time.Second)
	rig.Await(t, "the next second", func() bool { return time.Since(before) > time.Millisecond })
	for i := range 60 {
		n.Post(host, "/rows", fmt.Sprint("bad", i)).Is(t, http.StatusOK)
	}
	good := pointsOf(t, n, host, "limit=1&at="+url.QueryEscape(before.In(zone).Format(time.RFC3339))).Points[0]
	const clock = "15:04:05.000"
	local, universal := good.Time.In(zone).Format(clock)+" GMT+5:45", good.Time.UTC().Format(clock)+" UTC"

	b := signedIn(t, n, n.Token)
	b.livesIn(zoneName)
	b.visit("/hosts/" + host)
	b.sees("points, the oldest")
	b.press("Older")
	b.press("Newest")
	b.findPoint(before.Add(-time.Hour).In(zone))
	b.sees("No point is that old.")
	b.reads(".choice")

	b.fill(`[aria-label="Time zone"]`, "utc")
	b.findPoint(before.UTC())
	b.reads(".choice code", good.ID)
	b.fill(`[aria-label="Time zone"]`, "")
	b.reads(".choice")
	b.findPoint(before.In(zone))
	b.reads(".choice code", good.ID)
	b.inFourLooks("restore-found", local, universal)

	b.fill(".choice input", "copy.test")
	b.press("Copy point " + good.ID + " to copy.test")
	b.confirmTwice()
	b.sees("copy.test is a copy of point " + good.ID)
	rig.Equal(t, "the copy's rows", rowsOf(t, n, "copy.test"), "good")
	rig.Equal(t, "calls after a copy", restoresOf(t, n, host), 1)

	// In each look, a write that comes while the question is open is part of what the undo brings back.
	for i, l := range fourLooks {
		b.setLook(l)
		b.findPoint(before.In(zone))
		b.press("Restore " + host + " to point " + good.ID)
		b.checkPage(l, "restore-asks", "Its data goes back to point "+good.ID)
		n.Post(host, "/rows", l.name).Is(t, http.StatusOK)
		damaged := rowsOf(t, n, host)
		b.confirmTwice()
		b.sees(host + " is restored to point " + good.ID + ".")
		rig.Equal(t, "the rows after a restore", rowsOf(t, n, host), "good")

		replaced := pointsOf(t, n, host, "limit=1").LastRestore.Replaced.ID
		b.do(chromedp.Reload())
		b.checkPage(l, "restore-done", "replaced point "+replaced+".")
		b.press("Undo the last restore of " + host)
		b.confirmTwice()
		b.sees(host + " is restored to point " + replaced + ".")
		rig.Equal(t, "the rows after an undo", rowsOf(t, n, host), damaged)
		rig.Equal(t, "calls after a restore and an undo", restoresOf(t, n, host), 3+2*i)
	}

	// A time that is yet to come finds the newest point, and a later write does not move that choice.
	// With the page's slow timers off, only the news of that write can renew the list.
	b.setLook(desk)
	eval[bool](b, `((set) => (setTimeout = (run, delay) => (delay >= 30_000 ? 0 : set(run, delay)), true))(setTimeout)`)
	b.findPoint(time.Now().Add(time.Hour).In(zone))
	b.until(`document.querySelector(".choice code")`)
	shown := eval[string](b, `document.querySelector(".choice code").textContent`)
	rows := rowsOf(t, n, host)
	n.Post(host, "/rows", "later").Is(t, http.StatusOK)
	b.until(`(document.querySelector(".points td code")?.textContent ?? %[1]q) !== %[1]q`, shown)
	b.press("Restore " + host + " to point " + shown)
	b.confirmTwice()
	b.sees(host + " is restored to point " + shown + ".")
	rig.Equal(t, "the rows of the point that was shown", rowsOf(t, n, host), rows)

	// A question that is left open cannot reach a new host of the same name.
	b.provokes("status of 404", "status of 409")
	b.findPoint(before.In(zone))
	b.press("Restore " + host + " to point " + good.ID)
	n.Run("host", "delete", host, "--yes")
	n.Run("host", "create", host, "--app", "app")
	for range 5 {
		n.Post(host, "/rows", "new").Is(t, http.StatusOK)
	}
	b.confirmTwice()
	b.sees("that host was deleted")
	rig.Equal(t, "the new host's rows", rowsOf(t, n, host), strings.TrimSpace(strings.Repeat("new ", 5)))
}

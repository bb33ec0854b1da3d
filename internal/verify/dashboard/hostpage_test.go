//go:build full

package dashboard

import (
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/chromedp/kb"

	"torpor/internal/serve/wire"
	"torpor/internal/verify/rig"
)

func TestAHostsPageAndTheListsAroundIt(t *testing.T) {
	t.Parallel()
	const acme, books = "acme.test", "xn--bcher-kva.test"
	n := rig.Start(t, rig.Options{})
	app := steady("app")
	app.Config = append(app.Config, "[limits]", `disk = "2GiB"`, "open_files = 4000")
	n.Run("deploy", n.Folder(app), "--host", acme, "--label", "the first cut")
	n.Run("host", "create", "bücher.test", "--app", "app")
	n.Deploy(steady("other"), "other.test")
	createHosts(t, n, "other", "h%02d.test", 100)
	n.Call(http.MethodPatch, "/v1/hosts/"+acme, `{"labels": {"plan": "pro"}, "settings": {"limits": {"open_files": 5000}}}`).Is(t, http.StatusOK)
	b := signedIn(t, n, n.Token)
	step := func(name string, do func(t *testing.T)) {
		t.Run(name, func(inner *testing.T) {
			b.t = inner
			defer func() { b.t = t }()
			do(inner)
		})
	}

	step("a search takes a URL and a part of an international name", func(*testing.T) {
		b.visit("/hosts")
		for _, c := range [][2]string{{"https://ACME.test:8443/notes?id=" + strings.Repeat("7", 300), acme}, {"Bücher", books}, {"other.test/login", "other.test"}} {
			b.fill("[type=search]", c[0])
			b.reads(names, c[1])
		}
	})

	step("the next page begins at the top", func(t *testing.T) {
		for _, list := range []string{"/hosts", "/audit"} {
			b.visit(list)
			b.until(`document.querySelectorAll("tbody tr").length === 50 && document.querySelector("h1").textContent.toLowerCase() === %q`, list[1:])
			b.until(`(scrollTo(0, document.body.scrollHeight), scrollY > 0)`)
			b.press("Next page")
			b.sees("First page")
			b.until(`scrollY === 0 && document.activeElement.tagName === "H1"`)
		}
		b.visit("/hosts?after=h50.test")
		b.sees("h51.test")
		b.fill("[type=search]", "h07")
		b.reads(names, "h07.test")
		rig.Equal(t, "the focus after a filter has left a later page", eval[string](b, "document.activeElement.type"), "search")
	})

	step("usage and the heaviest hosts", func(t *testing.T) {
		yesterday := time.Now().UTC().AddDate(0, 0, -1).Format(time.DateOnly)
		for host, requests := range map[string]int{acme: 7, "other.test": 12} {
			for range requests {
				n.Post(host, "/rows", "a note").Is(t, http.StatusOK)
			}
			rig.Await(t, "the usage of "+host, func() bool {
				return getAs[wire.HostUsage](t, n, n.Token, "/v1/hosts/"+host+"/usage?from="+yesterday).Requests == int64(requests)
			})
		}
		b.visit("/hosts/" + acme)
		b.sees("Requests 7", "Received 42 B")
		b.until(`document.querySelector('.trend [aria-label^="Requests, from 24 h"] rect')`)
		b.fill(`[aria-label="Period of usage"]`, "month")
		b.until(`document.querySelector('.trend [aria-label^="Requests, from 30 days"] rect')`)

		b.visit("/hosts")
		b.press("Heaviest hosts")
		b.fill(`[aria-label="Rank by"]`, "requests")
		b.reads(`td:is([data-label="Host"], [data-label="Requests"]) :is(a, .meter > span)`, "other.test", "12", acme, "7")
		b.inFourLooks("heaviest", "plan=pro")
		b.fill(`[aria-label="Filter by label"]`, "plan")
		b.reads(names, acme)
	})

	step("labels, limits and hibernation", func(t *testing.T) {
		b.visit("/hosts/" + acme)
		b.press("Hibernate " + acme)
		b.reads(".toolbar .badge", "hibernated")
		b.inFourLooks("host-hibernated", "the first cut", "disk 2GiB", "open files 5000 (its own)", "plan=pro")
		rig.Equal(t, "the state after a look at its page", n.Host(acme).State, "hibernated")
		b.press("plan=pro")
		b.reads(names, acme)
		b.inFourLooks("hosts-labelled", "hibernated")
	})

	step("a host's audit trail has the changes to its app", func(*testing.T) {
		n.Run("env", "set", "OURS=1", "--app", "app")
		n.Run("env", "set", "THEIRS=1", "--app", "other")
		n.Run("env", "set", "NEIGHBOURS=1", "--host", books)
		b.visit("/hosts/" + acme)
		b.press("Audit trail")
		b.inFourLooks("audit-host", "set=OURS", "changeHost")
		b.lacks("THEIRS", "NEIGHBOURS")
		b.until(`(document.querySelector('[aria-label="Filter by action"]').focus(), true)`)
		b.keys("ENV" + kb.Enter)
		b.reads("td:first-child small", "set=OURS")
		b.fill(`[aria-label="Filter by host"]`, "bücher.test")
		b.reads("td:first-child small", "set=NEIGHBOURS", "set=OURS")

		n.Run("host", "create", "late.test", "--app", "app")
		b.fill(`[aria-label="Filter by host"]`, "late.test")
		b.sees("No entry matches.")
		n.Deploy(app, acme)
		b.fill(`[aria-label="Filter by action"]`, "deploy")
		b.reads("td:first-child b", "deploy")
		b.press("Clear")
		b.sees("THEIRS")
		b.fill(`[aria-label="Filter by actor"]`, "nobody")
		b.sees("No entry matches.")
	})

	step("a deleted host is gone, and can come back as a copy", func(t *testing.T) {
		b.provokes("status of 404", "status of 409")
		rows := rowsOf(t, n, "other.test")
		b.visit("/hosts/other.test")
		b.reads(".toolbar .badge", "awake")
		n.Run("host", "delete", "other.test", "--yes")
		b.reads(".toolbar .badge", "gone")
		newest := pointsOf(t, n, "other.test", "limit=1").Points[0].ID
		b.press("Choose point " + newest)
		b.inFourLooks("host-gone", "other.test has been deleted.", "As a new host")
		b.lacks("awake", "Restart", "In place")

		b.fill(".choice input", "other.test")
		b.press("Copy point " + newest + " to other.test")
		b.confirmTwice()
		b.sees("Details")
		rig.Equal(t, "the rows of the host that is back", rowsOf(t, n, "other.test"), rows)

		n.Run("host", "delete", "other.test", "--yes", "--purge")
		b.reads(".toolbar .badge", "gone")
		b.lacks("Restore points")
	})
}

func TestAHostsStandbyIsOnItsPageAndInTheList(t *testing.T) {
	t.Parallel()
	c := rig.Found(t, rig.Options{}, "n1", "control,worker,edge")
	c.Join("n2", "worker")
	n := c.Node("n1")
	app := steady("app")
	app.Config = append(app.Config, "[data]", "standby = true")
	n.Deploy(app, "acme.test")
	n.Post("acme.test", "/rows", "a note").Is(t, http.StatusOK)
	standby := n.AwaitHost("acme.test", "a standby", func(h wire.Host) bool { return h.Standby != "" }).Standby

	b := signedIn(t, n, n.Token)
	b.visit("/hosts")
	b.sees("standby on " + standby)
	b.press("acme.test")
	b.sees("Standby\n" + standby)
}

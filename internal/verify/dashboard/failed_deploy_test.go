//go:build full

package dashboard

import (
	"net/http"
	"testing"

	"github.com/chromedp/chromedp"

	"torpor/internal/serve/wire"
	"torpor/internal/verify/rig"
)

// fact waits until a term of the page's facts has a text.
func (b *browser) fact(term, text string) {
	b.t.Helper()
	b.until(`[...document.querySelectorAll("dt")].find((e) => e.textContent === %q)?.nextSibling.textContent === %q`, term, text)
}

func TestAFailedDeploySaysWhoIsAffectedAndIsRolledBackFromThePage(t *testing.T) {
	t.Parallel()
	n := rig.Start(t, rig.Options{})
	app := func() wire.App { return getAs[wire.App](t, n, n.Token, "/v1/apps/shop") }
	deploy := func(version, label string) string {
		return rig.JSON[wire.Rollout](n, "deploy", n.Folder(release(t, "shop", version, "1ms")), "--label", label).Build[:12]
	}
	n.Deploy(release(t, "shop", "1", "1ms"), "ada.test", "bob.test", "cyd.test")
	n.Get("bob.test", "/").Is(t, http.StatusOK)
	second := deploy("2", "faster search")
	n.Refuses("deploy-failed", "deploy", n.Folder(release(t, "shop", "3", "1ms", "-exit=1")), "--host", "ada.test", "--label", "<b>new</b> checkout")
	third := app().Rollout.Build[:12]

	b := signedIn(t, n, n.Token)
	b.press("The rollout of shop failed: exited")
	b.fact("Rolls back to", second+"faster search")
	b.reads(".affected p", "1 host tried build "+third+" and went back, with no acknowledged write lost", "2 hosts not reached, and unchanged")
	b.reads(".affected a", "ada.test")
	b.reads(".steps code", "torpor logs ada.test", "torpor deploy DIR", "torpor rollout retry shop", "torpor rollout rollback shop")
	b.reads(`td[data-label="Label"]`, "<b>new</b> checkout", "faster search", "")
	b.reads(`td[data-label="Use"]`, "failed", "current", "previous")
	b.until(`[...document.querySelectorAll('td[data-label="Deployed"] time')].length === 3`)
	b.until(`/^[\d.]+ Mi?B2 files$/.test(document.querySelector('td[data-label="Size"]').textContent)`)
	b.inFourLooks("failed-deploy", "release 3 gives up", "Who is affected", "What to do", "Builds")

	b.press("Roll back shop")
	b.inFourLooks("failed-deploy-question", "Roll back shop?", "from build "+third+" to "+second)
	b.press("Roll back")
	b.sees("rolled-back")
	b.lacks("What to do")
	rig.Equal(t, "the app's build", app().Build[:12], second)
	rig.Equal(t, "the canary's version", n.Get("ada.test", "/").Body, "2")

	// A question that was asked before a later deploy gets nowhere, and the next one tells of the downgrade.
	b.provokes("409")
	b.press("Retry build " + third + " of shop")
	fourth := deploy("4", "mended")
	b.press("Retry")
	b.sees("has had another rollout meanwhile")
	b.press("Downgrade shop to build " + third)
	b.inFourLooks("downgrade", "This is older than build "+fourth, "on the app's 3 hosts")
	b.press("Not now")
	rig.Equal(t, "the latest rollout's build", app().Rollout.Build[:12], fourth)
}

func TestAHostThatAFailedBuildHoldsDownIsRolledBackWithItsData(t *testing.T) {
	t.Parallel()
	n := withHeldHost(t, "CREATE TABLE extra (x)")

	b := signedIn(t, n, newToken(n, "ci", "--role", "deploy"))
	b.press("Rollouts")
	b.inFourLooks("failed-deploy-held", "1 host held to a failed build", "--keep-data", "--with-data")
	b.reads(".legend li", "1 held to a failed build")
	b.reads(".steps button", "Retry", "Roll back")
	b.press("Sign out")
	b.signIn(n.Token)
	b.press("Rollouts")
	b.press("Roll back app with its data")
	b.sees("later writes set aside")
	b.press("Roll back")
	b.sees("rolled-back")
	b.lacks("Who is affected")
	rig.Equal(t, "the host's tables", n.Get("ada.test", "/tables").Body, "rows")
}

// point is a place on the screen.
type point struct{ X, Y float64 }

// centreOf waits for a button, by its label or its text.
func (b *browser) centreOf(name string) point {
	b.t.Helper()
	const find = `[...document.querySelectorAll("button:not([aria-disabled])")].find((e) => (e.ariaLabel ?? e.textContent) === %q && e.checkVisibility())`
	b.until(find, name)
	return eval[point](b, `((r) => ({X: r.x + r.width / 2, Y: r.y + r.height / 2}))(`+find+`.getBoundingClientRect())`, name)
}

// click makes the nth click of a series. The page notes each that gets as far as its element.
func (b *browser) click(at point, nth int) {
	b.t.Helper()
	eval[bool](b, `(window.reached = 0, document.body.onclick = () => { window.reached++ }, true)`)
	b.do(chromedp.MouseClickXY(at.X, at.Y, chromedp.ClickCount(nth)))
}

func TestTheSecondClickOfADoubleClickReachesNothing(t *testing.T) {
	t.Parallel()
	n := rig.Start(t, rig.Options{})
	n.Deploy(steady("notes"), "ada.test")
	b := signedIn(t, n, n.Token)
	for _, c := range []struct{ page, button, then string }{
		{"/rollouts", "Pause the rollout of notes", "Resume the rollout of notes"},
		{"/hosts", "Sleep ada.test", "Wake ada.test"},
		{"/hosts", "Wake ada.test", "Sleep ada.test"},
		{"/hosts/ada.test", "Restart ada.test", "Not now"},
	} {
		b.visit(c.page)
		// A key ends the series of clicks, so the next is a press of its own however soon it comes.
		b.press("Skip to the page")
		at := b.centreOf(c.button)
		b.click(at, 1)
		rig.Equal(t, "first clicks that reached "+c.button, eval[int](b, "window.reached"), 1)
		// At its worst, the second click comes once the first has had its effect.
		b.centreOf(c.then)
		b.click(at, 2)
		rig.Equal(t, "second clicks that got through after "+c.button, eval[int](b, "window.reached"), 0)
	}
	rig.Equal(t, "paused", getAs[wire.App](t, n, n.Token, "/v1/apps/notes").Rollout.Paused, true)
}

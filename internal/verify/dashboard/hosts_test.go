//go:build full

package dashboard

import (
	"net/http"
	"strings"
	"testing"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	"torpor/internal/verify/rig"
)

const names = "td:first-child a"

func TestFindingAHostAndSteeringIt(t *testing.T) {
	t.Parallel()
	n := rig.Start(t, rig.Options{})
	n.Deploy(steady("app"), "zed.test")
	n.Run("host", "alias", "add", "zed.test", "www.other.test")
	createHosts(t, n, "app", "h%02d.test", 51)
	b := signedIn(t, n, n.Token)

	b.do(chromedp.Click(chromedp.CSS(`nav a[href="#/hosts"]`)))
	b.until(`document.querySelectorAll("tbody tr").length === 50`)
	b.press("Next page")
	b.reads(names, "h50.test", "zed.test")
	b.keys("/" + kb.Backspace + "H07") // chromedp types a key even if the page has taken it
	b.reads(names, "h07.test")
	b.keys(strings.Repeat(kb.Backspace, 3) + "other")
	b.reads(names, "zed.test")
	b.keys("&x=#?")
	b.sees("No host matches.")
	b.visit("/hosts")
	b.until(`document.querySelector("input").value === ""`)
	b.keys(kb.Tab + kb.Tab + "awake")
	b.reads(names, "zed.test")

	b.press("Sleep zed.test")
	b.sees("zed.test is asleep.", "No host matches.")
	rig.Equal(t, "the host's processes", len(n.Processes("zed.test")), 0)

	b.visit("/hosts/zed.test")
	b.until(`document.querySelectorAll(".plot rect").length === 1`)
	rig.Equal(t, "the state after a look at its page", n.Host("zed.test").State, "asleep")
	b.press("Wake zed.test")
	b.sees("zed.test is awake.")
	const starts = `document.querySelector(".log").innerText.match(/listening by/g).length`
	b.until(`document.querySelectorAll(".plot rect").length === 2 && %s === 2`, starts)

	b.setToggle(false)
	b.press("Sleep zed.test")
	b.press("Wake zed.test")
	b.until(`document.querySelectorAll(".plot rect").length === 3`)
	rig.Equal(t, "starts in a log that is not followed", eval[int](b, starts), 2)
	b.setToggle(true)
	b.until("%s === 3", starts)

	life := n.Info("zed.test").Life
	b.press("Restart zed.test")
	b.press("Not now")
	rig.Equal(t, "the process after a refused question", n.Info("zed.test").Life, life)
	b.press("Restart zed.test")
	b.press("Restart")
	rig.Await(t, "a new process", func() bool { return n.Info("zed.test").Life != life })

	n.Run("host", "stop", "zed.test")
	b.press("Start zed.test")
	n.AwaitState("zed.test", "awake")

	b.provokes("status of 502", "status of 404")
	failWake(n, "zed.test")
	b.press("Wake zed.test")
	b.sees("Wake zed.test failed:")
	b.press("Audit trail")
	b.sees("startHost", "restartHost", "sleepHost")
	b.lacks("h07.test")
	b.visit("/hosts/nobody.test")
	b.sees("there is no host nobody.test")
}

func TestWhatAppsAndUsersWriteStaysText(t *testing.T) {
	t.Parallel()
	const markup = `<img src=x onerror="window.ran=1"><script>window.ran=1</script></pre><a href="javascript:window.ran=1">&amp;</a>`
	n := rig.Start(t, rig.Options{})
	long := strings.Repeat("a", 60) + "." + strings.Repeat("b", 60) + ".test"
	n.Deploy(steady("app", "-say="+markup+strings.Repeat("x", 500)), long)
	n.Refuses("deploy-failed", "deploy", n.Folder(steady("app", "-say="+markup, "-exit=1")))
	n.Run("host", "wake", long)
	failWake(n, long)
	n.Deploy(steady("other"), "fenced.test")
	n.Call(http.MethodPost, "/v1/hosts/fenced.test/fence", `{"generation": 1, "owner": "<img src=x onerror=window.ran=1>"}`).Is(t, http.StatusOK)

	b := signedIn(t, n, n.Token)
	b.provokes("status of 400")
	b.do(chromedp.EmulateViewport(360, 740))
	for _, page := range [][2]string{
		{"/hosts/" + long, markup}, {"/rollouts", markup}, {"/hosts/fenced.test", "by <img src=x"}, {"/audit", "<img src=x"}, {"/", long},
		{"/hosts", long}, {"/hosts/<img src=x>", "<img src=x>"}, {"/queue?operation=<img src=x>", "Operation <img src=x>"},
	} {
		b.visit(page[0])
		b.sees(page[1])
		b.lacks("Loading…")
		rig.Equal(t, "markup has come alive on "+page[0], eval[bool](b, `"ran" in window || !!document.querySelector("main :is(img, script, a:not([href^='#/']))")`), false)
		rig.Equal(t, page[0]+" spills", eval[string](b, spilling, 360), "")
	}

	b.provokes("TrustedHTML")
	rig.Equal(t, "the browser's answer to a string as markup",
		eval[string](b, `(() => { try { document.body.innerHTML = "<b>"; return "taken" } catch (error) { return error.name } })()`), "TypeError")
}

//go:build full

package dashboard

import (
	"net/http"
	"strings"
	"testing"

	"torpor/internal/verify/rig"
)

// endInView is true if the first element that matches a selector overflows, and yet no box around its last character hides that.
const endInView = `((box) => {
	const [text, range] = [box.lastChild, new Range()];
	range.setStart(text, text.length - 1);
	range.setEnd(text, text.length);
	const end = range.getBoundingClientRect();
	const shows = (e) => !e || (end.top >= e.getBoundingClientRect().top && end.bottom <= e.getBoundingClientRect().bottom && shows(e.parentElement.closest("main *")));
	return box.scrollHeight > box.clientHeight && shows(box);
})(document.querySelector(%q))`

func TestFindingOutWhyAnAppKeepsCrashing(t *testing.T) {
	t.Parallel()
	const host, cause = "shaky.test", "KeyError: 'invoice_id'"
	traceback := "Traceback (most recent call last):\n" + strings.Repeat("  File \"/app/billing/views.py\", line 42, in charge\n    return total(request)\n", 30) + cause
	n := rig.Start(t, rig.Options{})
	n.Deploy(steady("app"), "always.test", host, "drowsy.test", "stopped.test")
	n.Run("host", "set", "always.test", "--idle", "never")
	n.Run("host", "stop", "stopped.test")
	for _, name := range []string{"drowsy.test", host} {
		n.Run("host", "wake", name)
		n.Run("host", "hibernate", name)
	}
	n.Get(host, "/ping").Is(t, http.StatusOK)

	b := signedIn(t, n, n.Token)
	b.sees("Nothing needs attention", "1 stopped or fenced", "1 hibernated", "Hibernated")
	rig.Equal(t, "red parts of the overview", eval[int](b, `document.querySelectorAll("main .bad").length`), 0)
	b.press("1 stopped or fenced")
	b.reads(names, "stopped.test")
	b.visit("/hosts/always.test")
	b.reads(".toolbar button", "Restart", "Hibernate")

	b.visit("/")
	crash(t, n, host, traceback)
	crash(t, n, host, traceback)
	b.inFourLooks("crash-overview", "1 problem to look at", "1 host is crashing", host)
	b.press(host)
	b.sees("This host is crashing")

	n.Post(host, "/print", strings.Repeat("a line of chatter\n", 1000)).Is(t, http.StatusOK)
	for _, l := range fourLooks {
		b.setLook(l)
		b.checkPage(l, "crash-host", "exited with status 2 while it was serving", cause, "a line of chatter", "awake again, woken by GET /ping")
		b.until(endInView, ".verdict .output")
		b.until(endInView, ".events .output")
	}
	b.reads(".ends .legend li", "awake", "failure", "hibernated")
	b.until(`["good", "cold", "bad"].map((tone) => document.querySelectorAll(".strip ." + tone).length).join() === "4,1,2"`)

	b.press("Sleep " + host)
	b.sees(host+" is asleep.", "This host is crashing")
	n.Run("env", "set", "CURE=1", "--host", host)
	n.Run("host", "wake", host)
	b.visit("/")
	b.sees("Nothing needs attention")
}

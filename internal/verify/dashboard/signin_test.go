//go:build full

package dashboard

import (
	"testing"

	"github.com/chromedp/chromedp"

	"torpor/internal/verify/rig"
)

func TestSigningInAndWhatEachTokenSees(t *testing.T) {
	t.Parallel()
	n := rig.Start(t, rig.Options{})
	b := open(t, n)
	b.provokes("status of 401")
	b.sees("API token")
	b.picture("signin")
	for _, wrong := range []string{"not-a-token", "sécret"} {
		b.signIn(wrong)
		b.sees("This cluster does not know that token.")
	}
	b.signIn(" " + n.Token + " ")
	b.sees("Nothing needs attention", "There are no hosts yet.", "Nothing has been deployed.")
	b.picture("empty")
	b.reads("nav a", "Overview", "Hosts", "Rollouts", "Queue", "Nodes", "Audit")
	b.do(chromedp.Reload())
	b.sees("Nothing needs attention")
	rig.Equal(t, "what outlives the tab", eval[string](b, "document.cookie + Object.keys(localStorage)"), "")
	b.press("Sign out")
	b.do(chromedp.Reload())
	b.sees("API token")

	n.Deploy(steady("app"), "ours.test")
	n.Run("account", "create", "acme")
	n.Deploy(steady("acme/shop"), "theirs.test")
	for _, role := range []struct {
		flags, sections, buttons []string
		readsLogs                bool
	}{
		{[]string{"--role", "read"}, []string{"Overview", "Hosts", "Rollouts", "Queue", "Nodes"}, nil, true},
		{[]string{"--role", "hosts"}, []string{"Overview", "Hosts"}, nil, false},
		{[]string{"--role", "customers"}, []string{"Overview", "Hosts"}, nil, false},
		{[]string{"--role", "admin", "--account", "acme"}, []string{"Overview", "Hosts", "Rollouts", "Queue", "Audit"}, []string{"Restart", "Hibernate", "Sleep"}, true},
	} {
		b.visit("/")
		b.signIn(newToken(n, append([]string{"guest"}, role.flags...)...))
		b.reads("nav a", role.sections...)
		for _, section := range role.sections {
			b.press(section)
			b.reads("h1", section)
			b.lacks("Loading…")
			if role.buttons != nil {
				rig.Equal(t, section+" names another account's host", hasAny(b.text(), []string{"ours.test"}), false)
			}
		}
		b.visit("/hosts/theirs.test")
		b.sees("acme/shop")
		b.reads("main .toolbar button", role.buttons...)
		rig.Equal(t, "the host's page has a log", hasAny(b.text(), []string{"Follow"}), role.readsLogs)
		if role.readsLogs {
			b.sees("Epoch's cause")
			rig.Equal(t, "a point can be chosen", hasAny(b.text(), []string{"Choose"}), role.buttons != nil)
		}
		if !role.readsLogs {
			b.visit("/audit")
			b.sees("does not reach this page")
		}
		n.Run("token", "revoke", "guest")
		b.sees("The token is no longer valid.")
	}
}

func TestThePageSaysWhenItIsStaleAndRecovers(t *testing.T) {
	t.Parallel()
	n := rig.Start(t, rig.Options{})
	n.Deploy(steady("app"), "a.test")
	b := signedIn(t, n, n.Token)
	b.provokes("net::ERR_", "status of 503")
	b.visit("/hosts/a.test")
	b.sees("Live", "listening by tcp")

	n.Kill()
	b.sees("The API is unreachable.", "What you see is from", "New lines are not arriving.", "listening by tcp")
	b.until(`document.title.startsWith("(stale)")`)
	b.picture("stale")
	n.Restart()
	b.lacks("The API is unreachable.", "New lines are not arriving.", "This is from")

	resume := n.Pause()
	b.sees("What you see is from")
	resume()
	b.reads(".pulse", "Live")
}

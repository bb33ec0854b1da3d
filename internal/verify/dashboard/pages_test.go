//go:build full

package dashboard

import (
	"testing"
)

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

func TestEveryPageOnADeskAndAPhoneAndThenALostQuorum(t *testing.T) {
	t.Parallel()
	tenants, wakes := 5, 2
	if *screenshots != "" {
		tenants, wakes = 720, 60
	}
	c := busyCluster(t, tenants, wakes)
	b := signedIn(t, c.Node("n1"), c.Node("n1").Token)
	for _, l := range []look{desk, {"tablet-dark", "dark", 900, 700}, phoneDark} {
		b.setLook(l)
		for _, page := range pages {
			b.visit(page.fragment)
			b.checkPage(l, page.name, page.texts...)
		}
	}

	b.setLook(desk)
	b.visit("/")
	c.Node("n3").Kill()
	b.sees("Node n3 is fenced: silent", "2 of 3", "The quorum is at risk")
	c.Node("n2").Kill()
	b.sees("There is no quorum.", "unreachable")
	b.picture("no-quorum")
}

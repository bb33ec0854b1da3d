//go:build full

package dashboard

import (
	"fmt"
	"net/http"
	"slices"
	"testing"

	"torpor/internal/storage/store/storetest"
	"torpor/internal/verify/rig"
)

// cell waits until a column has a text, in the first row of any table that begins with a name and has that column.
func (b *browser) cell(name, column, text string) {
	b.t.Helper()
	b.until(`[...document.querySelectorAll("tbody tr")].filter((row) => row.querySelector("b, a")?.textContent === %q)
		.map((row) => row.querySelector('[data-label=%q]')).find(Boolean)?.textContent.includes(%q)`, name, column, text)
}

func TestAnOperatorFindsTheHostsOfADeadNodeAndWhereTheyWent(t *testing.T) {
	t.Parallel()
	c := rig.Found(t, rig.Options{}, "n1", "control,edge")
	n1, w1 := c.Node("n1"), c.Join("w1", "worker")
	n1.Run("deploy", n1.Folder(steady("notes", "-say=hello from the app")))
	const used, opened, stranded = "used.example", "sleeper-00.example", "sleeper-01.example"
	placeOn(t, n1, "w1", "notes", used)
	for i := range 50 {
		placeOn(t, n1, "w1", "notes", fmt.Sprintf("sleeper-%02d.example", i))
	}
	b := signedIn(t, n1, n1.Token)
	// Calls that are on their way to a node fail with it.
	b.provokes("502", "503", "504", "ERR_INCOMPLETE_CHUNKED_ENCODING")

	awaitServed(t, n1, used)
	b.visit("/hosts/" + used)
	b.inFourLooks("host-elsewhere", "w1 in default", "via n1", "hello from the app", "awake on build")

	// Until now no stall of the machine could have had w1 fenced.
	w2 := c.Join("w2", "worker")
	id := kill(t, n1, w1)
	awaitServed(t, n1, used)
	b.inFourLooks("host-taken-over", "w2 in default", "Lost nodes\nw1", "hello from the app")

	b.visit("/")
	b.sees("It had 51 hosts. Moved: 1 to w2.")
	b.press("Node w1 is fenced: silent")
	b.cell(used, "Outcome", "moved to w2")
	b.cell(opened, "Outcome", "waiting")
	b.inFourLooks("node-loss", "The loss of w1", "it went silent", "51 hosts", "1 to w2")
	b.press("Next page")
	b.reads("tbody td:first-child", "sleeper-49.example")
	b.press("First page")
	b.press(opened)
	b.sees("w2 in default", "Lost nodes\nw1")

	b.visit("/nodes")
	b.cell("w1", "State", "fenced")
	b.cell("w1", "Hosts", "had 51")
	b.inFourLooks("nodes-one-lost", "Lost nodes", "2 to w2")

	// With no worker left, the host stays on its lost node.
	w2.Kill()
	rig.Await(t, "w2 to be silent", func() bool { return n1.Member("w2").State == "silent" })
	b.visit("/hosts/" + stranded)
	b.inFourLooks("host-node-lost", "Its node, w1, is lost", "no node in region default can take the host")
	b.lacks("The log is empty.")
	b.visit("/hosts/" + used)
	b.sees("This host is unreachable")
	b.picture("host-unreachable")

	b.visit("/nodes")
	w1.Restart()
	w2.Restart()
	b.cell("w1", "State", "up")
	b.until(`document.querySelector('a[href="#/nodes/%d"]').closest("tr").textContent.includes("returned")`, id)
	b.visit(fmt.Sprint("/nodes/", id))
	b.cell(used, "Outcome", "moved to w2")
	b.cell(stranded, "Outcome", "returned to w1")
	b.inFourLooks("node-loss-later", "The loss of w1", "returned", "2 to w2")
}

func TestTheNodesPageUnderAStoreOutageAPartitionAndALostQuorum(t *testing.T) {
	t.Parallel()
	s3, network := storetest.S3(t), rig.NewNetwork(t)
	flags := slices.Concat([]string{"--store", s3.URL()}, network.Flags("n1"))
	c := rig.Found(t, rig.Options{Flags: flags, Env: s3.Env()}, "n1", "control,worker,edge")
	n1, n2, n3 := c.Node("n1"), c.Join("n2", "control,worker,edge", network.Flags("n2")...), c.Join("n3", "control,edge", network.Flags("n3")...)
	app := steady("notes")
	app.Program, app.Config = rig.Program(t, "./internal/verify/ledgerapp"), append(app.Config, "[data]", "standby = true")
	n1.Run("deploy", n1.Folder(app))
	const host = "acme.example"
	placeOn(t, n1, "n1", "notes", host)
	rig.Await(t, "a write", func() bool { return n1.Post(host, "/rows", "a note").Status == http.StatusOK })
	n1.Run("host", "hibernate", host)
	holder := n1.Host(host).Node
	other := map[string]string{"n1": "n2", "n2": "n1"}[holder]

	b := signedIn(t, n1, n1.Token)
	b.visit("/nodes")
	b.cell(holder, "Awake", "1 hibernated")
	b.cell(other, "Standbys", "1")
	b.cell(holder, "Standbys", "0")
	b.inFourLooks("nodes-at-rest", "3 voters", "1 hibernated")

	s3.SetDown(true)
	defer s3.SetDown(false)
	write := rig.Background(func() rig.Reply { return n1.Post(host, "/rows", "during the outage") })
	b.cell(holder, "State", "no store")
	b.cell(other, "State", "no store")
	b.inFourLooks("nodes-store-outage", "no store", "Calls from n1, n2")
	s3.SetDown(false)
	write()
	b.lacks("no store", "Calls from")

	heal := network.Isolate(n2)
	b.cell("n2", "State", "fenced")
	b.cell("n3", "State", "up")
	b.inFourLooks("nodes-partition", "2 of 3 control nodes are up")
	heal()
	b.cell("n2", "State", "up")

	heal = network.Isolate(n1)
	b.cell("n3", "State", "unreachable")
	b.inFourLooks("nodes-cut-off", "There is no quorum.", "Start at least 1 of n2 and n3, or mend the network")
	b.lacks("s left")
	heal()
	b.lacks("There is no quorum.", "unreachable", "fenc")

	// A worker that lives looks unlike the control nodes that do not.
	c.Join("w", "worker", network.Flags("w")...)
	n2.Kill()
	n3.Kill()
	b.sees("There is no quorum.", "Start at least 1 of n2 and n3")
	b.until(`[...document.querySelectorAll("td[data-label=State]")].slice(0, 4).map((cell) => cell.querySelector(".badge").matches(".good")).join() === "true,false,false,true"`)
	b.inFourLooks("nodes-no-quorum", "Start at least 1 of n2 and n3")
	b.visit("/")
	b.inFourLooks("overview-no-quorum", "2 of 4", "no leader")
	n2.Launch()
	n3.Restart()
	n2.AwaitReady()
	b.lacks("There is no quorum.")
}

package dashboard

import (
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"testing"

	"torpor/internal/serve/wire"
	"torpor/internal/storage/store/storetest"
	"torpor/internal/verify/rig"
)

func nodeList(t *testing.T, n *rig.Node) wire.NodeList {
	t.Helper()
	return getAs[wire.NodeList](t, n, n.Token, "/v1/nodes")
}

// awaitText waits until read gives what is wanted.
func awaitText(t *testing.T, want string, read func() string) {
	t.Helper()
	var got string
	defer func() {
		if got != want {
			t.Logf("the last answer was %q", got)
		}
	}()
	rig.Await(t, want, func() bool {
		got = read()
		return got == want
	})
}

// lostHosts reads a loss one host a page.
func lostHosts(t *testing.T, n *rig.Node, id uint64) string {
	t.Helper()
	var hosts []string
	for after := ""; ; {
		page := getAs[wire.LossPage](t, n, n.Token, fmt.Sprintf("/v1/node-losses/%d?limit=1&after=%s", id, url.QueryEscape(after)))
		for _, host := range page.Hosts {
			hosts = append(hosts, strings.TrimSpace(fmt.Sprint(host.Name, " ", host.Outcome, " ", host.To)))
		}
		if page.Next == "" {
			return strings.Join(hosts, ", ")
		}
		after = page.Next
	}
}

// placeOn creates hosts on a node. A stalled machine may have had the node fenced for a moment.
func placeOn(t *testing.T, via *rig.Node, node, app string, hosts ...string) {
	t.Helper()
	for _, host := range hosts {
		rig.Await(t, host+" to be created on "+node, func() bool {
			body := fmt.Sprintf(`{"name": %q, "app": %q, "node": %q}`, host, app, node)
			return via.Call(http.MethodPost, "/v1/hosts", body).Status == http.StatusCreated
		})
	}
}

// kill returns the id of the node's loss, once its fence is verified.
func kill(t *testing.T, via, victim *rig.Node) uint64 {
	t.Helper()
	rig.Await(t, victim.Name+" to be up", func() bool { return via.Member(victim.Name).State == "up" })
	victim.Kill()
	rig.Await(t, victim.Name+" to be fenced", func() bool { return via.Member(victim.Name).State == "fenced" })
	return via.Member(victim.Name).Enrollment
}

func awaitServed(t *testing.T, edge *rig.Node, host string) {
	t.Helper()
	rig.Await(t, host+" to answer", func() bool { return edge.Get(host, "/").Status == http.StatusOK })
}

func TestALostNodesHostsAreToldLaterTooAndALostQuorumNamesTheNodesToStart(t *testing.T) {
	t.Parallel()
	c := rig.Found(t, rig.Options{}, "n1", "control,worker,edge")
	n1, n2, n3, w := c.Node("n1"), c.Join("n2", "control"), c.Join("n3", "control"), c.Join("w", "worker")
	n1.Run("account", "create", "acme")
	n1.Run("deploy", n1.Folder(steady("app")))
	placeOn(t, n1, "w", "app", "a.test", "b.test", "y.test", "z.test")
	n1.Refuses("not-found", "node", "loss", "n2")

	id := kill(t, n1, w)
	path := fmt.Sprint("/v1/node-losses/", id)
	rig.Equal(t, "before any request", lostHosts(t, n1, id), "a.test waiting, b.test waiting, y.test waiting, z.test waiting")
	awaitServed(t, n1, "z.test")
	awaitServed(t, n1, "b.test")
	rig.Equal(t, "after two", lostHosts(t, n1, id), "b.test moved n1, z.test moved n1, a.test waiting, y.test waiting")
	rig.Contains(t, n1.Run("node", "losses"), "silent", "lost", "2 to n1")
	rig.Contains(t, strings.Join(strings.Fields(n1.Run("node", "loss", "w")), " "), "b.test app moved n1", "a.test app waiting - - w")

	req := n1.APIRequest(http.MethodGet, path, "")
	req.Header.Set("Authorization", "Bearer "+newToken(n1, "theirs", "--role", "admin", "--account", "acme"))
	n1.Do(req).Is(t, http.StatusForbidden)

	w.Restart()
	n1.Run("host", "delete", "z.test", "--yes")
	leader := c.Leader(n1)
	leader.Kill()
	const later = "b.test moved n1, z.test moved n1, a.test returned w, y.test returned w"
	c.Leader(w)
	awaitText(t, later, func() string { return lostHosts(t, w, id) })
	page := rig.JSON[wire.LossPage](w, "node", "loss", "w", "--id", fmt.Sprint(id))
	rig.Equal(t, "the loss", fmt.Sprint(page.Loss.State, page.Loss.Hosts, page.Loss.MovedTo), "returned4 map[n1:2]")
	rig.Equal(t, "the deleted host is marked", page.Hosts[1].Deleted, true)
	leader.Restart()

	roll := func() string {
		list := nodeList(t, w)
		var answering []string
		for _, member := range list.Nodes {
			if member.Answers != nil && *member.Answers {
				answering = append(answering, member.Name)
			}
		}
		if list.NoQuorum == nil {
			return "a quorum"
		}
		return fmt.Sprint(answering, list.NoQuorum.Needed, list.NoQuorum.Start)
	}
	n2.Kill()
	n3.Kill()
	awaitText(t, "[n1 w] 1 [n2 n3]", roll)
	rig.Await(t, "the command to name them", func() bool { return strings.Contains(w.Try("node", "list").Stderr, "Start at least 1 of n2 and n3") })
	rig.Equal(t, "the loss without a quorum", lostHosts(t, w, id), later)
	n2.Launch()
	n3.Restart()
	n2.AwaitReady()
	awaitText(t, "a quorum", roll)
}

func TestANodeThatIsAloneSaysWhenItsStoreIsDownAndWhenItIsBack(t *testing.T) {
	t.Parallel()
	s3 := storetest.S3(t)
	n := rig.Start(t, rig.Options{Flags: []string{"--store", s3.URL()}, Env: s3.Env()})
	n.Deploy(steady("app"), "awake.test", "new.test")
	n.Run("host", "sleep", "awake.test")
	s3.SetDown(true)
	defer s3.SetDown(false)
	rig.Await(t, "the outage to be noticed", func() bool {
		n.Call(http.MethodPost, "/v1/hosts/new.test/wake?detach", "")
		return n.Members()[0].StoreDown
	})
	s3.SetDown(false)
	rig.Await(t, "its end to be noticed", func() bool { return !n.Members()[0].StoreDown })
}

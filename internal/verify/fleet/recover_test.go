package fleet

import (
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"torpor/internal/serve/wire"
	"torpor/internal/verify/rig"
)

// keyOf is the operator's copy of the cluster key.
func keyOf(t *testing.T, n *rig.Node) string {
	t.Helper()
	key, err := os.ReadFile(filepath.Join(n.Data, "cluster.key"))
	rig.Must(t, err)
	file := filepath.Join(rig.Dir(t), "cluster.key")
	rig.Must(t, os.WriteFile(file, key, 0o600))
	return file
}

func TestEveryHostServesItsDataAfterEveryNodesFolderIsLost(t *testing.T) {
	const blank, deleted, stopped = "blank.localhost", "deleted.localhost", "stopped.localhost"
	c, c1 := found(t, everyRole)
	w1 := c.Join("w1", "worker")
	deploy(c1)
	create(c1, cyd)
	addRow(t, c1, cyd, "an earlier life")
	c1.Run("host", "delete", cyd, "--yes")
	for _, host := range []string{ada, bob, cyd, deleted, stopped} {
		create(c1, host)
		addRow(t, c1, host, host)
	}
	create(c1, blank, "--secret", "OWN=three", "--label", "plan=pro", "--idle", "1h")
	c1.Run("host", "set", blank, "--open-files", "300")
	c1.Run("host", "sleep", bob)
	c1.Run("host", "delete", deleted, "--yes")
	c1.Run("env", "set", "SHARED=one", "--app", "app", "--secret")
	c1.Run("env", "set", "OWN=two", "--host", ada, "--secret")
	c1.Run("env", "set", "EARLY=four", "--app", "undeployed", "--new-app")
	token, key := newToken(c1, "--role", "read"), keyOf(t, c1)
	c1.Run("host", "stop", stopped)
	c1.Run("host", "fence", bob, "--generation", "3")
	for _, host := range []string{stopped, bob} {
		c1.AwaitHost(host, "described in the store", func(h wire.Host) bool { return len(h.Duties) == 0 })
	}
	for _, n := range []*rig.Node{c1, w1} {
		n.Kill()
	}
	for _, n := range []*rig.Node{c1, w1} {
		rig.Must(t, rig.RemoveAll(n.Data))
	}

	heir := c.Prepare("heir", everyRole, "--store", c.Store)
	rig.Contains(t, refusedStart(heir), "belongs to another cluster", "recover")
	rig.Contains(t, heir.Recover("--name", "heir", "--store", c.Store, "--key", key).Exits(t, 0).Stdout, "recovered 5 hosts of 2 apps")
	heir.Restart()
	rig.Equal(t, "the hosts", hostNames(heir), strings.Join([]string{ada, blank, bob, cyd, stopped}, " "))
	heir.Get(stopped, "/").Refused(t, "stopped")
	heir.Run("host", "start", stopped)
	heir.Get(bob, "/").Refused(t, "fenced")
	heir.Run("host", "unfence", bob, "--generation", "3")
	for _, host := range []string{ada, bob, cyd, stopped} {
		hasRows(t, heir, host, host)
	}
	hasRows(t, heir, blank)
	env := heir.Info(ada).Env
	rig.Equal(t, "the secrets", env["SHARED"]+" "+env["OWN"], "one two")
	rig.Equal(t, "a sign-up's secret", heir.Info(blank).Env["OWN"], "three")
	rig.Contains(t, heir.Run("host", "show", blank), "plan=pro", "idle=1h, limits.open_files=300")
	rig.Contains(t, heir.Run("env", "list", "--app", "undeployed"), "four")
	heir.Run("app", "delete", "undeployed")
	callWith(token, heir, "GET /v1/hosts").Is(t, http.StatusOK)
}

func TestAnOldWorkerAcknowledgesNothingAfterARecoveryAndNothingIsLost(t *testing.T) {
	c, c1 := found(t, "control")
	w1 := c.Join("w1", "worker,edge", "--max-hold", "2s")
	w1.Deploy(rig.App{}, ada)
	w := write(t, ada, w1)
	w.goesOn()
	c1.Kill()
	w.goesOn()

	heir := c.Prepare("heir", everyRole)
	heir.Recover("--name", "heir", "--store", c.Store, "--key", keyOf(t, c1)).Exits(t, 0)
	if reply := w1.Post(ada, "/rows", "late"); acknowledged(reply) {
		t.Fatal("the old worker acknowledged a write after the recovery")
	}
	w.end()
	rig.Await(t, "the old worker to kill its app", func() bool { return len(w1.Processes(ada)) == 0 })
	heir.Restart()
	// The one write that was refused may have been saved as well.
	rows, want := strings.Fields(heir.Get(ada, "/rows").Is(t, http.StatusOK).Body), w.rows()
	if len(rows) < len(want) || len(rows) > len(want)+1 || !slices.Equal(rows[:len(want)], want) {
		t.Fatalf("%d writes were acknowledged, and the rows are %v", len(want), rows)
	}

	// Not even the old cluster's quorum brings it back.
	rig.Contains(t, refusedStart(c1), "recover")
	if reply := w1.Post(ada, "/rows", "later"); acknowledged(reply) {
		t.Fatal("the old worker acknowledged a write beside the new cluster")
	}
	hasRows(t, heir, ada, rows...)
	w1.Kill()
}

func TestASurvivorRecoversWithNoFlagsAndTheOthersRejoin(t *testing.T) {
	c, c1 := found(t, everyRole)
	c2, w1 := c.Join("c2", everyRole), c.Join("w1", "worker,edge")
	deploy(c1)
	holders := map[string]string{ada: "c1", bob: "c2", cyd: "w1"}
	for host, node := range holders {
		create(c1, host, "--node", node)
		addRow(t, c1, host, "before")
	}
	c1.Kill()
	rig.Contains(t, c2.Recover().Exits(t, 1).Stderr, "in use")
	c2.Kill()

	stranger := rig.Start(t, rig.Options{})
	stranger.Shutdown()
	strangersKey := keyOf(t, stranger)
	rig.Contains(t, c2.Recover("--key", strangersKey).Exits(t, 1).Stderr, "key is not that of the cluster")
	rig.Contains(t, c2.Recover("--skip-region", "typo").Exits(t, 1).Stderr, "no region")
	rig.Contains(t, stranger.Recover("--store", c.Store, "--key", keyOf(t, c2)).Exits(t, 1).Stderr, "belongs to another cluster")
	addRow(t, w1, cyd, "meanwhile")

	for range 2 {
		rig.Contains(t, c2.Recover().Exits(t, 0).Stdout, "recovered 3 hosts")
	}
	c2.Restart()
	addRow(t, c2, cyd, "after")
	w1.Kill()
	for _, n := range []*rig.Node{w1, c1} {
		n.Launch("--join", c2.JoinToken())
		n.AwaitReady()
	}
	// The folder that the worker kept is older than the store.
	c1.Run("host", "move", cyd, "--node", "w1")
	hasRows(t, w1, cyd, "before", "meanwhile", "after")
	hasRows(t, c1, ada, "before")
	hasRows(t, w1, bob, "before")
	w1.Shutdown()
	w1.Restart()
	rig.Equal(t, "the worker, restarted with the old cluster's token", c2.Member("w1").State, "up")
}

func TestTheHostsOfASkippedRegionAreAdoptedLater(t *testing.T) {
	c, c1 := found(t, everyRole)
	c1.Deploy(rig.App{}, ada)
	far := newStore(t)
	c1.Run("region", "add", "far", "--store", far)
	f1 := c.Join("f1", "worker", "--region", "far")
	host := create(c1, bob, "--region", "far")
	addRow(t, c1, bob, "far away")
	f1.Shutdown()
	c1.Shutdown()

	rig.Must(t, os.Rename(storeDir(far), storeDir(far)+".away"))
	rig.Contains(t, c1.Recover().Exits(t, 1).Stderr, "--skip-region far")
	c1.Recover("--skip-region", "far").Exits(t, 0)
	c1.Restart()
	rig.Equal(t, "the hosts", hostNames(c1), ada)

	rig.Must(t, os.Rename(storeDir(far)+".away", storeDir(far)))
	f1.Launch("--join", c1.JoinToken())
	f1.AwaitReady()
	c1.Refuses("not-found", "host", "adopt", cyd)
	create(c1, bob)
	c1.Refuses("taken", "host", "adopt", bob)
	c1.Run("host", "delete", bob, "--yes")
	for range 2 {
		f1.Run("host", "adopt", bob)
		hasRows(t, c1, bob, "far away")
	}
	adopted := c1.Host(bob)
	rig.Equal(t, "the adopted host", adopted.Incarnation+" "+adopted.Region, host.Incarnation+" far")
}

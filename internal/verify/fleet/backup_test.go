package fleet

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"torpor/internal/verify/rig"
)

// backedUp leaves a node with the default store running, and returns a copy of its folder that lacks the last row.
func backedUp(t *testing.T) (n *rig.Node, backup string) {
	t.Helper()
	t.Parallel()
	n = rig.Start(t, rig.Options{NoCgroups: true})
	deploy(n)
	create(n, ada)
	addRow(t, n, ada, "before")
	n.Shutdown()
	backup = filepath.Join(rig.Dir(t), "backup")
	rig.Exec(nil, "cp", "-a", n.Data, backup).Exits(t, 0)
	n.Restart()
	addRow(t, n, ada, "after")
	return n, backup
}

// drill starts a recovered node, and has it and the original each write and read their own store.
func drill(t *testing.T, original, heir *rig.Node) {
	t.Helper()
	heir.Restart()
	addRow(t, heir, ada, "drill")
	addRow(t, original, ada, "production")
	for _, n := range []*rig.Node{heir, original} {
		n.Run("host", "evict", ada)
	}
	hasRows(t, heir, ada, "before", "drill")
	hasRows(t, original, ada, "before", "after", "production")
}

func TestARecoveryFromACopyOfTheStoreLeavesTheOriginalAlone(t *testing.T) {
	n, backup := backedUp(t)
	copied := "file://" + filepath.Join(backup, "store")
	heir := rig.Prepare(t, rig.Options{})
	heir.Recover("--store", copied, "--key", keyOf(t, n)).Exits(t, 0)
	drill(t, n, heir)
	rig.Contains(t, heir.Run("region", "list"), copied)
}

func TestARecoveryInACopyOfANodesFolderUsesTheStoreInThatCopy(t *testing.T) {
	n, backup := backedUp(t)
	heir := rig.Prepare(t, rig.Options{Data: backup, NoCgroups: true})
	rig.Contains(t, heir.Recover("--store", "file://"+filepath.Join(n.Data, "store")).Exits(t, 1).Stderr, "has its own copy of that store")
	heir.Recover().Exits(t, 0)
	drill(t, n, heir)
}

// copyOf returns the URL of a copy of a directory store.
func copyOf(t *testing.T, url string) string {
	t.Helper()
	dir := filepath.Join(rig.Dir(t), "copy")
	rig.Exec(nil, "cp", "-a", storeDir(url), dir).Exits(t, 0)
	return "file://" + dir
}

func TestARecoveredNodeRefusesTheOriginalOfItsStore(t *testing.T) {
	n, backup := backedUp(t)
	heir := rig.Prepare(t, rig.Options{})
	heir.Recover("--store", "file://"+filepath.Join(backup, "store"), "--key", keyOf(t, n)).Exits(t, 0)
	heir.Launch("--store", "file://"+filepath.Join(n.Data, "store"))
	rig.Await(t, "the refusal", func() bool { return strings.Contains(heir.Log(), "one is a copy of the other") })
	heir.Kill()

	link := filepath.Join(rig.Dir(t), "link")
	rig.Must(t, os.Symlink(backup, link))
	heir.Launch("--store", "file://"+filepath.Join(link, "store"))
	heir.AwaitReady()
	heir.Shutdown()
	drill(t, n, heir)
}

func TestACopyFromDuringOrAfterAMigrationDoesNotLeadToTheOtherStore(t *testing.T) {
	c, c1 := found(t, everyRole)
	c1.Failpoint("usage-withheld", "node") // a file that is renamed during a copy fails it
	c1.Failpoint("timelines-withheld", "node")
	c1.Deploy(rig.App{}, ada)
	addRow(t, c1, ada, "before")
	c1.Run("host", "sleep", ada)
	next := newStore(t)
	resume := c1.Failpoint("migration-copying", "default")
	migrated := rig.Background(func() rig.Result { return c1.Try("region", "migrate", "default", "--store", next) })
	c1.AwaitFailpoint("migration-copying", "default")
	c1.Run("account", "create", "acme") // so that the catalog tells of the migration
	during := copyOf(t, c.Store)
	resume()
	migrated().Exits(t, 0)
	addRow(t, c1, ada, "after")
	c1.Run("host", "sleep", ada)

	heir := rig.Prepare(t, rig.Options{})
	heir.Recover("--store", during, "--key", keyOf(t, c1)).Exits(t, 0)
	rig.Equal(t, "a fence in the store that is in use", exists(storeDir(next), "clusters"), false)
	refused := rig.Prepare(t, rig.Options{}).Recover("--store", copyOf(t, c.Store), "--key", keyOf(t, c1))
	rig.Contains(t, refused.Exits(t, 1).Stderr, "has migrated", next)
	drill(t, c1, heir)
	c1.Shutdown() // while its new store is still there
}

func TestARecoveryFromACopyTakesOtherRegionsOnlyWhenToldTo(t *testing.T) {
	c, c1 := found(t, everyRole)
	other := newStore(t)
	c1.Run("region", "add", "eu", "--store", other)
	eu1 := c.Join("eu1", "worker", "--region", "eu")
	deploy(c1)
	eu1.Shutdown()
	c1.Shutdown()
	recoverCluster := func(flags ...string) rig.Result {
		return rig.Prepare(t, rig.Options{}).Recover(append(flags, "--store", copyOf(t, c.Store), "--key", keyOf(t, c1))...)
	}
	rig.Contains(t, recoverCluster().Exits(t, 1).Stderr, "--skip-region eu", "--all-regions")
	recoverCluster("--skip-region", "eu").Exits(t, 0)
	rig.Equal(t, "a fence in the other region after a drill", exists(storeDir(other), "clusters"), false)
	recoverCluster("--all-regions").Exits(t, 0)
	rig.Equal(t, "a fence in the other region after its takeover", exists(storeDir(other), "clusters"), true)
}

package fleet

import (
	"path/filepath"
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

//go:build upgrade

package upgrade

import (
	"slices"
	"strings"
	"testing"

	"torpor/internal/serve/wire"
	"torpor/internal/verify/rig"
)

// allHaveAccounts waits until every node lists exactly the accounts in want.
func allHaveAccounts(t *testing.T, c *rig.Cluster, want string) {
	t.Helper()
	for _, n := range c.Nodes {
		rig.Await(t, n.Name+" to list the accounts "+want, func() bool {
			var names []string
			for _, account := range rig.JSON[[]wire.Account](n, "account", "list") {
				names = append(names, account.Name)
			}
			slices.Sort(names)
			return strings.Join(names, " ") == want
		})
	}
}

func TestACommandWithAFieldThatAnOldNodeLacksIsRefusedByNameAndNoNodeStops(t *testing.T) {
	today := rig.Torpor(t)
	c := rig.Found(t, rig.Options{Binary: rig.OldRelease(t)}, "old", everyRole)
	c.UseBinary(today)
	old, n2, n3 := c.Nodes[0], c.Join("n2", everyRole), c.Join("n3", everyRole)
	trailing := old.Folder(ledger(t, "[data]", `trailing = ["*.log"]`))
	isRefused := func() {
		t.Helper()
		for _, n := range []*rig.Node{n2, n3} {
			message := n.Refuses("conflict", "deploy", trailing)
			rig.Contains(t, message, "node old runs Torpor "+rig.OldVersion, "the field", "trailing")
			// The old node would take the first token for one that never ends, and refuse the second everything.
			rig.Contains(t, n.Refuses("conflict", "token", "create", "--role", "admin", "--ttl", "1h"), "node old", "expires_at")
			rig.Contains(t, n.Refuses("conflict", "token", "create", "--role", "customers"), "node old", "the role customers")
		}
	}

	// The old leader would drop the field, so the followers must not forward the command.
	elect(t, c, func(n *rig.Node) bool { return n == old })
	isRefused()
	n2.Run("account", "create", "first")
	allHaveAccounts(t, c, "default first")
	noneHasStopped(t, c)

	// A new leader would log the field, and the old node would stop at it.
	elect(t, c, func(n *rig.Node) bool { return n != old })
	isRefused()
	n3.Run("account", "create", "second")
	allHaveAccounts(t, c, "default first second")
	noneHasStopped(t, c)

	// A stopped member reads the log when it returns.
	old.Shutdown()
	isRefused()
	old.Restart()

	upgrade(t, c, old, today)
	n3.Run("deploy", trailing)
	n3.Run("token", "create", "--role", "customers", "--ttl", "1h")
	createHost(t, "trailing", old).hasItsData(n2)
	noneHasStopped(t, c)

	c.UseBinary(rig.OldRelease(t))
	late := c.Prepare("late", "edge", "--join", n2.JoinToken())
	late.Launch()
	rig.Contains(t, late.Fails(), "older than that of every member")
}

package fleet

import (
	"testing"

	"torpor/internal/verify/rig"
)

func TestNoTimelineIsStoredUntilTheLastMemberOfTheFirstReleaseIsUpgraded(t *testing.T) {
	c, c1 := found(t, everyRole)
	e1 := c.Join("e1", "edge")
	e1.Shutdown()
	upgrade := e1.Failpoint("first-release", "node")
	e1.Restart()
	rig.Contains(t, c1.Refuses("conflict", "token", "create", "brief", "--role", "read", "--ttl", "1h"), "node e1", "too old")
	c1.Deploy(rig.App{}, ada)
	addRow(t, c1, ada, "during")
	// A node that shuts down does every merge that is due.
	c1.Shutdown()
	rig.Equal(t, "a stored timeline during the upgrade", exists(storeDir(c.Store), "timelines"), false)

	c1.Restart()
	addRow(t, c1, ada, "still")
	e1.Shutdown()
	upgrade()
	e1.Restart()
	rig.Await(t, "the merge that has waited", func() bool { return exists(storeDir(c.Store), "timelines") })
}

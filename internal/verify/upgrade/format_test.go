//go:build upgrade

package upgrade

import (
	"net/http"
	"testing"

	"torpor/internal/verify/rig"
)

func TestAnOldNodeRefusesAHostInFormat2ByNameAndLosesNothing(t *testing.T) {
	c := rig.Found(t, rig.Options{Binary: rig.OldRelease(t)}, "old", everyRole)
	old := c.Nodes[0]
	old.Run("deploy", old.Folder(ledger(t)))
	neighbour := createHost(t, "neighbour", old)
	c.UseBinary(rig.Torpor(t))
	n2 := c.Join("n2", "worker,edge")
	h := createHost(t, "new", n2)
	n2.Post(h.name, settingsPath, h.name).Is(t, http.StatusOK)

	// An awake host must pass its probe on the target, so its move is rolled back.
	refusal := old.Try("host", "move", h.name, "--node", old.Name).Exits(t, 1).Text()
	t.Log(refusal)
	rig.Contains(t, refusal, h.name, "format")
	rig.Equal(t, "the node of the host", old.Host(h.name).Node, n2.Name)
	h.hasItsHome(old)

	// A sleeper changes hands without being read, so its wake is refused.
	old.Run("host", "sleep", h.name)
	old.Run("host", "move", h.name, "--node", old.Name)
	old.Get(h.name, notePath).Refused(t, "wake-failed")
	rig.Contains(t, old.Run("host", "show", h.name), h.name, "format")
	rig.Equal(t, "the processes of the host", len(old.Processes(h.name)), 0)
	neighbour.hasItsData(old)

	upgrade(t, c, old, rig.Torpor(t))
	rig.Await(t, "the host to serve", func() bool { return old.Get(h.name, "/ping").Status == http.StatusOK })
	h.hasItsHome(n2)
	neighbour.hasItsData(n2)
}

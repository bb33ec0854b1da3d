//go:build upgrade

package upgrade

import (
	"net/http"
	"os"
	"path/filepath"
	"testing"

	"torpor/internal/serve/wire"
	"torpor/internal/verify/rig"
)

const (
	settingsPath = "/file?path=~/.config/settings"
	cachedPath   = "/file?path=~/.cache/page"
)

// sleeperWith is a sleeping host that has written its name to a file.
func sleeperWith(t *testing.T, label string, n *rig.Node, path string) *host {
	t.Helper()
	h := createHost(t, label, n)
	n.Post(h.name, path, h.name).Is(t, http.StatusOK)
	n.Run("host", "sleep", h.name)
	return h
}

func (h *host) hasItsHome(via *rig.Node) {
	h.t.Helper()
	rig.Equal(h.t, "the settings of "+h.name, via.Get(h.name, settingsPath).Is(h.t, http.StatusOK).Body, h.name)
	h.hasItsData(via)
}

func TestANodeSavesTheHomesOfItsSleepersByItself(t *testing.T) {
	n := rig.Found(t, rig.Options{Binary: rig.OldRelease(t)}, "n1", everyRole).Nodes[0]
	n.Run("deploy", n.Folder(ledger(t)))
	cacheOnly, settled := sleeperWith(t, "cache", n, cachedPath), sleeperWith(t, "home", n, settingsPath)
	epoch := n.Host(settled.name).Epoch
	n.RestartWith(rig.Torpor(t))
	n.AwaitHost(settled.name, "asleep in a new epoch", func(h wire.Host) bool { return h.Epoch > epoch && h.State == "asleep" })
	rig.Equal(t, "the cause", rig.JSON[[]wire.Point](n, "host", "points", settled.name)[0].Cause, "upgrade")
	rig.Equal(t, "the epoch of a host that has only a cache", n.Host(cacheOnly.name).Epoch, epoch)

	folder := filepath.Dir(n.HostDir(settled.name))
	n.Shutdown()
	rig.Must(t, os.RemoveAll(folder))
	n.Restart()
	settled.hasItsHome(n)
	cacheOnly.hasItsData(n)
}

func TestASleeperThatLeavesBeforeItsHomeIsSavedTakesItAlong(t *testing.T) {
	c := rig.Found(t, rig.Options{Binary: rig.OldRelease(t)}, "n1", everyRole)
	n1 := c.Nodes[0]
	n1.Run("deploy", n1.Folder(ledger(t)))
	moved, drained := sleeperWith(t, "moved", n1, settingsPath), sleeperWith(t, "drained", n1, settingsPath)
	epoch := n1.Host(moved.name).Epoch
	n1.Failpoint("saving-homes", "node")
	n1.RestartWith(rig.Torpor(t))
	n1.AwaitFailpoint("saving-homes", "node")
	c.UseBinary(rig.Torpor(t))
	n2 := c.Join("n2", "worker,edge")
	rig.Equal(t, "the epoch before the move", n1.Host(moved.name).Epoch, epoch)

	n1.Run("host", "move", moved.name, "--node", n2.Name)
	n1.Run("node", "drain", n1.Name)
	for _, h := range []*host{moved, drained} {
		n1.AwaitHost(h.name, "on n2", func(report wire.Host) bool { return report.Node == n2.Name })
		h.hasItsHome(n2)
	}
}

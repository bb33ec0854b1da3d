package fleet

import (
	"bytes"
	"os"
	"path/filepath"
	"testing"

	"torpor/internal/verify/rig"
)

// flipID flips one bit of a host's id, wherever the Raft log of a stopped node has it.
func flipID(t *testing.T, n *rig.Node, id string) {
	t.Helper()
	path := filepath.Join(n.Data, "raft", "log.db")
	log, err := os.ReadFile(path)
	rig.Must(t, err)
	rig.Equal(t, "the log has the id", bytes.Contains(log, []byte(id)), true)
	flipped := []byte(id)
	flipped[3] ^= 1
	rig.Must(t, os.WriteFile(path, bytes.ReplaceAll(log, []byte(id), flipped), 0o600))
}

func TestALoneNodeRefusesAFlippedBitInItsLogAndIsRecovered(t *testing.T) {
	_, c1 := found(t, everyRole)
	c1.Deploy(rig.App{}, ada)
	addRow(t, c1, ada, "kept")
	id := c1.Host(ada).Incarnation
	c1.Shutdown()
	flipID(t, c1, id)
	rig.Contains(t, refusedStart(c1), "log.db: entry ", "of the Raft log is damaged", "torpor recover --data "+c1.Data)
	c1.Recover().Exits(t, 0)
	c1.Restart()
	hasRows(t, c1, ada, "kept")
}

func TestOfThreeVotersTheOneWithAFlippedBitIsRefusedAndAWorkerMendsItself(t *testing.T) {
	c := trio(t, "control,edge")
	c1, c3, w1 := c.Node("c1"), c.Node("c3"), c.Join("w1", "worker")
	c1.Deploy(rig.App{}, ada)
	addRow(t, c1, ada, "kept")
	id := c3.Host(ada).Incarnation
	for _, n := range []*rig.Node{w1, c3} {
		n.Shutdown()
		flipID(t, n, id)
	}
	rig.Contains(t, refusedStart(c3), "of the Raft log is damaged", "torpor node fence c3; torpor node remove c3")
	w1.Restart()
	rig.Contains(t, w1.Log(), "fetched again from the leader")
	hasRows(t, c1, ada, "kept")
	c1.Run("node", "fence", "c3")
	c1.Run("node", "remove", "c3")
	hasRows(t, c.Join("c4", "control,edge"), ada, "kept")
}

func TestDataThatNoClaimNamesIsReportedWhenItIsSetAside(t *testing.T) {
	const metric = "torpor_disk_unclaimed_hosts"
	_, c1 := found(t, everyRole)
	c1.Deploy(rig.App{}, ada)
	addRow(t, c1, ada, "kept")
	rig.Equal(t, metric, c1.Metric(metric), 0)
	folder := filepath.Dir(c1.HostDir(ada))
	c1.Shutdown()
	stray := filepath.Join(filepath.Dir(folder), "unknown")
	rig.Must(t, os.Rename(folder, stray))
	c1.Restart()
	rig.Await(t, "the stray folder to go", func() bool { return !exists(stray) })
	rig.Equal(t, metric, c1.Metric(metric), 1)
	c1.Shutdown()
	rig.Contains(t, c1.Log(), "data that no claim names", stray, filepath.Join(c1.Data, "aside", "unknown."), "until")
	c1.Restart()
	rig.Equal(t, metric+" after a restart", c1.Metric(metric), 1)
}

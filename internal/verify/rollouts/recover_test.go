package rollouts

import (
	"testing"

	"torpor/internal/serve/wire"
	"torpor/internal/verify/rig"
)

func TestARecoveryStartsNoOldBuildOnDataThatANewOneHasChanged(t *testing.T) {
	n := lone(t)
	const half, unrecorded = "half.localhost", "unrecorded.localhost"
	next := release{version: "2", migrate: []string{addTable}, settle: "1h"}
	migrating, settling, held := open(t, n, "migrating", half), open(t, n, "settling", unrecorded), open(t, n, "held", ada)
	migrating.add(half, "old")
	resume := n.Failpoint("migrated", half)
	migrating.deploy(next, "--detach")
	n.AwaitFailpoint("migrated", half)
	during := rig.JSON[[]wire.Point](n, "host", "points", half)[0].ID
	n.Run("host", "restore", half, "--as", cyd)
	migrating.has(cyd, "/tables", "rows")

	record := n.Failpoint("duty-describe", unrecorded)
	settling.deploy(next, "--detach")
	settling.awaitServing(unrecorded, "2")
	settling.add(unrecorded, "new")

	held.answerBadly(next)
	n.AwaitHost(ada, "described in the store", func(h wire.Host) bool { return len(h.Duties) == 0 })

	n.Kill()
	resume()
	record()
	n.Recover().Exits(t, 0)
	n.Restart()

	migrating.serves(half, "1")
	migrating.has(half, "/tables", "rows")
	migrating.has(half, "/rows", "old")
	n.Run("host", "restore", half, "--point", during, "--as", bob)
	migrating.has(bob, "/tables", "rows")
	settling.serves(unrecorded, "2")
	settling.has(unrecorded, "/rows", "new")
	n.Get(ada, "/").Refused(t, "held-down")
	n.Run("rollout", "rollback", "held", "--keep-data")
	held.serves(ada, "1")
	held.has(ada, "/rows", "new")
}

func TestACopyRunsTheBuildThatFitsItsData(t *testing.T) {
	s := open(t, lone(t), "app", ada, bob)
	s.add(ada, "old")
	before := rig.JSON[[]wire.Point](s.Node, "host", "points", ada)[0].ID
	s.Run("host", "pin", bob, s.Host(bob).Build)
	s.deploy(release{version: "2", migrate: []string{addTable}})
	s.Run("host", "restore", bob, "--as", "pinned.localhost")
	s.serves("pinned.localhost", "1")

	s.Refuses("conflict", "rollout", "rollback", "app")
	rig.Contains(t, s.Try("host", "restore", ada, "--as", "held.localhost").Exits(t, 0).Stderr, "is held to build")
	s.serves("held.localhost", "2")
	s.Run("host", "restore", ada, "--point", before, "--as", "earlier.localhost")
	s.serves("earlier.localhost", "1")

	s.Run("host", "sleep", ada)
	s.Run("rollout", "rollback", "app", "--keep-data")
	s.serves("held.localhost", "1")
	s.Run("host", "restore", ada, "--as", "later.localhost")
	s.serves("later.localhost", "1")
}

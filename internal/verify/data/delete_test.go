package data

import (
	"testing"

	"torpor/internal/verify/rig"
)

func TestDeleteKeepsTheStoredDataButNeverGivesItToANewHostOfThatName(t *testing.T) {
	s := deploy(t, start(t), configured(ledger(t), async))
	s.add(mainDB, "old")
	s.upload("photo", noise("photo", mib))
	home, stored := s.home(), s.stored()
	s.n.Run("host", "delete", ada, "--yes")
	rig.Equal(t, "files left on the node", len(files(t, home)), 0)

	s.sibling(ada).hasRows(mainDB)
	s.lacksFile("photo")
	s.loseDisk()
	s.hasRows(mainDB)
	rig.Equal(t, "the store has the deleted host's last upload", diskUse(t, stored) > mib, true)
}

func TestPurgeErasesEveryCopyOfOneHostAndNothingElse(t *testing.T) {
	s := deploy(t, start(t), ledger(t))
	neighbour := s.sibling(bob)
	neighbour.upload("photo", noise("photo", mib))
	neighbour.evict()
	const secret = "a-line-that-only-this-host-has"
	s.upload("photo", noise("photo", mib))
	s.upload("secret", secret)
	// The edit gets the folder set aside, and the wake begins a second epoch.
	s.sleep()
	writeFile(t, s.n.HostDir(ada)+"/photo", "edited by hand")
	s.hasFile("secret", secret)
	home, stored := s.home(), s.stored()

	s.n.Run("host", "delete", ada, "--purge", "--yes")
	rig.Equal(t, "objects left in the store", len(files(t, stored)), 0)
	rig.Equal(t, "files left on the node", len(files(t, home)), 0)
	rig.Equal(t, "files left aside", len(files(t, s.n.Data+"/aside")), 0)
	neighbour.hasFile("photo", noise("photo", mib))
}

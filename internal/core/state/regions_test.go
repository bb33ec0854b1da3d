package state

import (
	"testing"

	"torpor/internal/core/claim"
	"torpor/internal/core/fault"
)

var (
	oldStore = addRegion("east").Store
	newStore = Store{"new", "s3://new"}
	migrate  = BeginMigration{"east", newStore}
)

func advance(from MigrationPhase, failure string) AdvanceMigration {
	return AdvanceMigration{"east", newStore, from, failure}
}

func (l *ledger) routes(main, mirror Store) *ledger {
	l.t.Helper()
	region, _ := l.Region("east")
	if reads, alsoWrites := region.Route(); reads != main || alsoWrites != mirror {
		l.t.Fatalf("%+v reads %v and also writes %v", region, reads, alsoWrites)
	}
	return l
}

func TestAMigrationWritesToBothStoresBeforeAndAfterReadsTurn(t *testing.T) {
	l := enrolled(t).refuses(fault.Stale, advance("", ""), advance(Checking, "")).do(migrate).routes(oldStore, Store{}).
		refuses(fault.Stale, advance(Copying, ""), AdvanceMigration{"east", oldStore, Checking, ""}).
		do(advance(Checking, "")).routes(oldStore, newStore).ignores(migrate).refuses(fault.Stale, advance(Checking, ""))
	revision := l.Meta().Revision
	l.do(advance(Copying, "")).routes(newStore, oldStore).do(advance(Switched, "")).routes(newStore, Store{}).ignores(migrate)
	region, _ := l.Region("east")
	equal(t, "former stores", region.Former, []Store{oldStore})
	equal(t, "revision of the catalog", l.Meta().Revision, revision+2)
}

func TestAMigrationCanBeGivenUpOnlyUntilReadsHaveTurned(t *testing.T) {
	l := enrolled(t).do(migrate, advance(Checking, ""), advance(Copying, "full")).routes(oldStore, Store{})
	region, _ := l.Region("east")
	equal(t, "migration", region.Migration, Migration{Failure: "full"})
	l.do(migrate, advance(Checking, ""), advance(Copying, "")).refuses(fault.Conflict, advance(Switched, "full"))
}

func TestDuringAMigrationNoNodeJoinsAndNoOtherMigrationBegins(t *testing.T) {
	enrolled(t).do(migrate, invite("n2", allRoles...)).
		refuses(fault.Conflict, enroll("n2", "east"), BeginMigration{"east", Store{"third", "s3://third"}}, BeginMigration{"east", oldStore})
}

func TestEachRegionNeedsItsOwnStoreAndAMigrationANodeToCopyIt(t *testing.T) {
	enrolled(t).do(addRegion("west")).refuses(fault.Conflict, BeginMigration{"east", addRegion("west").Store}, AddRegion{"north", oldStore}).
		refuses(fault.Unavailable, BeginMigration{"west", newStore}).do(migrate).refuses(fault.Conflict, AddRegion{"north", newStore})
}

func TestARegionsStoreMayBeCorrectedUntilItHasBeenUsed(t *testing.T) {
	enrolled(t).do(addRegion("west"), AddRegion{"west", newStore}, NoteCatalog{"west", 1}).refuses(fault.Taken, addRegion("west"))
}

func TestTheCatalogIsSavedOnceEveryRegionThatIsUpHoldsIt(t *testing.T) {
	l := spread(t).do(NoteCatalog{"east", 9}).ignores(NoteCatalog{"east", 8})
	if l.Cataloged(9) || !l.silence("n3", "n4").Cataloged(9) || l.Cataloged(10) {
		t.Error("it waits for the wrong regions")
	}
}

func TestARegionInUseIsRemovedOnlyIfItIsAbandonedAndNoNodeOfItIsUp(t *testing.T) {
	abandon := RemoveRegion{"west", true}
	l := spread(t).do(addRegion("north"), RemoveRegion{Name: "north"}).
		do(CreateHost{Host: imported, App: notes, Region: "west"}, Reserve{Remains{Region: "west"}}).moveTo("n3", claim.Probing).
		refuses(fault.Conflict, RemoveRegion{Name: "west"}, abandon).silence("n3").refuses(fault.Conflict, abandon).
		silence("n3", "n4").do(abandon).shows(second, "n1 east 1.1").owes(second).leaves().refuses(fault.NotFound, abandon, SetStopped{imported, true})
	equal(t, "nodes", l.NodeCount(), 2)
}

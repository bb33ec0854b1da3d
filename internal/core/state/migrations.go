package state

import (
	"slices"

	"torpor/internal/core/fault"
)

// MigrationPhase is how far the change of a region's store has come.
type MigrationPhase string

// Every node first shows that it reaches the new store. Then writes go to both
// while the rest is copied, and reads turn to the new one last of all.
const (
	Checking MigrationPhase = "checking"
	Copying  MigrationPhase = "copying"
	Switched MigrationPhase = "switched"
)

// Migration is the change of a region's store. With no phase it is over, and
// Failure says if it was given up.
type Migration struct {
	Phase   MigrationPhase
	To      Store
	Failure string
}

// Route returns the store to read, and during a migration a second one to write.
func (r Region) Route() (main, mirror Store) {
	switch r.Migration.Phase {
	case Copying:
		return r.Store, r.Migration.To
	case Switched:
		return r.Migration.To, r.Store
	default:
		return r.Store, Store{}
	}
}

// BeginMigration starts to change a region's store.
type BeginMigration struct {
	Region string
	To     Store
}

func (cmd BeginMigration) apply(tx *txn) error {
	region, err := tx.FindRegion(cmd.Region)
	switch {
	case err != nil:
		return err
	case region.Migration.Phase == "" && region.Store.URL == cmd.To.URL, region.Migration.Phase != "" && region.Migration.To.URL == cmd.To.URL:
		return nil
	case region.Migration.Phase != "":
		return fault.New(fault.Conflict, "the region %s is migrating to another store already", region.Name)
	case len(tx.StoreNodes(region.Name)) == 0:
		return fault.New(fault.Unavailable, "no node of region %s is up to copy its store; see: torpor node list", region.Name)
	}
	if err := tx.unusedStore(cmd.To.URL); err != nil {
		return err
	}
	region.Migration = Migration{Phase: Checking, To: cmd.To}
	tx.regions.put(region.Name, region)
	return nil
}

// AdvanceMigration ends the phase From. With a Failure it gives the migration
// up, which is possible until reads have turned to the new store.
type AdvanceMigration struct {
	Region  string
	To      Store
	From    MigrationPhase
	Failure string
}

func (cmd AdvanceMigration) apply(tx *txn) error {
	region, err := tx.FindRegion(cmd.Region)
	if err != nil {
		return err
	}
	migration := &region.Migration
	switch {
	case cmd.From == "" || migration.Phase != cmd.From || migration.To != cmd.To:
		return fault.New(fault.Stale, "the region %s is not at that step of a migration", region.Name)
	case cmd.Failure != "" && cmd.From == Switched:
		return fault.New(fault.Conflict, "the region %s reads its new store already, so the migration cannot be given up", region.Name)
	case cmd.Failure != "":
		*migration = Migration{Failure: cmd.Failure}
	case cmd.From == Checking:
		migration.Phase = Copying
	case cmd.From == Copying:
		migration.Phase = Switched
		tx.revise()
	default:
		region.Former = append(slices.Clip(region.Former), region.Store)
		region.Store, region.Migration = cmd.To, Migration{}
		tx.revise()
	}
	tx.regions.put(region.Name, region)
	return nil
}

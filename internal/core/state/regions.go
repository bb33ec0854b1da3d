package state

import (
	"iter"
	"slices"

	"torpor/internal/core/fault"
)

// Store says where a region's store is, and which identity it must have.
type Store struct{ ID, URL string }

// Region is a group of nodes that share a store.
type Region struct {
	Name  string
	Store Store
	// Former lists the stores that the region has migrated from.
	Former    []Store
	Migration Migration
	// Cataloged is the revision of the catalog that the store holds.
	Cataloged uint64
}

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

// Region returns a region by name.
func (s *State) Region(name string) (Region, bool) { return s.regions.get(name) }

// FindRegion is Region with an error for the user.
func (s *State) FindRegion(name string) (Region, error) {
	region, ok := s.Region(name)
	if !ok {
		return region, fault.New(fault.NotFound, "there is no region %q; see: torpor region list", name)
	}
	return region, nil
}

// Regions yields the regions in name order.
func (s *State) Regions() iter.Seq[Region] { return s.regions.all() }

// NodesIn returns a region's nodes.
func (s *State) NodesIn(region string) []Node {
	return slices.DeleteFunc(slices.Collect(s.Nodes()), func(n Node) bool { return n.Region != region })
}

func (s *State) unusedStore(url string) error {
	for region := range s.Regions() {
		if region.Store.URL == url || region.Migration.Phase != "" && region.Migration.To.URL == url {
			return fault.New(fault.Conflict, "that is the store of region %s; each needs its own", region.Name)
		}
	}
	return nil
}

// AddRegion binds a region to its store. Until the store has been used, another may take its place.
type AddRegion struct {
	Name  string
	Store Store
}

func (cmd AddRegion) apply(tx *txn) error {
	known, ok := tx.Region(cmd.Name)
	if ok && known.Store.URL == cmd.Store.URL {
		return nil
	}
	if ok && (known.Cataloged > 0 || len(tx.NodesIn(cmd.Name)) > 0) {
		return fault.New(fault.Taken, "the region %s has a store already; see: torpor region migrate %[1]s", known.Name)
	}
	if err := tx.unusedStore(cmd.Store.URL); err != nil {
		return err
	}
	tx.regions.put(cmd.Name, Region{Name: cmd.Name, Store: cmd.Store})
	tx.revise()
	return nil
}

// RemoveRegion forgets a region that has no nodes and no hosts. With Abandon it
// forgets those too, on the operator's word that the machines and the store are gone.
type RemoveRegion struct {
	Name    string
	Abandon bool
}

func (cmd RemoveRegion) apply(tx *txn) error {
	if _, err := tx.FindRegion(cmd.Name); err != nil {
		return err
	}
	inUse := fault.New(fault.Conflict, "the region %s still has nodes or hosts; move the hosts and remove the nodes first", cmd.Name)
	for _, node := range tx.NodesIn(cmd.Name) {
		if !cmd.Abandon {
			return inUse
		}
		if tx.Lively(node) {
			return fault.New(fault.Conflict, "node %s of region %s is up, so the region is not lost", node.Name, cmd.Name)
		}
		if err := tx.removeNode(node); err != nil {
			return err
		}
	}
	for c := range tx.Claims("") {
		var err error
		switch {
		case c.Region == cmd.Name && !cmd.Abandon:
			return inUse
		case c.Region == cmd.Name:
			tx.removeClaim(c)
			tx.endOperationsOn(c)
			tx.changes.Hosts = append(tx.changes.Hosts, c.Name)
		case len(c.Duties) > 0:
			err = tx.change(RefOf(c), withoutDutiesOf(cmd.Name))
		}
		if err != nil {
			return err
		}
	}
	for remains := range tx.Remains() {
		if remains.Region == cmd.Name {
			tx.remains.remove(remains.Host.Incarnation)
		}
	}
	tx.regions.remove(cmd.Name)
	tx.revise()
	return nil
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
	case len(tx.Stewards(region.Name)) == 0:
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
	switch migration := &region.Migration; {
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

// NoteCatalog says that a region's store holds a revision of the catalog, and its builds.
type NoteCatalog struct {
	Region   string
	Revision uint64
}

func (cmd NoteCatalog) apply(tx *txn) error {
	region, err := tx.FindRegion(cmd.Region)
	if err != nil {
		return err
	}
	if region.Cataloged == 0 && region.Name != tx.meta.Home {
		// The other stores must say that this one is in use, or a recovery would pass over it.
		tx.revise()
	}
	region.Cataloged = max(region.Cataloged, cmd.Revision)
	tx.regions.put(region.Name, region)
	return nil
}

// Cataloged reports whether every region that can be reached holds the given revision.
func (s *State) Cataloged(revision uint64) bool {
	for region := range s.Regions() {
		if region.Cataloged < revision && len(s.Stewards(region.Name)) > 0 {
			return false
		}
	}
	return true
}

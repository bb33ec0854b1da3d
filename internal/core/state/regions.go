package state

import (
	"iter"
	"slices"

	"torpor/internal/core/claim"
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
	// Cataloged is the revision of the catalog that the store has.
	Cataloged uint64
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
		if tx.IsUp(node) {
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
			tx.forget(c)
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

func withoutDutiesOf(region string) func(claim.Claim) (claim.Claim, error) {
	return func(c claim.Claim) (claim.Claim, error) {
		return c.Without(func(d claim.Duty) bool { return d.Region == region }), nil
	}
}

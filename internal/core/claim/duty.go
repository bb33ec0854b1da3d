package claim

import "slices"

// DutyKind is what a duty asks for.
type DutyKind string

// The kinds of duty.
const (
	// WriteRecord has a region write the host's record.
	WriteRecord DutyKind = "describe"
	// Release has a node give up its copy of the epochs up to Last.
	Release DutyKind = "release"
	// Clear has a region erase the epochs from First to Last. It names them
	// exactly, since the host may come back before it runs.
	Clear DutyKind = "clear"
	// Discard has a node remove all that it has of a deleted host.
	Discard DutyKind = "discard"
	// Erase has a region erase all of a purged host.
	Erase DutyKind = "erase"
)

// Duty is work that a node or a region still owes a host.
type Duty struct {
	Kind         DutyKind
	Node, Region string
	First, Last  uint64
	// Since is the version of the claim that added the duty.
	Since uint64
}

func (c Claim) owe(duty Duty) Claim {
	duty.Since = c.Version + 1
	// The newest order to write the record, or to give up a folder, covers the earlier ones.
	c.Duties = append(slices.DeleteFunc(slices.Clone(c.Duties), func(old Duty) bool {
		return old.Kind == duty.Kind && old.Node == duty.Node && old.Kind != Clear
	}), duty)
	return c
}

// Due reports whether a duty may run. Old epochs stay until the host's present
// region has its record and a live epoch, or a recovery would find neither. A
// purge comes after the nodes have stopped tidying, which also writes.
func (c Claim) Due(duty Duty) bool {
	return (duty.Kind != Clear || !c.Owes(WriteRecord)) && (duty.Kind != Erase || !c.Owes(Discard))
}

// Owes reports whether a duty of the kind is still open.
func (c Claim) Owes(kind DutyKind) bool {
	return slices.ContainsFunc(c.Duties, func(d Duty) bool { return d.Kind == kind })
}

// Has reports whether a duty is still open.
func (c Claim) Has(duty Duty) bool { return slices.Contains(c.Duties, duty) }

// Regions returns the regions whose stores may have something of the host, its own first.
func (c Claim) Regions() []string {
	regions := []string{c.Region}
	for _, duty := range c.Duties {
		if duty.Region != "" && !slices.Contains(regions, duty.Region) {
			regions = append(regions, duty.Region)
		}
	}
	return regions
}

// Without returns the claim without the duties for which over is true.
func (c Claim) Without(over func(Duty) bool) Claim {
	if slices.ContainsFunc(c.Duties, over) {
		c.Duties = nilIfEmpty(slices.DeleteFunc(slices.Clone(c.Duties), over))
	}
	return c
}

func (c Claim) visit(node string) Claim {
	if node != "" && !slices.Contains(c.Visited, node) {
		c.Visited = append(slices.Clip(c.Visited), node)
	}
	return c
}

// leftBy has a node give up the copies that it may have made.
func (c Claim) leftBy(node string, last uint64) Claim {
	if node == "" {
		return c
	}
	c = c.visit(node)
	if last == 0 {
		return c
	}
	return c.owe(Duty{Kind: Release, Node: node, Last: last})
}

package claim

import (
	"slices"

	"torpor/internal/core/fault"
)

// MaxAliases bounds the other names of one host, which every node keeps in memory.
const MaxAliases = 100

// AddAlias gives the host another name.
func (c Claim) AddAlias(alias string) (Claim, error) {
	at, has := slices.BinarySearch(c.Aliases, alias)
	switch {
	case c.Leaving():
		return c, c.busy(fault.Conflict)
	case has:
		return c, nil
	case len(c.Aliases) >= MaxAliases:
		return c, fault.New(fault.TooLarge, "%s has %d aliases, which is the limit", c.Name, MaxAliases)
	}
	c.Aliases = slices.Insert(slices.Clone(c.Aliases), at, alias)
	return c, nil
}

// WithoutAliases returns the claim without the aliases for which gone is true.
func (c Claim) WithoutAliases(gone func(alias string) bool) Claim {
	c.Aliases = nilIfEmpty(slices.DeleteFunc(slices.Clone(c.Aliases), gone))
	return c
}

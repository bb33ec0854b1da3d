package state

import (
	"slices"

	"torpor/internal/core/claim"
	"torpor/internal/core/fault"
)

// Resolve returns the claim of the host that has a canonical name as its own, or as an alias.
func (s *State) Resolve(name string) (*claim.Claim, bool) {
	if c, ok := s.Claim(name); ok {
		return c, true
	}
	if host, ok := s.hostsByAlias.get(name); ok {
		return s.Claim(host)
	}
	return nil, false
}

// notAnAlias refuses a name that is an alias. The error does not name the host, since that host may be in another account.
func (s *State) notAnAlias(name string) error {
	if s.hostsByAlias.has(name) {
		return fault.New(fault.Taken, "%s is an alias of another host; see: torpor host show %[1]s", name)
	}
	return nil
}

// AddAlias gives a host another name, which no host may have.
type AddAlias struct {
	Host  HostRef
	Alias string
}

func (cmd AddAlias) apply(tx *txn) error {
	return tx.change(cmd.Host, func(c claim.Claim) (claim.Claim, error) { return tx.withAlias(c, cmd.Alias) })
}

func (s *State) withAlias(c claim.Claim, alias string) (claim.Claim, error) {
	if _, taken := s.Claim(alias); taken || alias == c.Name {
		return c, fault.New(fault.Taken, "%s is the name of a host", alias)
	}
	if err := s.notAnAlias(alias); err != nil && !slices.Contains(c.Aliases, alias) {
		return c, err
	}
	return c.AddAlias(alias)
}

// RemoveAlias frees one of a host's other names.
type RemoveAlias struct {
	Host  HostRef
	Alias string
}

func (cmd RemoveAlias) apply(tx *txn) error {
	return tx.change(cmd.Host, func(c claim.Claim) (claim.Claim, error) {
		return c.WithoutAliases(func(alias string) bool { return alias == cmd.Alias }), nil
	})
}

func (s *State) indexAliases(host string, before, after []string) {
	if slices.Equal(before, after) {
		return
	}
	for _, alias := range before {
		s.hostsByAlias.remove(alias)
	}
	for _, alias := range after {
		s.hostsByAlias.put(alias, host)
	}
}

// shedAliases takes names from a host that comes from its record, and has the record corrected.
func shedAliases(c claim.Claim, taken func(alias string) bool) claim.Claim {
	if slices.ContainsFunc(c.Aliases, taken) {
		c = c.WithoutAliases(taken).RewriteRecord()
		c.Version++
	}
	return c
}

// uncontested leaves out each alias that two records name, which happens if the alias had just
// gone to another host. Nothing says which record is newer, and a guess would send clients to the wrong host.
func uncontested(claims []*claim.Claim) []*claim.Claim {
	uses := map[string]int{}
	for _, c := range claims {
		uses[c.Name]++
		for _, alias := range c.Aliases {
			uses[alias]++
		}
	}
	for _, c := range claims {
		*c = shedAliases(*c, func(alias string) bool { return uses[alias] > 1 })
	}
	return claims
}

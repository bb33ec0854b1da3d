package state

import (
	"fmt"
	"testing"

	"torpor/internal/core/claim"
	"torpor/internal/core/fault"
)

func (l *ledger) resolves(name, want string) *ledger {
	l.t.Helper()
	var got string
	if c, ok := l.Resolve(name); ok {
		got = c.Name
	}
	equal(l.t, "the host behind "+name, got, want)
	return l
}

func TestANameBelongsToOneHostAsItsOwnOrAsAnAlias(t *testing.T) {
	add := AddAlias{second, imported.Name}
	l := deployed(t).woken(second).do(add).owes(second, "describe east").resolves(imported.Name, second.Name).ignores(add, RemoveAlias{first, imported.Name})
	l.refuses(fault.Taken, AddAlias{first, imported.Name}, AddAlias{second, first.Name}, AddAlias{second, second.Name},
		CreateHost{Host: imported, App: notes}, deploy("r2", "new", imported), Adopt{recordOf(imported, "east", 1)})
	l.do(RemoveAlias{second, imported.Name}).resolves(imported.Name, "").do(AddAlias{first, imported.Name}).resolves(imported.Name, first.Name)
	l.remove(first).resolves(imported.Name, "").do(CreateHost{Host: imported, App: notes})
}

func TestAHostHasALimitOnItsAliases(t *testing.T) {
	l := deployed(t)
	for i := range claim.MaxAliases {
		l.do(AddAlias{second, fmt.Sprint(i, ".test")})
	}
	l.refuses(fault.TooLarge, AddAlias{second, "more.test"})
}

func TestRecoveryKeepsAliasesButGivesNoneThatTwoRecordsName(t *testing.T) {
	one, other := recordOf(first, "east", 1), recordOf(second, "east", 1)
	one.Aliases, other.Aliases = []string{"both.test", "one.test"}, []string{first.Name, "both.test"}
	l, _ := deployed(t).recovered(found(one, 1), found(other, 1))
	l.resolves("one.test", first.Name).resolves("both.test", "").resolves(first.Name, first.Name).owes(second, "describe east")
	equal(t, "the second's aliases", l.host(second).Aliases, nil)
}

func TestAnAdoptedHostLosesTheAliasesThatWereTakenMeanwhile(t *testing.T) {
	record := recordOf(imported, "east", 1)
	record.Aliases = []string{"free.test", "taken.test"}
	deployed(t).do(AddAlias{first, "taken.test"}, Adopt{record}).resolves("free.test", imported.Name).resolves("taken.test", first.Name)
}

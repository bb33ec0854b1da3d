package state

import (
	"slices"
	"strings"
	"testing"

	"torpor/internal/core/access"
	"torpor/internal/core/buildid"
	"torpor/internal/core/claim"
	"torpor/internal/core/fault"
)

func TestAppsAndTokensNeedTheirAccountWhichGoesOnlyWithoutAppsAndWithItsTokens(t *testing.T) {
	app, token := deploy("r", "b", HostRef{}), AddToken{Token{Hash: "t", Grant: access.Grant{Account: "acme", Role: access.Read}}}
	app.Build.Config.Name = "acme/notes"
	l := enrolled(t).refuses(fault.NotFound, app, token, DeleteAccount{"acme"}).do(AddAccount{"acme"}, AddAccount{"ac"}, app, token).
		refuses(fault.Taken, AddAccount{"acme"}, AddAccount{"default"}).refuses(fault.Conflict, DeleteAccount{"acme"}, DeleteAccount{"default"}).
		do(DeleteAccount{"ac"}, AddToken{Token{Hash: "other"}}, DeleteApp{"acme/notes"}, DeleteAccount{"acme"}, AddAccount{"acme"})
	equal(t, "tokens", slices.Collect(l.Tokens()), []Token{{Hash: "other", CreatedAt: ledgerTime}})
}

func TestATokenIsRevokedInTheCatalogTooButANodesOwnIsNot(t *testing.T) {
	l := enrolled(t).do(AddToken{Token{Hash: "ci"}}, AddToken{Token{Hash: "own", Node: "n1"}}).
		ignores(AddToken{Token{Hash: "ci", Grant: access.Everything}}).refuses(fault.Conflict, RevokeToken{"own"})
	revision := l.Meta().Revision
	if _, valid := l.do(RevokeToken{"ci"}).ignores(RevokeToken{"ci"}).Token("ci"); valid || l.Meta().Revision == revision {
		t.Errorf("valid %t at revision %d", valid, l.Meta().Revision)
	}
}

func TestAHostsOwnVariablesWinOverItsApps(t *testing.T) {
	a, b, ownB := claim.Variable{Name: "A", Value: "1"}, claim.Variable{Name: "B", Value: "2"}, claim.Variable{Name: "B", Value: "3", Secret: true}
	shared := SetEnv{App: notes, Set: []claim.Variable{ownB, b, a}}
	l := deployed(t)
	revision := l.Meta().Revision
	l.do(shared, SetEnv{App: notes, Host: second, Set: []claim.Variable{ownB}}).ignores(shared)
	equal(t, "revision of the catalog", l.Meta().Revision, revision+1)
	l.finish()
	equal(t, "first", l.Start(l.host(first), true).Variables(), []claim.Variable{a, b})
	equal(t, "second", l.Start(l.host(second), true).Variables(), []claim.Variable{a, ownB})
	l.do(SetEnv{App: notes, Host: second, Unset: []string{"A", "B"}})
	equal(t, "second, with none of its own", l.Start(l.host(second), true).Variables(), []claim.Variable{a, b})
}

func TestVariablesAreBoundedAndSetOnlyThroughTheHostsOwnApp(t *testing.T) {
	half := func(name string, host HostRef) SetEnv {
		return SetEnv{App: notes, Host: host, Set: []claim.Variable{{Name: name, Value: strings.Repeat("x", maxEnvBytes/2)}}}
	}
	other := deploy("r", "b", HostRef{})
	other.Build.Config.Name = "default/other"
	deployed(t).do(half("A", HostRef{}), half("A", second)).refuses(fault.TooLarge, half("B", HostRef{}), half("B", second)).
		refuses(fault.NotFound, SetEnv{App: "default/other"}).do(other).refuses(fault.Invalid, SetEnv{App: "default/other", Host: second})
}

func (l *ledger) maySay(want bool, node string, grant access.Grant, cmds ...Command) {
	l.t.Helper()
	for _, cmd := range cmds {
		if err := l.MaySay(l.node(node), grant, cmd); (err == nil) != want || !want && fault.CodeOf(err) != fault.Forbidden {
			l.t.Errorf("%s saying %T%+[2]v for %+v gave %v", node, cmd, grant, err)
		}
	}
}

func TestAWorkerSpeaksOnlyForItselfAndItsOwnHostsWhateverTokenItShows(t *testing.T) {
	l := deployed(t).join("w", "east", Worker).do(CreateHost{Host: imported, App: notes, Node: "w"})
	about := func(ref HostRef) []Command {
		by := l.host(ref).Holder
		return []Command{
			Announce{By: by}, Leave{by}, Reenroll{by}, FenceNode{Node: by}, VerifyFence{by}, MarkGood{Host: ref, By: by},
			TakeEpoch{Host: ref, By: by}, CommitEpoch{Host: ref, By: by}, NoteSaved{By: by}, Install{Host: ref, By: by},
			CommitMove{Host: ref, By: by}, BeginRestore{Host: ref}, BeginTrial{Host: ref, By: by}, AdmitTrial{Host: ref, By: by},
			PassTrial{Host: ref, By: by}, FailTrial{Host: ref, By: by}, AbortTrial{Host: ref}, SetStandby{Host: ref},
			BeginCall{ScheduledCall{Host: ref}, by}, EndCall{ScheduledCall{Host: ref, Run: []string{"job"}}},
		}
	}
	own := claim.Stop{By: l.by("w")}
	reserved := []Command{
		Renew{}, Park{imported, own}, Flip{imported, own}, HandOver{imported, own}, DutyDone{Host: imported}, BeginDelete{Host: imported},
		BeginMove{Host: second, Node: "w"}, Adopt{}, AddToken{}, AddInvite{}, Enroll{}, RemoveNode{}, SetEnv{}, Deploy{}, Forget{},
		PlanRollout{}, RetryRollout{}, Rollback{}, Revert{}, RetryHost{Host: imported}, Pin{Host: imported}, Enqueue{Host: imported}, EndOperation{},
	}
	l.maySay(true, "w", access.Grant{}, append(about(imported), Want{Host: second})...)
	l.maySay(false, "w", access.Everything, append(about(second), reserved...)...)
	l.maySay(true, "n1", access.Grant{}, append(about(imported), reserved...)...)
	l.refuses(fault.Stale, TakeEpoch{second, l.by("w"), "e"}, MarkGood{second, l.by("w"), buildid.Parse("old"), 0})
}

func TestAWorkerCreatesAHostOnlyForACallerWhoMayAndNeverOnAnothersData(t *testing.T) {
	l := deployed(t).join("w", "east", Worker).join("edge", "east", Edge)
	create := func(ref HostRef) []Command {
		return []Command{Reserve{Remains{Host: ref, App: notes}}, CreateHost{Host: ref, App: notes}}
	}
	l.maySay(true, "w", access.Grant{Account: "default", Role: access.Hosts}, create(imported)...)
	for _, grant := range []access.Grant{{}, {Role: access.Deploy}, {Account: "acme", Role: access.Admin}} {
		l.maySay(false, "w", grant, create(imported)...)
	}
	l.maySay(false, "edge", access.Everything, create(imported)...)
	l.maySay(false, "w", access.Everything, create(HostRef{imported.Name, second.Incarnation})...)
}

func TestANewTokenClearsAwayThoseThatExpiredLongAgo(t *testing.T) {
	lately := Token{Hash: "lately", CreatedAt: ledgerTime, ExpiresAt: ledgerTime.Add(-expiredKept + 1)}
	old := Token{Hash: "old", ExpiresAt: ledgerTime.Add(-expiredKept)}
	l := enrolled(t).do(AddToken{Token{Hash: "lasting"}}, AddToken{lately}, AddToken{old}, AddToken{Token{Hash: "new"}})
	equal(t, "tokens", slices.Collect(l.Tokens()), []Token{{Hash: "lasting", CreatedAt: ledgerTime}, lately, {Hash: "new", CreatedAt: ledgerTime}})
}

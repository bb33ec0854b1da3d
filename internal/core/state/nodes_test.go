package state

import (
	"fmt"
	"slices"
	"testing"

	"torpor/internal/core/claim"
	"torpor/internal/core/fault"
)

func TestAnInvitationAdmitsOneNodeBeforeItExpires(t *testing.T) {
	other, expired := enroll("n3", "east"), invite("n3", allRoles...)
	other.Invite, expired.Invite.Expires = "n2", ledgerTime
	l := enrolled(t).refuses(fault.Unauthorized, enroll("n2", "east")).
		do(invite("n2", allRoles...), enroll("n2", "east")).ignores(enroll("n2", "east")).refuses(fault.Unauthorized, other).
		do(expired).refuses(fault.Unauthorized, enroll("n3", "east"))
	equal(t, "invitations after the next", l.do(invite("n4")).invites.len(), 1)
}

func TestAnInvitationGivesOnlyItsRolesAndRegionAndARefusalDoesNotUseItUp(t *testing.T) {
	bound := invite("n2", Worker, Edge)
	bound.Invite.Region = "west"
	enrolled(t).refuses(fault.NotFound, bound).do(addRegion("west"), bound).
		refuses(fault.Forbidden, enroll("n2", "west", Control), enroll("n2", "east", Worker)).do(enroll("n2", "west", Worker)).
		do(invite("n3", Worker)).refuses(fault.NotFound, enroll("n3", "north", Worker))
}

func TestAMembersFolderCannotJoinAgainWithAnotherKeyOrAfterItsRemoval(t *testing.T) {
	stolen := enroll("n2", "east")
	stolen.Key = "other"
	fresh := stolen
	fresh.ID = "other"
	l := enrolled(t).join("n2", "east").do(invite("n2", allRoles...)).refuses(fault.Conflict, stolen).
		do(RemoveNode{"n2", "id-n2"}).refuses(fault.Conflict, enroll("n2", "east")).do(fresh).refuses(fault.Stale, RemoveNode{"n2", "id-n2"})
	equal(t, "removals", slices.Collect(l.Removals()), []Removal{{"id-n2"}})
}

func TestACommandIsUnderstoodOnlyByAllAndNoOlderNodeJoinsAfterThat(t *testing.T) {
	l, newer := enrolled(t).join("n2", "east"), Profile{Understands: []uint32{7}}
	equal(t, "with one old node", fault.CodeOf(l.do(Announce{l.by("n1"), newer}).Understood(7)), fault.Conflict)
	l.join("n3", "east").do(Announce{l.by("n2"), newer}, Announce{l.by("n3"), newer})
	equal(t, "with none", l.Understood(7), nil)
	l.do(invite("n4", allRoles...)).refuses(fault.Conflict, enroll("n4", "east"))
}

func TestRolesAreCheckedAndPutInOrder(t *testing.T) {
	for want, given := range map[string][]string{
		"[control worker edge] ": nil, "[worker edge] ": {Edge, Worker, Edge}, "[] invalid": {Worker, "Edge"},
	} {
		roles, err := ParseRoles(given)
		equal(t, "roles", fmt.Sprint(roles, " ", fault.CodeOf(err)), want)
	}
}

func TestANodeWithHostsIsRemovedOnlyAfterItsFenceIsVerifiedAndItsHostsStay(t *testing.T) {
	remove := RemoveNode{"n1", "id-n1"}
	l := spread(t).do(AddToken{Token{Hash: "own", Node: "n1"}}).refuses(fault.Conflict, remove).fence("n1").refuses(fault.Conflict, remove)
	l.lose("n1").do(remove).shows(second, " east 1.1").do(Want{second, "w"}).shows(second, "n2 east 1.1")
	if _, valid := l.Token("own"); valid || l.HostCountOn("") != 1 {
		t.Errorf("its token is valid: %t; %d hosts have no holder", valid, l.HostCountOn(""))
	}
}

func TestRemovingAMovesTargetCancelsTheMoveButIsRefusedWhileTheHostLandsThere(t *testing.T) {
	remove := RemoveNode{"n3", "id-n3"}
	spread(t).moveTo("n3", claim.Cutting).do(remove).shows(second, "n1 east 1.1")
	spread(t).moveTo("n3", claim.Probing).refuses(fault.Conflict, remove).lose("n3").do(remove)
}

func TestARemovedNodeOwesNothing(t *testing.T) {
	spread(t).moveAsleep("n2").cleanUp(second).moveAsleep("n1").owes(second, "release n2 0-1").do(RemoveNode{"n2", "id-n2"}).owes(second)
}

func TestTheLastControlNodeIsNotRemoved(t *testing.T) {
	l := enrolled(t).join("w", "east", Worker).do(invite("n2", Control), enroll("n2", "east", Control)).refuses(fault.Conflict, RemoveNode{"n1", "id-n1"})
	l.do(Announce{By: l.by("n2")}, RemoveNode{"n1", "id-n1"})
}

func TestANodeIsNotDrainedIfNoOtherInItsRegionCanTakeItsHosts(t *testing.T) {
	spread(t).do(SetDraining{"n2", true}).refuses(fault.Conflict, SetDraining{"n1", true}).do(SetDraining{"n2", false}, SetDraining{"n1", true})
}

func TestASilentNodesFenceLosesToARenewalAndEndsAllLaterOnes(t *testing.T) {
	l := enrolled(t)
	by := l.by("n1")
	renew := func(tick uint64) Renew { return Renew{tick, []Renewal{{By: by}}} }
	l.do(renew(1)).refuses(fault.Stale, renew(1), FenceNode{by, Silent, 0}).do(FenceNode{by, Silent, 1}, renew(2))
	equal(t, "renewals", l.node("n1").Pulse.Renewals, 1)
}

func (l *ledger) chooses(region, want string) *ledger {
	l.t.Helper()
	if node, err := l.Choose(region, ""); node.Name != want {
		l.t.Fatalf("the choice is %q (%v), want %q", node.Name, err, want)
	}
	return l
}

func TestPlacementGoesByLoadForCapacityAndAvoidsAFullNode(t *testing.T) {
	l := deployed(t).join("n2", "east")
	awake := func(n1, n2 int) Renew {
		return Renew{l.Meta().Ticks + 1, []Renewal{{By: l.by("n1"), Awake: n1}, {By: l.by("n2"), Awake: n2}}}
	}
	l.chooses("", "n2").do(awake(0, 1)).chooses("", "n1").do(Announce{l.by("n2"), Profile{Capacity: 100}}).chooses("", "n2")
	// n1 is the heavier for its sleepers, but n2 has no room to wake one more.
	l.do(Announce{l.by("n1"), Profile{Capacity: 2}}, Announce{l.by("n2"), Profile{Capacity: 1}})
	for i := range 9 {
		l.do(CreateHost{Host: HostRef{fmt.Sprint(i), fmt.Sprint(i)}, App: notes, Node: "n1"})
	}
	l.chooses("", "n1")
}

func TestOnlyAWorkerThatIsUpWillingAndReachesItsStoreIsGivenHosts(t *testing.T) {
	for name, spoil := range map[string]func(*ledger){
		"draining":  func(l *ledger) { l.do(SetDraining{"n2", true}) },
		"leaving":   func(l *ledger) { l.do(Leave{l.by("n2")}) },
		"silent":    func(l *ledger) { l.silence("n2") },
		"fenced":    func(l *ledger) { l.fence("n2") },
		"returning": func(l *ledger) { l.lose("n2").do(Reenroll{l.by("n2")}) },
		"storeless": func(l *ledger) { l.do(Renew{1, []Renewal{{By: l.by("n2"), StoreDown: true}}}) },
	} {
		t.Run(name, func(t *testing.T) {
			l := spread(t).join("idle", "east", Control, Edge).chooses("east", "n2")
			spoil(l)
			l.chooses("east", "n1").refuses(fault.Unavailable, CreateHost{Host: imported, App: notes, Node: "n2"})
		})
	}
}

func TestAHostThatNamesNoRegionGoesToTheFirstNodesUnlessThatIsDown(t *testing.T) {
	deployed(t).join("a", "abroad").chooses("", "n1").silence("n1").chooses("", "a").chooses("east", "")
}

func TestStoreWorkGoesToTheRegionsWellNodesFirstAndNeverToAnEdge(t *testing.T) {
	l := spread(t).join("edge", "east", Edge).join("n5", "east").silence("n5")
	var names []string
	for _, node := range l.do(Leave{l.by("n1")}).StoreNodes("east") {
		names = append(names, node.Name)
	}
	equal(t, "stewards", names, []string{"n2", "n1"})
}

func TestASecondFenceOfAnEnrollmentChangesNothingWhateverItsReason(t *testing.T) {
	l := spread(t).fence("n2")
	again := []Command{FenceNode{l.by("n2"), Silent, 99}, FenceNode{l.by("n2"), ShutDown, 0}}
	l.ignores(again...).do(VerifyFence{l.by("n2")}).ignores(again...)
}

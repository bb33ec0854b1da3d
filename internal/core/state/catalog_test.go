package state

import (
	"slices"
	"testing"
	"time"

	"torpor/internal/core/buildid"
	"torpor/internal/core/claim"
	"torpor/internal/core/fault"
)

func recordOf(ref HostRef, region string, version uint64) *claim.Claim {
	return &claim.Claim{
		Identity:  claim.Identity{Name: ref.Name, Incarnation: ref.Incarnation, App: notes},
		Placement: claim.Placement{Region: region},
		Version:   version,
	}
}

func found(record *claim.Claim, live uint64) Finding {
	return Finding{Region: record.Region, Incarnation: record.Incarnation, Record: record, Live: live, Last: live}
}

// recovered returns the cluster that is rebuilt from l's catalog.
func (l *ledger) recovered(findings ...Finding) (*ledger, []*claim.Claim) {
	catalog := new(State)
	for record := range l.Catalog() {
		record.restore(catalog)
	}
	next, orphans := catalog.Recovered("next", findings, ledgerTime)
	return &ledger{next, l.t}, orphans
}

func TestARebuiltHostHasItsNewestRecordAndItsHighestLiveEpochInAnyRegion(t *testing.T) {
	newer := recordOf(second, "east", 9)
	newer.Stopped = true
	east, west := found(newer, 3), found(recordOf(second, "west", 5), 4)
	east.Last = 6
	for _, findings := range [][]Finding{{east, west}, {west, east}} {
		c := new(State).RecoverClaim(findings)
		if c.Region != "west" || c.Source.Epoch != 4 || !c.Stopped || c.Attempt != 6+epochGap || c.Version != 10 || c.Malformed() != nil {
			t.Errorf("got %+v", c)
		}
	}
}

func TestARecordThatKnowsOfMoreThanTheStoreShowsIsNotRebuiltBlankOrOld(t *testing.T) {
	record := recordOf(second, "east", 1)
	record.Source = claim.Position{Epoch: 4, Round: 17}
	for _, live := range []uint64{0, 3, 4} {
		equal(t, "source", new(State).RecoverClaim([]Finding{found(record, live)}).Source, record.Source)
	}
}

func TestRecoveryResurrectsNeitherADeletedHostNorDataThatHasNoRecord(t *testing.T) {
	l, orphans := spread(t).recovered(
		found(recordOf(second, "east", 1), 1), Finding{Region: "east", Incarnation: first.Incarnation, Live: 1},
		Finding{Region: "west", Incarnation: second.Incarnation, Buried: true, Live: 2})
	l.leaves(Remains{Host: HostRef{Incarnation: second.Incarnation}, Region: "west", Deleted: true, Until: ledgerTime.Add(100 * time.Hour)})
	equal(t, "hosts and orphans", l.HostCount()+len(orphans), 0)
}

func TestAnOrphanedRecordNeitherBlocksANewerLifeOfItsNameNorLeaksIntoIt(t *testing.T) {
	for _, id := range []string{"life-0", "life-z"} {
		old, current, stray := recordOf(HostRef{second.Name, id}, "east", 50), recordOf(second, "east", 1), recordOf(first, "east", 1)
		old.Serial, current.Serial, stray.App = 80, 90, "default/gone"
		l, orphans := deployed(t).recovered(found(old, 7), found(current, 0), found(stray, 1))
		if c := l.shows(second, " east 0.0").host(second); len(orphans) != 2 || slices.Contains(orphans, c) || !c.Good.IsZero() {
			t.Errorf("%+v has the orphans %+v", c, orphans)
		}
		equal(t, "serial and counts", []int{int(l.Meta().Serial), l.HostCountOf(notes), l.HostCountOn("")}, []int{90, 1, 1})
	}
}

func TestARecoveredClusterKeepsAppsAndTokensButNoNodesAndItsHostsGoToTheFirstWorker(t *testing.T) {
	old := spread(t).ran(second).do(AddAccount{"acme"}, AddToken{Token{Hash: "ci", ExpiresAt: ledgerTime.AddDate(0, 1, 0)}}, AddToken{Token{Hash: "own", Node: "n1"}},
		SetEnv{App: notes, Host: second, Set: []claim.Variable{{Name: "A"}}}, deploy("r2", "new", first)).moveTo("n3", claim.Probing)
	l, _ := old.recovered(found(old.host(second).Record().Claim(), 1), Finding{Region: "west", Incarnation: second.Incarnation, Last: 2})
	if meta := l.Meta(); meta.ClusterID != "next" || meta.Generation != 1 || !slices.Equal(meta.Predecessors, []string{"cluster"}) {
		t.Errorf("got %+v", meta)
	}
	equal(t, "nodes and rollouts", l.NodeCount()+len(l.RollingOut()), 0)
	equal(t, "tokens", slices.Collect(l.Tokens()), []Token{{Hash: "ci", CreatedAt: ledgerTime, ExpiresAt: ledgerTime.AddDate(0, 1, 0)}})
	equal(t, "variables", l.host(second).Env, old.host(second).Env)
	equal(t, "good build", l.host(second).Good, buildid.Parse("old"))
	l.refuses(fault.Taken, AddAccount{"acme"}).starts(second, "old").owes(second, "describe east", "clear west 1-2").do(enroll("n1", "east"))
	l.do(Announce{l.by("n1"), profile}, Want{second, "w"}).shows(second, "n1 east 1.1").do(CreateHost{Host: HostRef{second.Name, "retry"}, App: notes, Key: "key"})
}

func TestRecoveryKeepsAFirstBuildThatWasOnTrialAndTheStoreThatAMigrationReads(t *testing.T) {
	old := enrolled(t).do(deploy("r1", "new", second), migrate, advance(Checking, ""))
	l, _ := old.recovered(found(recordOf(second, "east", 1), 1))
	l.starts(second, "new").routes(oldStore, Store{})
	l, _ = old.do(advance(Copying, "")).recovered()
	l.routes(newStore, Store{})
}

package state

import (
	"testing"

	"torpor/internal/core/buildid"
	"torpor/internal/core/claim"
	"torpor/internal/core/queue"
)

func (l *ledger) record(ref HostRef) *claim.Claim { return l.host(ref).Record().Claim() }

// marking returns what the holder writes with the data of the host second, which has just begun a trial.
func (l *ledger) marking() claim.Writer {
	c := l.host(second)
	return claim.Writer{Content: c.Trial.Build.Content(), Trial: c.Trial.ID, Since: c.Transition.(claim.Swapping).Since, Undo: c.Trial.Point}
}

func admitted(w claim.Writer) claim.Writer {
	w.Undo = claim.Position{}
	return w
}

func written(record *claim.Claim, epoch uint64, writer claim.Writer) Finding {
	f := found(record, epoch)
	f.Writer, f.WrittenIn = writer, epoch
	return f
}

func (l *ledger) recoveredWith(record *claim.Claim, epoch uint64, writer claim.Writer) *ledger {
	l.t.Helper()
	next, _ := l.recovered(written(record, epoch, writer))
	if err := next.host(second).Malformed(); err != nil {
		l.t.Fatal(err)
	}
	return next
}

func TestARecoveryUndoesAMigrationThatNoClientReachedWheneverTheRecordWasWritten(t *testing.T) {
	l := spread(t)
	records := []*claim.Claim{l.record(second), l.ran(second).record(second)}
	mark := l.trying().marking()
	records = append(records, l.record(second), l.fails(second, claim.Finding{}).record(second))
	for _, record := range records {
		next := l.recoveredWith(record, 1, mark).shows(second, " east 1.1 restoring").starts(second, "old")
		undo := next.host(second).Transition.(claim.Restoring)
		equal(t, "the undo", undo, claim.Restoring{Tag: undo.Tag, Point: base, Build: buildid.Parse("new"), Undoes: mark.Trial})
		l.recoveredWith(record, 2, claim.Writer{Content: "old"}).shows(second, " east 2.1").starts(second, "old")
	}
}

func TestARecoveryKeepsAHostOnABuildThatItsRecordHasNotHeardOf(t *testing.T) {
	l := spread(t)
	records := []*claim.Claim{l.record(second), l.ran(second).record(second)}
	mark := admitted(l.trying().marking())
	records = append(records, l.do(SetStopped{second, true}, SetStopped{second, false}).record(second))
	for _, record := range records {
		next := l.recoveredWith(record, 1, mark).shows(second, " east 1.1").starts(second, "new")
		next.recoveredWith(next.record(second), 1, mark).starts(second, "new")
		from, to, err := next.RollbackBuilds(next.app())
		equal(t, "the builds of a rollback", [2]string{from.String(), to.String()}, [2]string{"new", "old"})
		equal(t, "its refusal", err, nil)
	}
}

func TestARecoveryLeavesAHostThatWentBackWithItsDataOnTheOldBuild(t *testing.T) {
	l := spread(t).trying()
	mark := admitted(l.marking())
	l.admits(second).fails(second, claim.Finding{Revertible: true})
	l.recoveredWith(l.record(second), 1, mark).shows(second, " east 1.1").starts(second, "old")
}

func TestARecoveryKeepsABondEvenIfTheOldBuildWasDeployedAgain(t *testing.T) {
	l := spread(t).trying()
	mark := admitted(l.marking())
	l.admits(second).cleanUp(second).fails(second, claim.Finding{}).owes(second, "describe east")
	l.do(deploy("r3", "old", first)).finish()
	next := l.recoveredWith(l.record(second), 1, mark).starts(second, "new")
	equal(t, "held down", next.Start(next.host(second), true).Withheld, true)
}

func TestARecoveryOrAnAdoptionFinishesARollbackWithData(t *testing.T) {
	l := spread(t).trying()
	mark := admitted(l.marking())
	l.admits(second).fails(second, claim.Finding{}).
		do(Rollback{App: notes, ID: "back", Build: buildid.Parse("new"), Way: claim.WithData}, Revert{"revert", []Return{{second, claim.WithData, claim.WithData}}})
	record := l.record(second)
	l.recoveredWith(record, 1, mark).shows(second, " east 1.1 restoring").starts(second, "old")
	l.recoveredWith(record, 2, claim.Writer{Content: "old"}).shows(second, " east 2.1")

	next, _ := l.recovered()
	next.do(enroll("n1", "east"), Adopt{next.RecoverClaim([]Finding{written(record, 1, mark)})}).shows(second, " east 1.1 restoring")
}

func TestACopyStartsNoOlderBuildThanItsDataAllows(t *testing.T) {
	passed := func(l *ledger) *ledger { return l.trying().admits(second).passes(second) }
	promoted := func(l *ledger) *ledger {
		return l.do(deploy("r2", "new", first)).swaps(first).finish()
	}
	rollBack := Rollback{App: notes, ID: "back", Build: buildid.Parse("new"), Way: claim.IfUnchanged}
	for name, c := range map[string]struct {
		before        func(*ledger)
		wrote, starts string
		bound         bool
	}{
		"of a held host":     {func(l *ledger) { l.trying().admits(second).fails(second, claim.Finding{}) }, "new", "new", true},
		"from before a bond": {func(l *ledger) { l.trying().admits(second).fails(second, claim.Finding{}) }, "old", "old", false},
		"of a canary":        {func(l *ledger) { passed(l) }, "new", "new", false},
		"of a withdrawn one": {func(l *ledger) { passed(l).ends(second, queue.Done, "").do(rollBack) }, "new", "new", true},
		"of older data":      {func(l *ledger) { promoted(l.ran(second)) }, "old", "new", false},
		"of a pinned host":   {func(l *ledger) { promoted(l.ran(second).do(Pin{Host: second, Content: "old"})) }, "old", "old", false},
		"newer than the pin": {func(l *ledger) { promoted(l.ran(second).do(Pin{Host: second, Content: "old"})) }, "new", "new", true},
		"under a hold":       {func(l *ledger) { promoted(l.ran(second).do(HoldHost{second, claim.Once})) }, "old", "old", false},
	} {
		t.Run(name, func(t *testing.T) {
			l := spread(t)
			c.before(l)
			l.do(l.WithBuildsOfCopy(CreateHost{Host: imported, App: notes}, l.host(second), c.wrote), CompleteCreate{imported}).starts(imported, c.starts)
			equal(t, "bound", !l.host(imported).BoundTo.IsZero(), c.bound)
		})
	}
	l := promoted(spread(t))
	l.do(l.WithBuildsOfCopy(CreateHost{Host: imported, App: notes}, l.host(first), "new"), CompleteCreate{imported}, rollBack).starts(imported, "new")
}

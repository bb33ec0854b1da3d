package claim

import (
	"time"

	"torpor/internal/core/buildid"
	"torpor/internal/core/fault"
	"torpor/internal/core/trial"
)

// Trial is a build, or a set of the host's own variables, that has not passed on the host yet.
type Trial struct {
	ID    string
	Build buildid.ID
	// Env and Revision are the host's own variables as they are tried.
	Env      []Variable
	Revision uint64
	// From is the build that the data belonged to before.
	From    buildid.ID
	Overlap bool
	// Point is the data as it was before, or zero if there was none.
	Point Position
	// Opened is the data as it was when clients were admitted, and zero until then.
	Opened Position
	At     time.Time
}

// Admitted reports whether clients may have reached the build.
func (t *Trial) Admitted() bool { return t != nil && t.Opened.Epoch > 0 }

// Way is what a rollback does with a host's data.
type Way string

// IfUnchanged keeps the data if no migration has changed it or a database's schema, and otherwise leaves the host bound.
const (
	IfUnchanged Way = "if-unchanged"
	KeepData    Way = "keep-data"
	WithData    Way = "with-data"
)

// Known reports whether w is one of the ways.
func (w Way) Known() bool { return w == IfUnchanged || w == KeepData || w == WithData }

// Permit lets one host try a build that is in the failure book.
type Permit struct {
	Build   buildid.ID
	Attempt uint64
	// During is the id of the app's latest rollout, if the host is to try Build in place of its installed
	// build. A later rollout ends that, so the permit never outlasts the variables that Build has.
	During string
}

// Base returns the build that the host's data belongs to, if it has run any.
func (c Claim) Base() buildid.ID {
	switch {
	case c.Trial.Admitted():
		return c.Trial.Build
	case !c.BoundTo.IsZero():
		return c.BoundTo
	}
	return c.Good
}

// BeginTrial starts a transition that lasts until clients are admitted. The same trial may move its point until then.
func (c Claim) BeginTrial(by Holder, next Trial) (Claim, error) {
	if err := c.heldBy(by); err != nil {
		return c, err
	}
	next.From = c.Base()
	_, err := at[Swapping](c, next.ID)
	switch {
	case err == nil:
	case c.Transition != nil:
		return c, c.busy(fault.Conflict)
	case c.Trial != nil && c.Trial.ID == next.ID:
		return c, fault.New(fault.Stale, "%s has admitted clients to that build already", c.Name)
	case c.Fence.Raised():
		return c, fault.New(fault.Fenced, "%s is fenced at %s", c.Name, c.Fence)
	default:
		// A build that clients have used, and that was never judged, is what the host goes back to.
		c = c.bind()
		c.Transition = Swapping{Tag: c.nextTag(next.ID)}
	}
	c.Trial = &next
	return c, nil
}

// bind ends the trial, and binds the host to the build that was tried.
func (c Claim) bind() Claim {
	if t := c.Trial; t != nil && t.Build != t.From {
		c.BoundTo, c.Last = t.Build, t
	}
	c.Trial = nil
	return c
}

// Admit ends the transition of a build that has passed its probe. Clients follow.
func (c Claim) Admit(by Holder, id string, opened Position) (Claim, error) {
	if err := c.heldBy(by); err != nil {
		return c, err
	}
	if _, err := at[Swapping](c, id); err != nil {
		return c, err
	}
	if opened.Epoch == 0 {
		return c, fault.New(fault.Invalid, "%s has no data to admit clients to", c.Name)
	}
	admitted := *c.Trial
	admitted.Opened = opened
	c.Trial, c.Transition, c.Used = &admitted, nil, true
	return c, nil
}

// Pass makes a trial's build and variables the good ones.
func (c Claim) Pass(by Holder, id string) (Claim, error) {
	if err := c.onTrial(by, id); err != nil {
		return c, err
	}
	t := c.Trial
	if !t.Admitted() {
		return c, fault.New(fault.Stale, "%s has admitted no client to that build", c.Name)
	}
	if t.Build != t.From {
		c.Last = t
	}
	c.Good, c.GoodEnv, c.GoodRevision = t.Build, t.Env, t.Revision
	c.Trial, c.BoundTo, c.Permit = nil, buildid.ID{}, Permit{}
	if c.Exhausted {
		c = c.ResetRestarts()
	}
	return c, nil
}

func (c Claim) onTrial(by Holder, id string) error {
	if c.Trial == nil || c.Trial.ID != id {
		return fault.New(fault.Stale, "%s is not on trial %s", c.Name, id)
	}
	return c.heldBy(by)
}

// Finding is what a holder knows of a trial that has failed.
type Finding struct {
	// Unreached is set if no client got through, though clients were admitted.
	Unreached bool
	// Revertible is set if no migrate hook has changed the data since the point, and every database has the schema that it had then.
	Revertible bool
}

// Fail ends a trial in the way that loses no acknowledged write.
func (c Claim) Fail(by Holder, id string, found Finding) (Claim, error) {
	if err := c.onTrial(by, id); err != nil {
		return c, err
	}
	c.Permit = Permit{}
	facts := c.trialFacts()
	facts.Unreached, facts.Revertible = found.Unreached, found.Revertible
	if !facts.Admitted {
		c.Transition = nil
	}
	return c.endTrial(trial.OnFailure(facts)), nil
}

// Undo ends a trial that no client has reached, and takes the data back to its point.
func (c Claim) Undo() Claim {
	c.Transition = nil
	return c.endTrial(trial.OnAbort(c.trialFacts()))
}

// trialFacts returns what the claim knows of its trial.
func (c Claim) trialFacts() trial.Facts {
	return trial.Facts{
		Overlap: c.Trial.Overlap, Admitted: c.Trial.Admitted(),
		HasPoint: c.Trial.Point.Epoch > 0, HasData: c.Source.Epoch > 0,
		Busy: c.Transition != nil || c.Fence.Raised(),
	}
}

func (c Claim) endTrial(outcome trial.Outcome) Claim {
	t := c.Trial
	switch outcome {
	case trial.Bind:
		return c.bind()
	case trial.Restore:
		c.Transition = Restoring{Tag: c.nextTag("undo-" + t.ID), Point: t.Point, Undoes: t.ID, Build: t.Build}
	case trial.KeepData:
	}
	c.Trial = nil
	return c
}

// Withdraw takes a build from a host whose app is rolled back. Unless no client
// has reached it, the host stays with the build until Revert.
func (c Claim) Withdraw(build buildid.ID, way Way) Claim {
	switch {
	case c.Leaving(), !c.Pin.IsZero():
		return c
	case c.Trial != nil && !c.Trial.Admitted() && (c.Trial.Build == build || c.Trial.From == build):
		c = c.Undo()
		if c.Base() != build {
			return c
		}
	case c.Base() != build:
		return c
	}
	c = c.bind()
	c.BoundTo, c.Return = build, way
	return c
}

// WithdrawContent is Withdraw for a host that is to leave the build's content, with whichever variables it has run that.
func (c Claim) WithdrawContent(build buildid.ID, way Way) Claim {
	after := c.Withdraw(build, way)
	if after.Return == "" || after.BoundTo != build {
		return after
	}
	after = after.KeepUpgrade(c.Last)
	if after.Good.SameContent(build) {
		after.Good = build
	}
	return after
}

// KeepUpgrade undoes the effect on Last of a trial that changed only variables, so that a
// rollback still finds the point before the host's content. earlier is Last before that trial.
func (c Claim) KeepUpgrade(earlier *Trial) Claim {
	latest := c.Last
	if latest == nil || !latest.Build.SameContent(latest.From) {
		return c
	}
	c.Last = nil
	if earlier != nil && earlier.Build == latest.From && !earlier.Build.SameContent(earlier.From) {
		upgrade := *earlier
		upgrade.Build = latest.Build
		c.Last = &upgrade
	}
	return c
}

// Revert carries out the return of a host that a rollback has reached.
func (c Claim) Revert(id string, way Way) (Claim, error) {
	if c.Return == "" {
		return c, fault.New(fault.Stale, "%s is not being rolled back", c.Name)
	}
	if !way.Known() || way == WithData && c.Return != WithData {
		return c, fault.New(fault.Invalid, "the rollback of %s is %s, and cannot be %.40q", c.Name, c.Return, way)
	}
	last := c.Last
	if last == nil || last.Build != c.BoundTo {
		last = &Trial{}
	}
	switch {
	case c.Transition != nil:
		return c, c.busy(fault.Conflict)
	case way == IfUnchanged, way == WithData && (last.Point.Epoch == 0 || c.Fence.Raised()):
		c.Return = ""
		return c, nil
	case way == WithData:
		c.Transition = Restoring{Tag: c.nextTag(id), Point: last.Point, Build: c.BoundTo}
	}
	if c.Good == c.BoundTo {
		c.Good = last.From
	}
	c.BoundTo, c.Return, c.Last, c.GivenUp = buildid.ID{}, "", nil, ""
	if last.From != c.Good {
		c.BoundTo = last.From
	}
	return c.ResetRestarts(), nil
}

// Kept returns the points that the host may yet be taken back to. The last
// upgrade's is kept for the retention period, or for as long as the host is bound.
func (c Claim) Kept(now time.Time, retention time.Duration) (points []Position) {
	if c.Trial != nil {
		points = append(points, c.Trial.Point)
	}
	if c.Last != nil && (!c.BoundTo.IsZero() || now.Before(c.Last.At.Add(retention))) {
		points = append(points, c.Last.Point)
	}
	return points
}

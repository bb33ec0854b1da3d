package host

import (
	"cmp"
	"context"
	"sync"
	"sync/atomic"
	"time"

	"torpor/actors/internal/commit"
	"torpor/internal/core/buildid"
	"torpor/internal/core/claim"
	"torpor/internal/core/fault"
	"torpor/internal/core/lifecycle"
	"torpor/internal/core/state"
	"torpor/internal/machine/failpoint"
	"torpor/internal/machine/ident"
	"torpor/internal/node/wake"
)

// verdictTimeout bounds the comparison of schemas and the commit that follow a failed trial.
const verdictTimeout = 10 * time.Minute

// trial is one run's part in trying a build. It speaks to the replicated state for that run.
type trial struct {
	wake.Trial
	cfg   Config
	ref   state.HostRef
	self  claim.Holder
	start buildid.Start
	// unsure is the directory's.
	unsure *sync.Map
	// opened is set if it was this run that admitted clients.
	opened, passed atomic.Bool
}

func (a *hostActor) newTrial(c *claim.Claim, overlap bool) *trial {
	t := &trial{cfg: a.registry.cfg, ref: a.cell.ref, self: a.life.Plan().Holder, start: a.start.ID(), unsure: &a.registry.unsure}
	t.Trial = wake.Trial{
		ID: ident.New(), Blank: c.Source.Epoch == 0, Overlap: overlap, Before: a.registry.baselines.of(a.cell),
		Begin: t.begin, Abort: t.abort, Pass: t.pass, Hold: t.hold,
	}
	if overlap {
		t.Before = a.wake.run.Tally()
	}
	if old := c.Trial; old != nil && old.Build == a.start.Build.ID && old.Revision == a.start.Revision {
		t.ID, t.Admitted, t.Overlap, t.Blank = old.ID, old.Admitted(), old.Overlap, old.Point.Epoch == 0
	}
	// For an app's first build, or a new host on its present one, the wait would protect nobody.
	if !a.appBuild.IsZero() && (!c.Base().IsZero() || a.appBuild != a.start.Build.ID) {
		t.Settle = a.start.Build.Config.Rollout.Settle
	}
	return t
}

func (t *trial) begin(ctx context.Context, point claim.Position) error {
	return commit.Do(ctx, t.cfg.Cluster, state.BeginTrial{Host: t.ref, By: t.self, ID: t.ID, Start: t.start, Overlap: t.Overlap, Point: point})
}

func (t *trial) abort(ctx context.Context) error {
	return commit.Do(ctx, t.cfg.Cluster, state.AbortTrial{Host: t.ref, ID: t.ID})
}

func (t *trial) admit(ctx context.Context, at claim.Position) error {
	if failure, unsure := t.unsure.Load(t.ID); unsure {
		// The lost proposal may yet arrive, and would take the data back from under new clients.
		err := t.condemn(ctx, failure.(lifecycle.Failure), claim.Finding{Unreached: true})
		return cmp.Or(err, fault.New(fault.Stale, "the build has failed on this host"))
	}
	if t.Admitted {
		return nil
	}
	err := commit.Do(ctx, t.cfg.Cluster, state.AdmitTrial{Host: t.ref, By: t.self, ID: t.ID, Opened: at})
	t.opened.Store(err == nil)
	return err
}

// pass succeeds too if the trial was ended by someone else.
func (t *trial) pass(ctx context.Context) error {
	err := commit.Do(ctx, t.cfg.Cluster, state.PassTrial{Host: t.ref, By: t.self, ID: t.ID})
	if t.passed.Store(err == nil); fault.CodeOf(err) == fault.NoQuorum {
		return err
	}
	return nil
}

// current returns the host's claim while it is on this trial.
func (t *trial) current() (*claim.Claim, bool) {
	c, err := t.cfg.Cluster.State().Find(t.ref)
	return c, err == nil && c.Trial != nil && c.Trial.ID == t.ID
}

// hold keeps a process that answers badly, if the earlier build could not take its place.
func (t *trial) hold(ctx context.Context, run *wake.Run, failure lifecycle.Failure) bool {
	for ctx.Err() == nil {
		c, onTrial := t.current()
		if !onTrial {
			return true
		}
		if t.Overlap || !run.Reached() && t.opened.Load() {
			return false
		}
		err, same := run.Save(ctx), false
		if err == nil {
			same, err = t.cfg.Data.SameSchema(ctx, c, c.Trial.Point)
		}
		if same {
			return false // it is compared again once nothing can change it
		}
		if err == nil && t.condemn(ctx, failure, claim.Finding{}) == nil {
			run.Log.Note(failure.Message)
			return true
		}
		select {
		case <-time.After(time.Second):
		case <-ctx.Done():
		}
	}
	return true
}

// fail ends the trial of a run that is gone, if the build is to blame. Should
// that not succeed the trial stays, and the next run is judged in the same way.
func (t *trial) fail(run *wake.Run, failure lifecycle.Failure) {
	if t == nil || !failure.Reason.Blames() {
		return
	}
	c, onTrial := t.current()
	if !onTrial {
		return
	}
	ctx, cancel := context.WithTimeout(t.cfg.Guard.Current().Over(), verdictTimeout)
	defer cancel()
	found := claim.Finding{Unreached: t.opened.Load() && !run.Reached()}
	var err error
	if c.Trial.Admitted() && !found.Unreached && !t.Overlap {
		found.SameSchema, err = t.cfg.Data.SameSchema(ctx, c, c.Trial.Point)
	}
	if err == nil {
		err = t.condemn(ctx, failure, found)
	}
	if err != nil {
		t.cfg.Log.Warn("could not record that a build has failed", "host", t.ref.Name, "error", err)
	}
}

func (t *trial) condemn(ctx context.Context, failure lifecycle.Failure, found claim.Finding) error {
	var err error
	if failpoint.Once("verdict-lost", t.ref.Name) {
		err = fault.New(fault.NoQuorum, "a failpoint has lost the proposal")
	} else {
		err = commit.Do(ctx, t.cfg.Cluster, state.FailTrial{Host: t.ref, By: t.self, ID: t.ID, Finding: found, Reason: string(failure.Reason), Message: failure.Message})
	}
	if err != nil && found.Unreached && fault.CodeOf(err) != fault.Stale {
		t.unsure.Store(t.ID, failure)
	} else {
		t.unsure.Delete(t.ID)
	}
	return err
}

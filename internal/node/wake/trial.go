package wake

import (
	"cmp"
	"context"
	"sync/atomic"
	"time"

	"torpor/internal/core/claim"
	"torpor/internal/core/fault"
	"torpor/internal/core/lifecycle"
	"torpor/internal/core/state"
	"torpor/internal/core/trial"
	"torpor/internal/machine/failpoint"
	"torpor/internal/machine/ident"
	"torpor/internal/storage/history"
)

// trialRun is one run's part in the trial of a build. Package trial makes the decisions.
type trialRun struct {
	id string
	// blank is set if the host had no data before the trial.
	blank bool
	// newContent is set unless only variables are tried.
	newContent bool
	// admittedBefore is set if an earlier run has let clients in.
	admittedBefore bool
	overlap        bool
	settle         time.Duration
	baseline       trial.Tally
	// admittedHere is set if this run was the first to let clients in.
	admittedHere atomic.Bool
	passed       atomic.Bool
}

// newTrial resumes the claim's trial if that is of the same build and variables.
// It returns nil for a build that needs no trial.
func newTrial(spec Spec, overlap bool, baseline trial.Tally) *trialRun {
	if !spec.hasBuild() || !spec.Start.Trial {
		return nil
	}
	c, build := spec.Claim, spec.Start.Build
	t := &trialRun{
		id: ident.New(), blank: c.Source.Epoch == 0, overlap: overlap, baseline: baseline, newContent: !build.ID.SameContent(c.Base()),
		settle: trial.SettleTime(build.Config.Rollout.Settle, build.ID, c.Base(), spec.AppBuild),
	}
	if old := c.Trial; old != nil && old.Build == build.ID && old.Revision == spec.Start.Revision {
		t.id, t.admittedBefore, t.overlap, t.blank = old.ID, old.Admitted(), old.Overlap, old.Point.Epoch == 0
	}
	return t
}

func (r *Run) commit(ctx context.Context, cmd state.Command) error {
	_, err := r.services.Cluster.Propose(ctx, cmd)
	return err
}

// commitBegin returns the version of the claim at which the trial began.
func (r *Run) commitBegin(ctx context.Context, point claim.Position) (since uint64, _ error) {
	begin := state.BeginTrial{Host: r.ref(), By: r.spec.Holder, ID: r.trial.id, Start: r.spec.Start.ID(), Overlap: r.trial.overlap, Point: point}
	after, err := r.services.Cluster.Propose(ctx, begin)
	if err != nil {
		return 0, err
	}
	c, err := after.Find(r.ref())
	if err != nil {
		return 0, err
	}
	if swapping, ok := c.Transition.(claim.Swapping); ok && swapping.ID == begin.ID {
		return swapping.Since, nil
	}
	return 0, fault.New(fault.Stale, "the trial of build %.12s on %s has ended", r.build, r.name)
}

// beginBlankTrial begins the trial of a host that has no data to go back to.
func (r *Run) beginBlankTrial(ctx context.Context) error {
	if t := r.trial; t == nil || !t.blank || t.admittedBefore {
		return nil
	}
	_, err := r.commitBegin(ctx, claim.Position{})
	return err
}

// beginTrial commits the point to go back to, and only then puts the trial's mark on
// the data. So data without the mark has not been touched, whatever the log says.
func (r *Run) beginTrial(ctx context.Context) error {
	t := r.trial
	if t == nil {
		return nil
	}
	opening := trial.Opening{
		Blank: t.blank, Admitted: t.admittedBefore, Overlap: t.overlap,
		Marked: r.attached.Meta().Trial == t.id, Migrated: r.migrated(),
	}
	switch trial.OnOpen(opening) {
	case trial.Proceed:
		return nil
	case trial.Abort:
		r.Timeline.Note("a migration was cut short, so the data goes back to before it")
		if err := r.commit(ctx, state.AbortTrial{Host: r.ref(), ID: t.id}); err != nil {
			return err
		}
		// The host's actor stops this run when it sees the abort.
		<-ctx.Done()
		return ctx.Err()
	case trial.Begin:
	}
	if err := r.attached.Save(ctx); err != nil {
		return err
	}
	point := r.attached.Status().Position
	since, err := r.commitBegin(ctx, point)
	if err != nil {
		return err
	}
	failpoint.Pause(ctx, "trial-begun", r.name)
	r.attached.ChangeMeta(func(meta *history.Meta) {
		meta.Trial = t.id
		if t.newContent && !t.overlap {
			meta.Build, meta.Since, meta.Undo = r.build, since, point
		}
	})
	return r.attached.Save(ctx)
}

// keepData takes the way back from the data, before a client can write what a recovery would then undo.
func (r *Run) keepData(ctx context.Context) error {
	if r.attached.Meta().Undo.Epoch == 0 {
		return nil
	}
	r.attached.ChangeMeta(func(meta *history.Meta) { meta.Undo = claim.Position{} })
	return r.attached.Save(ctx)
}

// admit commits what the cluster must know before the first client reaches the app.
func (r *Run) admit(ctx context.Context) error {
	t, start := r.trial, r.spec.Start
	if t == nil {
		if !r.spec.Claim.Base().IsZero() {
			return nil
		}
		return r.commit(ctx, state.MarkGood{Host: r.ref(), By: r.spec.Holder, Build: start.Build.ID, Revision: start.Revision})
	}
	if failure, found := r.unconfirmed.Load(t.id); found {
		// The lost proposal may yet arrive, and would take the data back from under new clients.
		err := r.commitFailure(ctx, failure.(lifecycle.Failure), claim.Finding{Unreached: true})
		return cmp.Or(err, fault.New(fault.Stale, "the build has failed on this host"))
	}
	if t.admittedBefore {
		return nil
	}
	err := r.commit(ctx, state.AdmitTrial{Host: r.ref(), By: r.spec.Holder, ID: t.id, Opened: r.attached.Status().Position})
	t.admittedHere.Store(err == nil)
	return err
}

package rollout

import (
	"cmp"
	"context"
	"errors"
	"time"

	"torpor/actors/internal/commit"
	"torpor/actors/internal/supervise"
	"torpor/actors/router"
	"torpor/internal/core/beta"
	"torpor/internal/core/claim"
	"torpor/internal/core/fault"
	"torpor/internal/core/lifecycle"
	"torpor/internal/core/state"
	"torpor/internal/machine/failpoint"
	"torpor/internal/machine/wait"
)

const (
	// emptyPoll is how often a beta's host is polled until it has nothing in flight.
	emptyPoll = 100 * time.Millisecond
	// soakPoll is how often the hosts that serve a beta's build are polled.
	soakPoll = time.Second
)

func (s scheduler) betaJobs(b beta.Beta) (jobs []supervise.Job) {
	if !b.Live() {
		return nil
	}
	for _, h := range b.Hosts {
		if h.Stage == beta.AwaitingEmpty && !h.Empty && !b.Paused {
			jobs = append(jobs, supervise.Job{Key: "empty " + h.Name, Do: func(ctx context.Context) error { return s.noteEmpty(ctx, b, h) }})
		}
	}
	if left, underWay := b.Soaking(failpoint.Now()); underWay && left == 0 {
		jobs = append(jobs, supervise.Job{Key: "test the beta of " + s.app, Do: func(ctx context.Context) error { return s.test(ctx, b) }})
	}
	return append(jobs, supervise.Job{Key: "watch the beta of " + s.app, Do: func(ctx context.Context) error {
		if failed, err := s.failIfBroken(ctx, b); failed {
			return err
		}
		return wait.Sleep(ctx, soakPoll)
	}})
}

func (s scheduler) noteEmpty(ctx context.Context, b beta.Beta, h beta.Host) error {
	c, err := s.cluster.State().Find(state.BetaRef(h))
	if err != nil {
		return err
	}
	s.ensureFirstRun(ctx, c)
	if seen := s.hosts.Describe(ctx, c)[0]; seen.State == router.Unreachable || seen.InFlight+seen.Waiting > 0 {
		return wait.Sleep(ctx, emptyPoll)
	}
	return commit.UnlessMoot(ctx, s.cluster, state.NoteEmpty{App: s.app, Beta: b.ID, Incarnation: h.Incarnation})
}

// serving returns the claims of the hosts on which a beta's build has passed, and when it did.
func (s scheduler) serving(b beta.Beta) (claims []*claim.Claim, since []time.Time) {
	for _, h := range b.Hosts {
		if c, err := s.cluster.State().Find(state.BetaRef(h)); err == nil && h.Stage == beta.Serving {
			claims, since = append(claims, c), append(since, h.Since)
		}
	}
	return claims, since
}

// failIfBroken fails a beta whose build has crashed, or failed to wake, since it passed. It reports whether the build has.
func (s scheduler) failIfBroken(ctx context.Context, b beta.Beta) (bool, error) {
	claims, since := s.serving(b)
	for i, seen := range s.hosts.Describe(ctx, claims...) {
		if f := seen.Failure; f.Reason.Blames() && f.Build.Build.Content() == b.Build.Content() && f.At.After(since[i]) {
			return true, commit.UnlessMoot(ctx, s.cluster, state.JudgeBeta{App: s.app, Beta: b.ID, Host: claims[i].Name, Reason: string(f.Reason), Message: f.Message})
		}
	}
	return false, nil
}

// test runs the plan's command on each host, and then passes or fails the beta. Pausing the beta cancels the test, which starts over on resume.
func (s scheduler) test(ctx context.Context, b beta.Beta) error {
	ctx, cancel := s.cluster.While(ctx, func(now *state.State) bool {
		app, _ := now.App(s.app)
		return app.Beta.ID == b.ID && app.Beta.SoakEnds.Equal(b.SoakEnds)
	})
	defer cancel()
	verdict := state.JudgeBeta{App: s.app, Beta: b.ID}
	claims, _ := s.serving(b)
	for _, c := range claims {
		if b.Plan.Test == "" || verdict.Reason != "" {
			break
		}
		err := s.hosts.Test(ctx, state.RefOf(c), b.Build.Content(), b.Plan.Test)
		failure, _ := errors.AsType[lifecycle.Failure](err)
		switch {
		case ctx.Err() != nil:
			return nil
		case answerOf(err).Transient(), failure.Reason == lifecycle.TooManyAwake:
			return err
		case err != nil:
			verdict.Host, verdict.Reason, verdict.Message = c.Name, cmp.Or(string(failure.Reason), string(fault.CodeOf(err))), err.Error()
		}
	}
	if failed, err := s.failIfBroken(ctx, b); failed && verdict.Reason == "" {
		return err
	}
	if err := commit.UnlessMoot(ctx, s.cluster, verdict); ctx.Err() == nil {
		return err
	}
	return nil
}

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
)

const (
	// emptyPoll is how often a beta's host is looked at until it has nothing in flight.
	emptyPoll = 100 * time.Millisecond
	// soakPoll is how often the hosts that serve a beta's build are looked at.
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
		if failed, err := s.failed(ctx, b); failed {
			return err
		}
		return supervise.Sleep(ctx, soakPoll)
	}})
}

func (s scheduler) noteEmpty(ctx context.Context, b beta.Beta, h beta.Host) error {
	c, err := s.cluster.State().Find(state.BetaRef(h))
	if err != nil {
		return err
	}
	s.breakIn(ctx, c)
	if seen := s.hosts.Describe(ctx, c)[0]; seen.State == router.Unreachable || seen.InFlight+seen.Waiting > 0 {
		return supervise.Sleep(ctx, emptyPoll)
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

// failed ends a beta whose build has crashed, or not woken, since it passed.
func (s scheduler) failed(ctx context.Context, b beta.Beta) (bool, error) {
	claims, since := s.serving(b)
	for i, seen := range s.hosts.Describe(ctx, claims...) {
		if f := seen.Failure; f.Reason.Blames() && f.Build.Build.Content() == b.Build.Content() && f.At.After(since[i]) {
			return true, commit.UnlessMoot(ctx, s.cluster, state.JudgeBeta{App: s.app, Beta: b.ID, Host: claims[i].Name, Reason: string(f.Reason), Message: f.Message})
		}
	}
	return false, nil
}

// test runs the plan's command on each host, and then passes or fails the beta. A pause ends it, and it starts again afterwards.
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
		switch failure, _ := errors.AsType[lifecycle.Failure](err); {
		case ctx.Err() != nil:
			return nil
		case passing(err), failure.Reason == lifecycle.TooManyAwake:
			return err
		case err != nil:
			verdict.Host, verdict.Reason, verdict.Message = c.Name, cmp.Or(string(failure.Reason), string(fault.CodeOf(err))), err.Error()
		}
	}
	if failed, err := s.failed(ctx, b); failed && verdict.Reason == "" {
		return err
	}
	if err := commit.UnlessMoot(ctx, s.cluster, verdict); ctx.Err() == nil {
		return err
	}
	return nil
}

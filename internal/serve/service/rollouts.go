package service

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"torpor/internal/core/buildid"
	"torpor/internal/core/claim"
	"torpor/internal/core/fault"
	"torpor/internal/core/names"
	"torpor/internal/core/rollout"
	"torpor/internal/core/state"
	"torpor/internal/machine/ident"
	"torpor/internal/serve/wire"
)

// proposeRollout commits a command about an app, and returns its rollout as that leaves it.
func (s *Service) proposeRollout(ctx context.Context, name string, cmd state.Command) (wire.Rollout, error) {
	after, err := s.Cluster.Propose(ctx, cmd)
	if err != nil {
		return wire.Rollout{}, err
	}
	app, err := after.App(name)
	return rolloutView(after, app), err
}

// PauseRollout implements api.Backend.
func (s *Service) PauseRollout(ctx context.Context, spelling string, paused bool) (wire.Rollout, error) {
	app, err := findDeployed(ctx, s.Cluster.State(), spelling)
	if err != nil {
		return wire.Rollout{}, err
	}
	return s.proposeRollout(ctx, app.Name, state.PauseRollout{App: app.Name, Paused: paused})
}

// entryFor returns the entry that a retry names. Of the builds in the book, newest first, find says which
// apply and by which entry. If the retry gives an attempt, the entry has that one.
func entryFor(app state.App, req wire.Retry, find func(build buildid.ID) (rollout.Entry, bool)) (rollout.Entry, bool) {
	for _, listed := range slices.Backward(app.Book) {
		if entry, applies := find(listed.Build); applies && strings.HasPrefix(entry.Build.String(), req.Build) {
			entry.Attempt = cmp.Or(req.Attempt, entry.Attempt)
			return entry, true
		}
	}
	return rollout.Entry{}, false
}

// refuseOldVariables refuses to start a build with other variables than wanted, as the first release's rules would.
func refuseOldVariables(now *state.State, build, wanted buildid.ID) error {
	if build.IsZero() || build.Variables() == wanted.Variables() || now.HasRolloutRules() {
		return nil
	}
	return fmt.Errorf("this would put back earlier variables, which torpor deploy --build does not: %w", now.Understood(state.RolloutRules))
}

// refuseLaterRollout keeps a caller from acting on an app that has changed since the caller looked. seen may be empty.
func refuseLaterRollout(app state.App, seen string) error {
	if seen == "" || seen == app.Rollout.ID {
		return nil
	}
	return fault.New(fault.Stale, "%s has had another rollout meanwhile, so nothing was done; see: torpor rollout status %[1]s", names.ShortApp(app.Name))
}

// RetryRollout implements api.Backend.
func (s *Service) RetryRollout(ctx context.Context, spelling string, req wire.Retry) (wire.Retried, error) {
	now := s.Cluster.State()
	app, err := findApp(ctx, now, spelling)
	if err == nil {
		err = refuseLaterRollout(app, req.IfRollout)
	}
	if err != nil {
		return wire.Retried{}, err
	}
	// An older entry is retried only by name: a later deploy has taken its place.
	entry, found := entryFor(app, req, func(build buildid.ID) (rollout.Entry, bool) {
		entry, found := app.LatestFailure(build)
		return entry, found && (req.Build != "" || now.Retriable(app, build))
	})
	if !found && req.Attempt == 0 {
		return wire.Retried{}, fault.New(fault.NotFound, "the failure book of %s has no such build; see: torpor rollout status %[1]s", names.ShortApp(app.Name))
	}
	if err := refuseOldVariables(now, entry.Build, app.WithPresentVariables(entry.Build)); err != nil {
		return wire.Retried{}, err
	}
	retry := state.RetryRollout{App: app.Name, ID: ident.New(), Build: entry.Build, Attempt: entry.Attempt}
	view, err := s.proposeRollout(ctx, app.Name, retry)
	return wire.Retried{Started: view.ID == retry.ID, Rollout: view}, err
}

// RetryHost implements api.Backend.
func (s *Service) RetryHost(ctx context.Context, name string, req wire.Retry, detach bool) (wire.Host, error) {
	c, err := s.find(ctx, name)
	if err != nil {
		return wire.Host{}, err
	}
	now := s.Cluster.State()
	app, _ := now.App(c.App)
	if err := refuseLaterRollout(app, req.IfRollout); err != nil {
		return wire.Host{}, err
	}
	entry, found := entryFor(app, req, func(build buildid.ID) (rollout.Entry, bool) {
		entry, found := app.EntryAgainst(c, build)
		_, failedHere := app.FailureOn(c, build)
		// A change of variables may have ended the rollout that installed the build on its canary.
		pending := failedHere && c.Pin.IsZero() && now.Retriable(app, build) && now.HasRolloutRules()
		return entry, found && (build == c.BoundTo || build == app.Wanted(c) || pending)
	})
	if err := refuseOldVariables(now, entry.Build, app.WithPresentVariables(entry.Build)); err != nil {
		return wire.Host{}, err
	}
	if !found && req.Attempt == 0 {
		return wire.Host{}, fault.New(fault.NotFound, "the failure book keeps no build from %s; see: torpor rollout status %s", c.Name, names.ShortApp(c.App))
	}
	key := ident.New()
	return s.proposeSwap(ctx, c, state.RetryHost{Host: state.RefOf(c), Permit: claim.Permit{Build: entry.Build, Attempt: entry.Attempt}, Key: key}, key, detach)
}

// Pin implements api.Backend.
func (s *Service) Pin(ctx context.Context, name string, req wire.Pin, detach bool) (wire.Host, error) {
	c, err := s.find(ctx, name)
	if err != nil {
		return wire.Host{}, err
	}
	pin := state.Pin{Host: state.RefOf(c), Key: ident.New()}
	if req.Build != "" {
		pin.Content, err = contentOf(s.Cluster.State(), c.App, req.Build)
		if err != nil {
			return wire.Host{}, err
		}
	}
	return s.proposeSwap(ctx, c, pin, pin.Key, detach)
}

func (s *Service) proposeSwap(ctx context.Context, c *claim.Claim, cmd state.Command, key string, detach bool) (wire.Host, error) {
	after, err := s.Cluster.Propose(ctx, cmd)
	if err == nil {
		err = s.awaitSwap(ctx, after, key, detach)
	}
	if err != nil {
		return wire.Host{}, err
	}
	return s.view(ctx, c), nil
}

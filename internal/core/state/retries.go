package state

import (
	"torpor/internal/core/buildid"
	"torpor/internal/core/claim"
)

// RetryRollout takes a build out of the failure book and rolls its content out again, with the
// variables that the app has now. If the book does not have it at that attempt, nothing happens.
type RetryRollout struct {
	App, ID string
	Build   buildid.ID
	Attempt uint64
}

func (cmd RetryRollout) apply(tx *txn) error {
	app, err := tx.App(cmd.App)
	if err != nil {
		return err
	}
	entry, found := app.LatestFailure(cmd.Build)
	if !found || entry.Attempt != cmd.Attempt {
		return nil
	}
	target := tx.retriedAs(app, cmd.Build)
	later, _ := app.LatestFailure(target)
	begun := target != cmd.Build && app.Rollout.Spreading() && app.Rollout.Build == target
	if begun || later.Attempt > cmd.Attempt {
		// The first of these retries has left the entry, since its variables must stay away from hosts.
		return nil
	}
	if app.Rollout.Active() {
		return underWay(app)
	}
	tx.storeRetried(&app, cmd.Build, target)
	if known, ok := tx.Build(target); ok && known.Serial < tx.serialOf(app.Build) {
		// It counts as a deploy, or the hosts that have gone on to a later build would not try it.
		build := *known
		build.Serial = tx.nextSerial()
		tx.builds.put(build.ID.String(), &build)
	}
	app = tx.begin(app.withoutEntry(target), cmd.ID, target)
	if !entry.HostOnly {
		// A host whose failure is tolerated would halt the rollout as its canary.
		app.Rollout.First = entry.Host
	}
	tx.saveApp(app)
	return nil
}

// retriedAs returns the build that a retry of a failed one tries.
func (s *State) retriedAs(app App, failed buildid.ID) buildid.ID {
	if _, known := s.Build(failed); !known || !s.HasRolloutRules() {
		return failed
	}
	return app.WithPresentVariables(failed)
}

// storeRetried stores target, which has the content of failed, and goes on with the count of its attempts.
func (tx *txn) storeRetried(app *App, failed, target buildid.ID) {
	if target == failed {
		return
	}
	earlier, _ := tx.Build(failed)
	stored, _ := tx.Build(tx.storeBuild(app, *earlier))
	counted := *stored
	counted.Failures = max(stored.Failures, earlier.Failures)
	tx.builds.put(target.String(), &counted)
	tx.revise()
}

// Retriable reports whether a retry that names no build may mean this one. A change of
// variables does not take a failed build's place, as a later deploy does.
func (s *State) Retriable(app App, build buildid.ID) bool {
	latest := max(s.serialOf(app.Build), s.serialOf(app.Rollout.Build))
	return build == app.Rollout.Build || s.serialOf(build) >= latest && !build.SameContent(app.Beta.Build)
}

// ReplacedByRetry returns the later build that a retry of a failed one would take the app's hosts away from, if there is one.
// A retry counts as a deploy, so the order of first deploys must tell when an old build is retried a second time.
func (s *State) ReplacedByRetry(app App, failed buildid.ID) buildid.ID {
	newest := app.Newest()
	deployedSince := s.serialOf(newest) > s.serialOf(failed)
	newerContent := app.firstDeployed(newest) > app.firstDeployed(failed)
	if newest.SameContent(failed) || !deployedSince && !newerContent {
		return buildid.ID{}
	}
	return newest
}

// RetryHost lets one host try the content of a booked build again, with the variables that
// the app has now. If the book does not have it at that attempt, nothing happens.
type RetryHost struct {
	Host   HostRef
	Permit claim.Permit
	// Key is given to the operation that swaps the host.
	Key string
}

func (cmd RetryHost) apply(tx *txn) error {
	c, err := tx.Find(cmd.Host)
	if err != nil {
		return err
	}
	app, _ := tx.apps.get(c.App)
	failed, permit := cmd.Permit.Build, cmd.Permit
	if entry, _ := app.EntryAgainst(c, failed); entry.Attempt != permit.Attempt || !app.Blocks(c, failed) {
		return nil
	}
	target := tx.retriedAs(app, failed)
	offered := failed == c.BoundTo || failed == app.Wanted(c)
	if target != failed || !offered && tx.HasRolloutRules() {
		later, _ := app.EntryAgainst(c, target)
		permit = claim.Permit{Build: target, Attempt: later.Attempt, During: app.Rollout.ID}
		if later.Attempt > cmd.Permit.Attempt || c.Good == target || c.Permit == permit {
			return nil
		}
		if app.Rollout.Active() {
			return underWay(app)
		}
		tx.storeRetried(&app, failed, target)
		tx.saveApp(app)
	}
	return tx.queueSwap(cmd.Host, cmd.Key, func(c *claim.Claim) error {
		c.Permit = permit
		if c.Pin == failed {
			c.Pin = target
		}
		return nil
	})
}

// retries reports whether an operator has told a host to try a build in place of its installed one.
func (a App) retries(c *claim.Claim) bool {
	return c.Permit.During != "" && c.Permit.During == a.Rollout.ID
}

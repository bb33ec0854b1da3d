package state

import (
	"slices"

	"torpor/internal/core/buildid"
	"torpor/internal/core/claim"
	"torpor/internal/core/fault"
	"torpor/internal/core/names"
	"torpor/internal/core/rollout"
)

func (a App) newestEntry(matches func(rollout.Entry) bool) (rollout.Entry, bool) {
	for _, entry := range slices.Backward(a.Book) {
		if matches(entry) {
			return entry, true
		}
	}
	return rollout.Entry{}, false
}

// Booked returns the entry of the failure book that keeps a build from every further host.
func (a App) Booked(build buildid.ID) (rollout.Entry, bool) {
	return a.newestEntry(func(e rollout.Entry) bool { return e.Build == build && !e.HostOnly })
}

// LatestFailure returns the entry that a retry of a build's rollout names: the one that has halted it, or else the newest.
func (a App) LatestFailure(build buildid.ID) (rollout.Entry, bool) {
	if entry, booked := a.Booked(build); booked {
		return entry, true
	}
	return a.newestEntry(func(e rollout.Entry) bool { return e.Build == build })
}

// FailureOn returns the entry for a build's failure on the host itself, and not on an earlier host of that name.
func (a App) FailureOn(c *claim.Claim, build buildid.ID) (rollout.Entry, bool) {
	return a.newestEntry(func(e rollout.Entry) bool { return e.Build == build && concerns(e, c) })
}

func concerns(e rollout.Entry, c *claim.Claim) bool {
	return e.Host == c.Name && !e.FailedAt.Before(c.CreatedAt)
}

// EntryAgainst returns the entry that stands between a host and a build.
func (a App) EntryAgainst(c *claim.Claim, build buildid.ID) (rollout.Entry, bool) {
	if entry, own := a.FailureOn(c, build); own {
		return entry, true
	}
	return a.Booked(build)
}

// Blocks reports whether the failure book keeps a build from a host.
func (a App) Blocks(c *claim.Claim, build buildid.ID) bool {
	entry, found := a.EntryAgainst(c, build)
	permitted := c.Permit.Build == build && c.Permit.Attempt == entry.Attempt
	return found && c.Good != build && !permitted
}

// Unresolved reports whether a failure still needs an operator: no rollback or later rollout has replaced its build.
func (a App) Unresolved(e rollout.Entry) bool {
	return e.Build == a.Build || e.Build == a.Rollout.Build && a.Rollout.Phase == rollout.Failed
}

// Halt returns the unresolved failure that has halted a rollout of the app.
func (a App) Halt() (rollout.Entry, bool) {
	return a.newestEntry(func(e rollout.Entry) bool { return !e.HostOnly && a.Unresolved(e) })
}

// Failure returns a host's own unresolved failure.
func (a App) Failure(c *claim.Claim) (rollout.Entry, bool) {
	return a.newestEntry(func(e rollout.Entry) bool { return concerns(e, c) && a.Unresolved(e) && c.Good != e.Build })
}

// FailedHosts returns the hosts of an app that have an unresolved failure, in the order of the book.
func (s *State) FailedHosts(app App) (hosts []*claim.Claim) {
	for _, entry := range app.Book {
		c, exists := s.Claim(entry.Host)
		if !exists || c.App != app.Name {
			continue
		}
		if own, failed := app.Failure(c); failed && own.Build == entry.Build {
			hosts = append(hosts, c)
		}
	}
	return hosts
}

// HasFailed reports whether the book has a failure on the host of a build that has not passed there since.
func (a App) HasFailed(c *claim.Claim) bool {
	_, failed := a.newestEntry(func(e rollout.Entry) bool { return concerns(e, c) && c.Good != e.Build })
	return failed
}

func (a App) refuseBooked(build buildid.ID) error {
	if entry, booked := a.Booked(build); booked && !a.Build.IsZero() {
		return fault.New(fault.Conflict, "this build failed on %s (%s), and is in the failure book; to try it again, see: torpor rollout retry %s --build %.12s",
			entry.Host, entry.Reason, names.ShortApp(a.Name), build)
	}
	return nil
}

// withoutEntry takes a build out of the book, for all hosts.
func (a App) withoutEntry(build buildid.ID) App {
	return a.withoutEntries(func(e rollout.Entry) bool { return e.Build == build })
}

func (a App) withoutEntries(matches func(rollout.Entry) bool) App {
	a.Book = slices.DeleteFunc(slices.Clone(a.Book), matches)
	if len(a.Book) == 0 {
		a.Book = nil
	}
	return a
}

// dropOutdated removes the failures of content that has since been rolled out with other variables.
// An entry stays for as long as it keeps a host from starting with the earlier ones.
func (s *State) dropOutdated(app App) App {
	if len(app.Book) == 0 || !s.HasRolloutRules() {
		return app
	}
	r := app.Rollout
	return app.withoutEntries(func(e rollout.Entry) bool {
		replaced := e.Build.SameContent(app.Build) || e.Build.SameContent(r.Build) && r.Spreading()
		if !replaced || app.Unresolved(e) || e.Build == app.WithPresentVariables(e.Build) {
			return false
		}
		return !s.anyFlagged(app, func(c *claim.Claim) bool { return c.BoundTo == e.Build || c.Pin == e.Build })
	})
}

func (s *State) anyFlagged(app App, matches func(*claim.Claim) bool) bool {
	for c := range s.Flagged() {
		if c.App == app.Name && matches(c) {
			return true
		}
	}
	return false
}

// recordFailure enters a host's failure in the book. Unless that is tolerated, it fails the build's rollout or beta.
func (cmd FailTrial) recordFailure(tx *txn, c *claim.Claim) {
	app, _ := tx.apps.get(c.App)
	known, exists := tx.Build(c.Trial.Build)
	if !exists {
		return
	}
	halt, halted := app.Booked(known.ID)
	// Trials that had begun before the halt are all one attempt.
	sameAttempt := halted && c.Permit.Build != known.ID
	if sameAttempt && (!tx.HasRolloutRules() || halt.Host == c.Name) {
		return
	}
	entry := rollout.Entry{Build: known.ID, Host: c.Name, Overlap: c.Trial.Overlap, Reason: cmd.Reason, Attempt: halt.Attempt, FailedAt: tx.now}
	if !sameAttempt {
		build := *known
		build.Failures++
		tx.builds.put(build.ID.String(), &build)
		entry.Attempt = build.Failures
	}
	if app.Rollout.Build == known.ID {
		entry.PromotedAt = app.Rollout.PromotedAt
	}
	if tx.HasRolloutRules() {
		app = app.withoutEntries(func(e rollout.Entry) bool { return e.Build == known.ID && e.Host == c.Name })
		excused := cmd.Reason == rollout.OverOwnLimit
		entry.HostOnly = sameAttempt || !halted && (excused || tx.tolerates(app, known))
		if !excused {
			entry.Variables = tx.blamedVariables(app, c, known)
		}
	} else {
		app = app.withoutEntry(known.ID)
	}
	if !entry.HostOnly {
		app = app.haltedBy(entry, cmd.Message)
	}
	app.Book = append(slices.Clip(app.Book), entry)
	if len(entry.Variables) > 0 && !entry.HostOnly && known.ID == app.Rollout.Build && known.ID.SameContent(app.Build) {
		app = tx.followVariables(app)
	}
	tx.saveApp(app)
	tx.revise()
}

// followVariables replaces a failed change of variables with the one that has waited for its end, if there is one.
func (tx *txn) followVariables(app App) App {
	r := app.Rollout
	if r.Phase != rollout.Failed || r.Build == app.WithPresentVariables(r.Build) {
		return app
	}
	// The id does not end in "+", which tells a client that the rollout before it is done.
	return tx.reconfigure(app, r.ID+"-")
}

// haltedBy fails the rollout or the beta of an entry's build, and leaves that entry as the only one to halt it.
func (a App) haltedBy(entry rollout.Entry, message string) App {
	if r := &a.Rollout; r.Build == entry.Build && r.Carries() {
		r.Phase, r.Paused, r.FailedOn, r.Reason, r.Message = rollout.Failed, false, entry.Host, entry.Reason, message
	}
	if a.Beta.Build == entry.Build {
		a.Beta = a.Beta.Fail(entry.Host, entry.Reason, message)
	}
	a.Book = slices.Clone(a.Book)
	for i := range a.Book {
		a.Book[i].HostOnly = a.Book[i].HostOnly || a.Book[i].Build == entry.Build
	}
	return a
}

// tolerates reports whether a build may go on spreading after it has failed on one more host.
// Until it is the app's build and has passed somewhere, whichever host tries it is a canary.
func (s *State) tolerates(app App, build *Build) bool {
	r := app.Rollout
	if build.ID != app.Build || r.Build == build.ID && r.Phase == rollout.Trying {
		return false
	}
	passed := r.Build == build.ID && r.Swapped > 0
	for cohort := range s.Cohorts() {
		passed = passed || cohort.App == app.Name && cohort.Good == build.ID
	}
	failed := 1
	for _, entry := range app.Book {
		if entry.Build == build.ID && entry.Reason != rollout.OverOwnLimit {
			failed++
		}
	}
	return passed && failed <= build.Config.Rollout.Tolerate
}

// blamedVariables names the variables that are to blame for a failure. They are if the same content
// has passed with others, or if they have already made such content fail.
func (s *State) blamedVariables(app App, c *claim.Claim, failed *Build) []string {
	passed := c.Good
	if passed.IsZero() {
		passed = app.Build
	}
	if before, known := s.Build(passed); known && passed.SameContent(failed.ID) {
		return claim.ChangedNames(before.Env, failed.Env)
	}
	earlier, _ := app.newestEntry(func(e rollout.Entry) bool {
		return len(e.Variables) > 0 && e.Build != app.Build && e.Build.Variables() == failed.ID.Variables()
	})
	return earlier.Variables
}

// Package trial decides the fate of a build that a host has not run before:
// how its trial starts (start.go), whether it passes (watch.go), and what
// becomes of the data if it does not (failure.go). Callers gather the facts and
// carry out the result.
package trial

import (
	"time"

	"torpor/internal/core/buildid"
)

// SettleTime returns how long build is watched on a host whose data belongs to
// hostBuild, while its app is on appBuild. For an app's first build, or a new
// host on the app's present build, a wait would protect nobody.
func SettleTime(configured time.Duration, build, hostBuild, appBuild buildid.ID) time.Duration {
	if appBuild.IsZero() || hostBuild.IsZero() && build == appBuild {
		return 0
	}
	return configured
}

// Opening is what a wake knows of its trial once the data is open.
type Opening struct {
	// Blank is set if the host had no data before the trial.
	Blank bool
	// Admitted is set if an earlier wake has let clients reach the build.
	Admitted bool
	// Overlap is set if the build starts beside the old one.
	Overlap bool
	// Marked is set if the data carries this trial's mark, so an earlier wake may have changed it.
	Marked bool
	// Migrated is set if the build's migration has passed on the data, or the build has none.
	Migrated bool
}

// Step is what a wake does about its trial before it migrates.
type Step string

const (
	// Proceed needs no new point to go back to.
	Proceed Step = "proceed"
	// Begin commits the present point as the one to go back to, and marks the data.
	Begin Step = "begin"
	// Abort undoes a migration that was interrupted. No build is blamed.
	Abort Step = "abort"
)

// OnOpen returns the step that precedes the migration.
func OnOpen(o Opening) Step {
	switch {
	case o.Blank, o.Admitted:
		return Proceed
	case !o.Marked:
		return Begin
	case o.Migrated, o.Overlap:
		return Proceed
	}
	return Abort
}

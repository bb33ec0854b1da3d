package state

import (
	"cmp"

	"torpor/internal/core/claim"
	"torpor/internal/core/config"
	"torpor/internal/core/lifecycle"
	"torpor/internal/core/names"
	"torpor/internal/core/rollout"
)

// excusedHosts is how many hosts may run out of their own memory on one build before the build is to blame.
// Without a bound, a build that outgrows a plan would take down every host on that plan.
const excusedHosts = 3

// HasOwnRisk reports whether a host may fail a build through terms of its own: a limit
// below the build's, or variables that have not passed there.
func HasOwnRisk(c *claim.Claim, build *Build) bool {
	untriedEnv := len(c.Env) > 0 && c.Good.IsZero() || c.EnvPending() && c.EnvError == ""
	return untriedEnv || hasLowerLimit(c, build)
}

func hasLowerLimit(c *claim.Claim, build *Build) bool {
	own, usual := c.Overrides().Limits, build.Config.Limits
	lowerShare := below(own.Memory, usual.Memory) || below(own.CPU, usual.CPU) || below(own.Disk, usual.Disk)
	fewerProcesses := below(own.Processes, cmp.Or(usual.Processes, config.DefaultProcesses))
	fewerFiles := below(own.OpenFiles, cmp.Or(usual.OpenFiles, config.DefaultOpenFiles))
	return lowerShare || fewerProcesses || fewerFiles
}

// below compares two limits, of which zero is none.
func below[T int | int64](own, usual T) bool { return own > 0 && (usual == 0 || own < usual) }

// neverRanOnOwnTerms returns why a host's failed trial is no verdict on the build, or "" if it is one.
// A host is woken on its app's build before it tries another, so one that has run none has failed with both.
func (s *State) neverRanOnOwnTerms(c *claim.Claim) string {
	app, _ := s.apps.get(c.App)
	build, known := s.Build(c.Trial.Build)
	switch {
	case !known || !c.Trial.From.IsZero() || app.Build.IsZero() || !s.HasRolloutRules():
		return ""
	case len(c.Trial.Env) > 0:
		return "no build has run on " + c.Name + " with its own variables, so this one is not blamed; see: torpor env list --host " + c.Name
	case hasLowerLimit(c, build):
		return "no build has run on " + c.Name + " within its own limits, so this one is not blamed; see: torpor host show " + c.Name
	}
	return ""
}

// blameOwnLimit gives a failure the reason rollout.OverOwnLimit, if the host's own memory limit explains it.
func (s *State) blameOwnLimit(c *claim.Claim, cmd FailTrial) FailTrial {
	build, known := s.Build(c.Trial.Build)
	if !known || cmd.Reason != string(lifecycle.OutOfMemory) || !s.HasRolloutRules() {
		return cmd
	}
	app, _ := s.apps.get(c.App)
	excused := 0
	for _, entry := range app.Book {
		if entry.Build == build.ID && entry.Host != c.Name && entry.Reason == rollout.OverOwnLimit {
			excused++
		}
	}
	if excused < excusedHosts && below(c.Overrides().Limits.Memory, build.Config.Limits.Memory) {
		cmd.Reason = rollout.OverOwnLimit
		cmd.Message += "\n" + c.Name + " has a lower memory limit than " + names.ShortApp(app.Name) + ", so the build is not blamed; see: torpor host set --help"
	}
	return cmd
}

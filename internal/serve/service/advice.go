package service

import (
	"fmt"
	"slices"
	"strings"

	"torpor/internal/core/buildid"
	"torpor/internal/core/claim"
	"torpor/internal/core/names"
	"torpor/internal/core/rollout"
	"torpor/internal/core/state"
	"torpor/internal/serve/wire"
)

const affectedExamples = 20

// adviceView returns nil unless a failed rollout needs an operator. flagged is the app's part of flaggedByApp.
func adviceView(now *state.State, app state.App, flagged []*claim.Claim) *wire.Advice {
	left, needsOperator := now.Aftermath(app, flagged)
	if !needsOperator {
		return nil
	}
	return &wire.Advice{Affected: affectedView(app, left), Steps: slices.Concat(repairSteps(now, app, left), rollbackSteps(now, app, left))}
}

func affectedView(app state.App, left state.Aftermath) []wire.Affected {
	named := func(effect string, hosts []*claim.Claim, text string) wire.Affected {
		group := wire.Affected{Effect: effect, Hosts: len(hosts), Text: text}
		for _, c := range hosts[:min(len(hosts), affectedExamples)] {
			group.Examples = append(group.Examples, c.Name)
		}
		return group
	}
	what, unreached := describeChange(app, left.Build), "not reached, and unchanged"
	if app.Rollout.Build == left.Build && app.Rollout.Carries() {
		unreached = "yet to try " + what
	}
	return slices.DeleteFunc([]wire.Affected{
		{Effect: wire.EffectNoBuild, Hosts: left.Unbuilt, Text: "down, with no build to start"},
		named(wire.EffectHeld, left.Withheld, "held to a failed build that may have changed the data, and down as soon as the app stops"),
		named(wire.EffectStranded, left.Stranded, "left on a withdrawn build that may have changed the data"),
		named(wire.EffectWentBack, left.WentBack, "tried "+what+" and went back, with no acknowledged write lost"),
		{Effect: wire.EffectPassed, Hosts: left.Passed, Text: "staying on " + what + ", which passed there"},
		{Effect: wire.EffectUnreached, Hosts: left.Unreached, Text: unreached},
	}, func(group wire.Affected) bool { return group.Hosts == 0 })
}

// describeChange names what the rollout of a build has brought to hosts.
func describeChange(app state.App, build buildid.ID) string {
	before := app.Build
	if build == app.Build {
		before = app.Previous
	}
	if build.SameContent(before) {
		return "the change of variables"
	}
	return fmt.Sprintf("build %.12s", build.Content())
}

// repairSteps returns the steps that lead forward.
func repairSteps(now *state.State, app state.App, left state.Aftermath) (steps []wire.NextStep) {
	short := names.ShortApp(app.Name)
	deploy := wire.NextStep{Action: wire.StepDeploy, Text: "If the build is at fault, mend it and deploy again.", Command: "torpor deploy DIR"}
	if left.Build.IsZero() {
		deploy.Text = "Deploy a newer build that works on the changed data."
		return []wire.NextStep{deploy}
	}
	entry, halted := app.Booked(left.Build)
	failedHosts := slices.Concat(left.Withheld, left.WentBack)
	culprit := entry.Host
	if !halted && app.Rollout.Phase == rollout.Failed {
		culprit = app.Rollout.FailedOn
	} else if !halted && len(failedHosts) > 0 {
		culprit = failedHosts[0].Name
	}
	c, exists := now.Claim(culprit)
	exists = exists && c.App == app.Name && !c.Leaving()
	if exists {
		steps = append(steps, wire.NextStep{Action: wire.StepLogs, Host: c.Name, Text: "Read why " + c.Name + " failed.", Command: "torpor logs " + c.Name})
	}
	switch {
	case halted && len(entry.Variables) > 0:
		return append(steps, wire.NextStep{
			Action: wire.StepSetVariables, Command: "torpor env list --app " + short,
			Text: "The variables are to blame. Set or unset them again: " + strings.Join(entry.Variables, ", ") + ".",
		})
	case halted:
		return append(steps, deploy, retryStep(now, app, entry))
	case app.Rollout.Phase == rollout.Failed:
		return append(steps, wire.NextStep{
			Action: wire.StepDeploy, Text: "No host could try the build, so it is not blamed. Once one can, deploy it again.",
			Command: fmt.Sprintf("torpor deploy --app %s --build %.12s", short, left.Build.Content()),
		})
	case exists:
		steps = append(steps, hostSteps(app, c)...)
	}
	return append(steps, deploy)
}

func retryStep(now *state.State, app state.App, entry rollout.Entry) wire.NextStep {
	step := wire.NextStep{
		Action: wire.StepRetry, Build: entry.Build.Content(), Attempt: entry.Attempt,
		Text: "If the cause lay elsewhere and is gone, try the same build again, on a canary first.", Command: "torpor rollout retry " + names.ShortApp(app.Name),
	}
	if !now.Retriable(app, entry.Build) {
		step.Command += fmt.Sprintf(" --build %.12s", step.Build)
	}
	return step
}

// hostSteps returns the steps for a host whose failure is tolerated.
func hostSteps(app state.App, c *claim.Claim) (steps []wire.NextStep) {
	entry, failed := app.Failure(c)
	if !failed {
		return nil
	}
	if entry.Reason == rollout.OverOwnLimit {
		steps = append(steps, wire.NextStep{
			Action: wire.StepRaiseLimit, Host: c.Name, Text: "Raise the host's own memory limit, which is below the build's.",
			Command: "torpor host set " + c.Name + " --memory SIZE",
		})
	}
	return append(steps, wire.NextStep{
		Action: wire.StepRetryHost, Host: c.Name, Build: entry.Build.Content(), Attempt: entry.Attempt,
		Text: "Once the cause is gone, let " + c.Name + " alone try again.", Command: "torpor host retry " + c.Name,
	})
}

// rollbackSteps returns no step that the server would refuse, or that would withdraw a build which has not failed.
func rollbackSteps(now *state.State, app state.App, left state.Aftermath) []wire.NextStep {
	from, to, err := rollbackBuilds(now, app)
	if err != nil {
		return nil
	}
	command := "torpor rollout rollback " + names.ShortApp(app.Name)
	text := fmt.Sprintf("Roll back from build %.12s to %.12s", from.Content(), to.Content())
	if from.SameContent(to) {
		text = "Withdraw the change of variables"
	}
	frees := func(c *claim.Claim) bool { return now.Withdraws(from, to, c.BoundTo) }
	switch {
	case slices.ContainsFunc(left.Withheld, frees) || slices.ContainsFunc(left.Stranded, frees):
		return []wire.NextStep{
			{Action: wire.StepRollbackKeepData, Command: command + " --keep-data", Text: text + ", and keep the data as it is. The earlier build must be able to use it."},
			{Action: wire.StepRollbackWithData, Command: command + " --with-data", Text: text + ", with the data. Every host that ran the build has its later writes set aside."},
		}
	case from == left.Build && left.Passed > 0:
		return []wire.NextStep{{Action: wire.StepRollback, Command: command, Text: text + ". No write is set aside, so a host whose data the build has changed stays on it."}}
	case from == left.Build:
		return []wire.NextStep{{Action: wire.StepRollback, Command: command, Text: text + ". No write is set aside."}}
	}
	return nil
}

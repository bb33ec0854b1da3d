package service

import (
	"slices"

	"torpor/internal/core/access"
	"torpor/internal/serve/wire"
)

// limitedHost is what a token that may not read logs gets of a host. It names each field to
// show, so a new one stays hidden. Text that can quote the host's files is left out.
func limitedHost(h wire.Host, grant access.Grant) wire.Host {
	view := wire.Host{
		Name: h.Name, Account: h.Account, App: h.App, Aliases: h.Aliases, Labels: h.Labels, Settings: h.Settings, Limits: h.Limits,
		Incarnation: h.Incarnation, Node: h.Node, Region: h.Region, Epoch: h.Epoch, CreatedAt: h.CreatedAt,
		State: h.State, Reason: h.Reason, Problem: h.Problem, Actions: h.Actions, AlwaysOn: h.AlwaysOn,
		Build: h.Build, GoodBuild: h.GoodBuild, HeldBy: h.HeldBy, Pinned: h.Pinned, Hold: h.Hold,
		ConfigPending: h.ConfigPending, ConfigError: grant.Redact(h.ConfigError),
		Transition: h.Transition, Phase: h.Phase, Target: h.Target, Standby: h.Standby, Duties: h.Duties, Lost: h.Lost,
		Stopped: h.Stopped, Fenced: h.Fenced, Fence: h.Fence, StopUncertain: h.StopUncertain,
		PID: h.PID, InFlight: h.InFlight, Waiting: h.Waiting,
		Replication: wire.Replication{
			Point: h.Replication.Point, Healthy: h.Replication.Healthy, LagSeconds: h.Replication.LagSeconds, Transfer: h.Replication.Transfer,
		},
	}
	if f := h.LastFailure; f != nil {
		view.LastFailure = &wire.Failure{Reason: f.Reason, Message: grant.Redact(f.Message), Build: f.Build, At: f.At}
	}
	return view
}

// limitedEnv is what such a token gets of the answer to a change: the host's own variables.
func limitedEnv(env wire.Env) wire.Env {
	return wire.Env{Variables: slices.DeleteFunc(env.Variables, func(v wire.Variable) bool { return v.Host == "" })}
}

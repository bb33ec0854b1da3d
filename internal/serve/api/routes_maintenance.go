package api

import (
	"context"
	"net/http"

	"torpor/internal/core/access"
	"torpor/internal/serve/wire"
)

// Maintainer is the part of a Backend that deals with betas and maintenance.
type Maintainer interface {
	// StartBeta and PromoteBeta return at once, as Deploy does.
	StartBeta(ctx context.Context, app string, req wire.NewBeta) (wire.Beta, error)
	Beta(ctx context.Context, app string) (wire.Beta, error)
	PauseBeta(ctx context.Context, app string, paused bool) (wire.Beta, error)
	PromoteBeta(ctx context.Context, app string) (wire.Rollout, error)
	// CancelBeta waits until every host has gone back or is known to be bound to the build.
	CancelBeta(ctx context.Context, app string, req wire.CancelBeta, detach bool) (wire.Beta, error)
	Maintenance(ctx context.Context) (wire.Maintenance, error)
	SetMaintenance(ctx context.Context, req wire.MaintenanceChange) (wire.Maintenance, error)
	// RunMaintenance waits until each job has ended, or waits for a window or an operator.
	RunMaintenance(ctx context.Context, req wire.MaintenanceRun, detach bool) (wire.MaintenanceJobs, error)
}

type cancelBetaInput struct {
	appPath
	Detach  bool            `query:"detach" doc:"Answer once the hosts have begun to go back"`
	Request wire.CancelBeta `body:"json"`
}

type runMaintenanceInput struct {
	Detach  bool                `query:"detach" doc:"Answer once the jobs are queued"`
	Request wire.MaintenanceRun `body:"json"`
}

func maintenanceRoutes(b Maintainer) []endpoint {
	pause := func(verb, summary string, paused bool) endpoint {
		return call("POST /v1/apps/{app}/beta/"+verb, verb+"Beta", summary,
			func(ctx context.Context, in appPath) (wire.Beta, error) { return b.PauseBeta(ctx, in.App, paused) }).
			waits(wire.DefaultTimeout).needs(access.Ship, onControl)
	}
	return []endpoint{
		call("POST /v1/apps/{app}/beta", "startBeta", "Start to try an uploaded build on chosen hosts",
			func(ctx context.Context, in postedToApp[wire.NewBeta]) (wire.Beta, error) {
				return b.StartBeta(ctx, in.App, in.Request)
			}).answers(http.StatusAccepted).waits(wire.DefaultTimeout).needs(access.Ship, onControl),
		call("GET /v1/apps/{app}/beta", "getBeta", "Describe an app's latest beta",
			func(ctx context.Context, in appPath) (wire.Beta, error) { return b.Beta(ctx, in.App) }).
			needs(access.Inspect, anywhere),
		pause("pause", "Keep a beta's build from further hosts, and halt its plan", true),
		pause("resume", "Let a paused beta go on", false),
		call("POST /v1/apps/{app}/beta/promote", "promoteBeta", "Start to roll a beta's build out to all hosts",
			func(ctx context.Context, in appPath) (wire.Rollout, error) { return b.PromoteBeta(ctx, in.App) }).
			answers(http.StatusAccepted).waits(wire.DefaultTimeout).needs(access.Ship, onControl),
		call("POST /v1/apps/{app}/beta/cancel", "cancelBeta", "Take a beta's hosts back from its build",
			func(ctx context.Context, in cancelBetaInput) (wire.Beta, error) {
				return b.CancelBeta(ctx, in.App, in.Request, in.Detach)
			}).waits(untilDone).needs(access.Ship, onControl),
		call("GET /v1/maintenance", "getMaintenance", "Give the policy for the watchdog and for maintenance",
			func(ctx context.Context, _ none) (wire.Maintenance, error) { return b.Maintenance(ctx) }).
			needs(access.Inspect, anywhere),
		call("PATCH /v1/maintenance", "setMaintenance", "Change the policy for the watchdog and for maintenance",
			func(ctx context.Context, in posted[wire.MaintenanceChange]) (wire.Maintenance, error) {
				return b.SetMaintenance(ctx, in.Request)
			}).waits(wire.DefaultTimeout).needs(access.Operate, onControl),
		call("POST /v1/maintenance/run", "runMaintenance", "Queue restarts or updates as maintenance jobs",
			func(ctx context.Context, in runMaintenanceInput) (wire.MaintenanceJobs, error) {
				return b.RunMaintenance(ctx, in.Request, in.Detach)
			}).waits(untilDone).needs(access.Manage, onControl),
	}
}

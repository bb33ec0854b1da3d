package api

import (
	"context"
	"net/http"

	"torpor/internal/core/access"
	"torpor/internal/core/fault"
	"torpor/internal/serve/wire"
)

// Rollouts is the part of a Backend that steers builds, and the operations queue.
type Rollouts interface {
	// Report wakes no host and delays none.
	Report(ctx context.Context, app string) (wire.Report, error)
	PauseRollout(ctx context.Context, app string, paused bool) (wire.Rollout, error)
	// RetryRollout returns at once, as Deploy does. If the retry is stale or repeated, its result says so.
	RetryRollout(ctx context.Context, app string, req wire.Retry) (wire.Retried, error)
	// Rollback waits until every host has gone back or is known to be bound to the build.
	Rollback(ctx context.Context, app string, req wire.Rollback, detach bool) (wire.RolledBack, error)
	// Pin with no build unpins. It and RetryHost wait for the swap of a host that is awake.
	Pin(ctx context.Context, host string, req wire.Pin, detach bool) (wire.Host, error)
	RetryHost(ctx context.Context, host string, req wire.Retry, detach bool) (wire.Host, error)
	Hold(ctx context.Context, app string, req wire.HoldStep) (wire.Host, error)
	// Release waits for the swap of a host that is awake.
	Release(ctx context.Context, app string, req wire.ReleaseStep, detach bool) (wire.Host, error)
	// Operations lists the unfinished operations, oldest first, or with all, also those that ended lately.
	Operations(ctx context.Context, query wire.OperationQuery) (wire.OperationList, error)
	Operation(ctx context.Context, id string) (wire.Operation, error)
	CancelOperation(ctx context.Context, id string) (wire.Operation, error)
}

type rollbackInput struct {
	appPath
	Detach  bool          `query:"detach" doc:"Answer once the rollback has begun"`
	Request wire.Rollback `body:"json"`
}

type releaseInput struct {
	appPath
	Detach  bool             `query:"detach" doc:"Answer without waiting for the host's swap"`
	Request wire.ReleaseStep `body:"json"`
}

type listOperationsInput struct {
	All  bool   `query:"all" doc:"Also list those that ended lately"`
	Host string `query:"host" min:"1" doc:"Only this host's"`
}

type operationPath struct {
	ID string `path:"id" doc:"The operation's number"`
}

func rolloutRoutes(b Rollouts) []endpoint {
	pause := func(verb, summary string, paused bool) endpoint {
		return call("POST /v1/apps/{app}/rollout/"+verb, verb+"Rollout", summary,
			func(ctx context.Context, in appPath) (wire.Rollout, error) {
				return b.PauseRollout(ctx, in.App, paused)
			}).
			waits(wire.DefaultTimeout).needs(access.Ship, onControl)
	}
	return []endpoint{
		call("GET /v1/apps/{app}/rollout", "getRollout", "Report which build each of an app's hosts has, and the failure book",
			func(ctx context.Context, in appPath) (wire.Report, error) { return b.Report(ctx, in.App) }).
			needs(access.Inspect, anywhere),
		pause("pause", "Keep a rollout's build from further hosts", true),
		pause("resume", "Let a paused rollout go on", false),
		call("POST /v1/apps/{app}/rollout/retry", "retryRollout", "Take a build out of the failure book, and start to roll it out again",
			func(ctx context.Context, in postedToApp[wire.Retry]) (wire.Retried, error) {
				return b.RetryRollout(ctx, in.App, in.Request)
			}).
			answers(http.StatusAccepted).waits(wire.DefaultTimeout).needs(access.Ship, onControl),
		call("POST /v1/apps/{app}/rollout/rollback", "rollBack", "Withdraw the build of an app's last rollout",
			func(ctx context.Context, in rollbackInput) (wire.RolledBack, error) {
				return b.Rollback(ctx, in.App, in.Request, in.Detach)
			}).waits(untilDone).needs(access.Ship, onControl),
		call("POST /v1/apps/{app}/rollout/hold", "holdStep", "Keep an app's rollouts from one host",
			func(ctx context.Context, in postedToApp[wire.HoldStep]) (wire.Host, error) {
				return b.Hold(ctx, in.App, in.Request)
			}).
			waits(wire.DefaultTimeout).needs(access.Ship, onControl),
		call("POST /v1/apps/{app}/rollout/release", "releaseStep", "Let an app's rollout reach a host that is held",
			func(ctx context.Context, in releaseInput) (wire.Host, error) {
				return b.Release(ctx, in.App, in.Request, in.Detach)
			}).waits(wire.DefaultTimeout).needs(access.Ship, onControl),
		call("PUT /v1/hosts/{name}/pin", "pinHost", "Keep a host on one build",
			func(ctx context.Context, in postedWork[wire.Pin]) (wire.Host, error) {
				if in.Request.Build == "" {
					return wire.Host{}, fault.New(fault.Invalid, "say which build to pin the host to")
				}
				return b.Pin(ctx, in.Name, in.Request, in.Detach)
			}).waits(wire.DefaultTimeout).needs(access.Ship, onControl),
		call("DELETE /v1/hosts/{name}/pin", "unpinHost", "Let a host follow its app's build again",
			func(ctx context.Context, in hostWork) (wire.Host, error) {
				return b.Pin(ctx, in.Name, wire.Pin{}, in.Detach)
			}).
			waits(wire.DefaultTimeout).needs(access.Ship, onControl),
		call("POST /v1/hosts/{name}/retry", "retryHost", "Let one host try a build that is in the failure book",
			func(ctx context.Context, in postedWork[wire.Retry]) (wire.Host, error) {
				return b.RetryHost(ctx, in.Name, in.Request, in.Detach)
			}).
			waits(wire.DefaultTimeout).needs(access.Ship, onControl),
		call("GET /v1/operations", "listOperations", "List the operations in the queue, oldest first",
			func(ctx context.Context, in listOperationsInput) (wire.OperationList, error) {
				return b.Operations(ctx, wire.OperationQuery(in))
			}).needs(access.Inspect, anywhere),
		call("GET /v1/operations/{id}", "getOperation", "Describe an operation, and what it waits for",
			func(ctx context.Context, in operationPath) (wire.Operation, error) { return b.Operation(ctx, in.ID) }).
			needs(access.Inspect, anywhere),
		call("POST /v1/operations/{id}/cancel", "cancelOperation", "Take an operation out of the queue",
			func(ctx context.Context, in operationPath) (wire.Operation, error) {
				return b.CancelOperation(ctx, in.ID)
			}).
			waits(wire.DefaultTimeout).needs(access.Manage, onControl),
	}
}

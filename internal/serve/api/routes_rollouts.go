package api

import (
	"context"
	"net/http"

	"torpor/internal/core/access"
	"torpor/internal/core/fault"
	"torpor/internal/serve/wire"
)

type retryRolloutInput struct {
	appPath
	Request wire.Retry `body:"json"`
}

type rollbackInput struct {
	appPath
	Detach  bool          `query:"detach" doc:"Answer once the rollback has begun"`
	Request wire.Rollback `body:"json"`
}

type holdInput struct {
	appPath
	Request wire.HoldStep `body:"json"`
}

type releaseInput struct {
	appPath
	Detach  bool             `query:"detach" doc:"Answer without waiting for the host's swap"`
	Request wire.ReleaseStep `body:"json"`
}

type pinInput struct {
	hostWork
	Request wire.Pin `body:"json"`
}

type retryHostInput struct {
	hostWork
	Request wire.Retry `body:"json"`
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
			func(ctx context.Context, in retryRolloutInput) (wire.Retried, error) {
				return b.RetryRollout(ctx, in.App, in.Request)
			}).
			answers(http.StatusAccepted).waits(wire.DefaultTimeout).needs(access.Ship, onControl),
		call("POST /v1/apps/{app}/rollout/rollback", "rollBack", "Withdraw the build of an app's last rollout",
			func(ctx context.Context, in rollbackInput) (wire.RolledBack, error) {
				return b.Rollback(ctx, in.App, in.Request, in.Detach)
			}).waits(untilDone).needs(access.Ship, onControl),
		call("POST /v1/apps/{app}/rollout/hold", "holdStep", "Keep an app's rollouts from one host",
			func(ctx context.Context, in holdInput) (wire.Host, error) { return b.Hold(ctx, in.App, in.Request) }).
			waits(wire.DefaultTimeout).needs(access.Ship, onControl),
		call("POST /v1/apps/{app}/rollout/release", "releaseStep", "Let an app's rollout reach a host that is held",
			func(ctx context.Context, in releaseInput) (wire.Host, error) {
				return b.Release(ctx, in.App, in.Request, in.Detach)
			}).waits(wire.DefaultTimeout).needs(access.Ship, onControl),
		call("PUT /v1/hosts/{name}/pin", "pinHost", "Keep a host on one build",
			func(ctx context.Context, in pinInput) (wire.Host, error) {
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
			func(ctx context.Context, in retryHostInput) (wire.Host, error) {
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

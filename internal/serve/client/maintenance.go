package client

import (
	"context"
	"net/http"
	"time"

	"torpor/internal/serve/wire"
)

func betaPath(app string) string { return appPath(app) + "/beta" }

// StartBeta starts to try an uploaded build on some hosts.
func (c *Client) StartBeta(ctx context.Context, app string, req wire.NewBeta, timeout time.Duration) (wire.Beta, error) {
	return change[wire.Beta](ctx, c, post(betaPath(app)), req, Wait{Timeout: timeout})
}

// Beta describes an app's latest beta.
func (c *Client) Beta(ctx context.Context, app string) (wire.Beta, error) {
	return get[wire.Beta](ctx, c, betaPath(app), nil)
}

// PauseBeta halts a beta.
func (c *Client) PauseBeta(ctx context.Context, app string, timeout time.Duration) (wire.Beta, error) {
	return change[wire.Beta](ctx, c, post(betaPath(app)+"/pause"), nil, Wait{Timeout: timeout})
}

// ResumeBeta lets a paused beta go on.
func (c *Client) ResumeBeta(ctx context.Context, app string, timeout time.Duration) (wire.Beta, error) {
	return change[wire.Beta](ctx, c, post(betaPath(app)+"/resume"), nil, Wait{Timeout: timeout})
}

// PromoteBeta starts the rollout of a beta's build.
func (c *Client) PromoteBeta(ctx context.Context, app string, timeout time.Duration) (wire.Rollout, error) {
	return change[wire.Rollout](ctx, c, post(betaPath(app)+"/promote"), nil, Wait{Timeout: timeout})
}

// CancelBeta takes a beta's hosts back from its build.
func (c *Client) CancelBeta(ctx context.Context, app string, req wire.CancelBeta, wait Wait) (wire.Beta, error) {
	return change[wire.Beta](ctx, c, post(betaPath(app)+"/cancel").withoutDefaultTimeout(), req, wait)
}

// Maintenance returns the cluster's policy.
func (c *Client) Maintenance(ctx context.Context) (wire.Maintenance, error) {
	return get[wire.Maintenance](ctx, c, "/v1/maintenance", nil)
}

// SetMaintenance changes the cluster's policy.
func (c *Client) SetMaintenance(ctx context.Context, req wire.MaintenanceChange, timeout time.Duration) (wire.Maintenance, error) {
	return change[wire.Maintenance](ctx, c, request{method: http.MethodPatch, path: "/v1/maintenance"}, req, Wait{Timeout: timeout})
}

// RunMaintenance queues jobs.
func (c *Client) RunMaintenance(ctx context.Context, req wire.MaintenanceRun, wait Wait) (wire.MaintenanceJobs, error) {
	return change[wire.MaintenanceJobs](ctx, c, post("/v1/maintenance/run").withoutDefaultTimeout(), req, wait)
}

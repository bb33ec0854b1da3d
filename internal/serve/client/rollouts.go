package client

import (
	"context"
	"net/http"
	"net/url"
	"time"

	"torpor/internal/serve/wire"
)

func rolloutPath(app string) string  { return appPath(app) + "/rollout" }
func operationPath(id string) string { return "/v1/operations/" + segment(id) }

// Report says which build each of an app's hosts has.
func (c *Client) Report(ctx context.Context, app string) (wire.Report, error) {
	return get[wire.Report](ctx, c, rolloutPath(app), nil)
}

// PauseRollout keeps a rollout's build from further hosts.
func (c *Client) PauseRollout(ctx context.Context, app string, timeout time.Duration) (wire.Rollout, error) {
	return change[wire.Rollout](ctx, c, post(rolloutPath(app)+"/pause"), nil, Wait{Timeout: timeout})
}

// ResumeRollout lets a paused rollout go on.
func (c *Client) ResumeRollout(ctx context.Context, app string, timeout time.Duration) (wire.Rollout, error) {
	return change[wire.Rollout](ctx, c, post(rolloutPath(app)+"/resume"), nil, Wait{Timeout: timeout})
}

// RetryRollout starts to roll a build in the failure book out again.
func (c *Client) RetryRollout(ctx context.Context, app string, req wire.Retry, timeout time.Duration) (wire.Retried, error) {
	return change[wire.Retried](ctx, c, post(rolloutPath(app)+"/retry"), req, Wait{Timeout: timeout})
}

// Rollback withdraws the build of an app's last rollout.
func (c *Client) Rollback(ctx context.Context, app string, req wire.Rollback, wait Wait) (wire.RolledBack, error) {
	return change[wire.RolledBack](ctx, c, post(rolloutPath(app)+"/rollback").withoutDefaultTimeout(), req, wait)
}

// Hold keeps an app's rollouts from one host.
func (c *Client) Hold(ctx context.Context, app string, req wire.HoldStep, timeout time.Duration) (wire.Host, error) {
	return change[wire.Host](ctx, c, post(rolloutPath(app)+"/hold"), req, Wait{Timeout: timeout})
}

// Release lets an app's rollout reach a host under a rollout hold.
func (c *Client) Release(ctx context.Context, app string, req wire.ReleaseStep, wait Wait) (wire.Host, error) {
	return change[wire.Host](ctx, c, post(rolloutPath(app)+"/release"), req, wait)
}

// Pin keeps a host on one build.
func (c *Client) Pin(ctx context.Context, name, build string, wait Wait) (wire.Host, error) {
	return change[wire.Host](ctx, c, request{method: http.MethodPut, path: hostPath(name) + "/pin"}, wire.Pin{Build: build}, wait)
}

// Unpin lets a host follow its app's build again.
func (c *Client) Unpin(ctx context.Context, name string, wait Wait) (wire.Host, error) {
	return change[wire.Host](ctx, c, request{method: http.MethodDelete, path: hostPath(name) + "/pin"}, nil, wait)
}

// RetryHost lets one host try a build that is in the failure book.
func (c *Client) RetryHost(ctx context.Context, name string, req wire.Retry, wait Wait) (wire.Host, error) {
	return change[wire.Host](ctx, c, hostVerb(name, "retry"), req, wait)
}

// Operations lists the queue.
func (c *Client) Operations(ctx context.Context, of wire.OperationQuery) ([]wire.Operation, error) {
	query := url.Values{}
	setFlag(query, "all", of.All)
	setText(query, "host", of.Host)
	list, err := get[wire.OperationList](ctx, c, "/v1/operations", query)
	return list.Operations, err
}

// Operation describes one operation.
func (c *Client) Operation(ctx context.Context, id string) (wire.Operation, error) {
	return get[wire.Operation](ctx, c, operationPath(id), nil)
}

// CancelOperation takes an operation out of the queue.
func (c *Client) CancelOperation(ctx context.Context, id string, timeout time.Duration) (wire.Operation, error) {
	return change[wire.Operation](ctx, c, post(operationPath(id)+"/cancel"), nil, Wait{Timeout: timeout})
}

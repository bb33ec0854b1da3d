package client

import (
	"context"
	"io"
	"net/http"
	"net/url"
	"time"

	"torpor/internal/serve/wire"
)

func buildPath(id string) string { return "/v1/builds/" + segment(id) }
func appPath(name string) string { return "/v1/apps/" + segment(name) }

// Node describes the node that answers.
func (c *Client) Node(ctx context.Context) (wire.Node, error) {
	return get[wire.Node](ctx, c, "/v1/node", nil)
}

// Build describes a build that has been deployed.
func (c *Client) Build(ctx context.Context, id string) (wire.Build, error) {
	return get[wire.Build](ctx, c, buildPath(id), nil)
}

// PutBuild uploads a build's archive. Only ctx limits how long it takes.
func (c *Client) PutBuild(ctx context.Context, id string, archive io.Reader) (wire.Build, error) {
	return exchange[wire.Build](ctx, c, request{
		method: http.MethodPut, path: buildPath(id), body: archive,
		// A refusal then arrives before the archive is sent.
		header: http.Header{"Content-Type": {"application/octet-stream"}, "Expect": {"100-continue"}},
	})
}

// Deploy starts a rollout and returns at once. App reports its progress.
func (c *Client) Deploy(ctx context.Context, app string, req wire.Deploy, timeout time.Duration) (wire.Rollout, error) {
	return change[wire.Rollout](ctx, c, post(appPath(app)+"/rollouts"), req, Wait{Timeout: timeout})
}

// Apps lists every app.
func (c *Client) Apps(ctx context.Context) ([]wire.App, error) {
	list, err := get[wire.AppList](ctx, c, "/v1/apps", nil)
	return list.Apps, err
}

// App describes an app and its latest rollout.
func (c *Client) App(ctx context.Context, name string) (wire.App, error) {
	return get[wire.App](ctx, c, appPath(name), nil)
}

// DeleteApp deletes an app that has no hosts.
func (c *Client) DeleteApp(ctx context.Context, name string, timeout time.Duration) error {
	return c.remove(ctx, appPath(name), nil, timeout)
}

// Env lists an app's variables, or with a host, all that this host gets.
func (c *Client) Env(ctx context.Context, app, host string) ([]wire.Variable, error) {
	query := url.Values{}
	setText(query, "host", host)
	env, err := get[wire.Env](ctx, c, appPath(app)+"/env", query)
	return env.Variables, err
}

// ChangeEnv sets and removes variables in one step, and lists the result.
func (c *Client) ChangeEnv(ctx context.Context, app string, req wire.EnvChange, wait Wait) ([]wire.Variable, error) {
	env, err := change[wire.Env](ctx, c, request{method: http.MethodPatch, path: appPath(app) + "/env"}, req, wait)
	return env.Variables, err
}

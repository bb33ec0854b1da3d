package client

import (
	"context"
	"io"
	"net/http"
	"net/url"
	"time"

	"torpor/internal/serve/wire"
)

func buildPath(id string) string         { return "/v1/builds/" + segment(id) }
func appPath(name string) string         { return "/v1/apps/" + segment(name) }
func appBuildPath(app, id string) string { return appPath(app) + "/builds/" + segment(id) }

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
	return exchange[wire.Build](ctx, c, uploadRequest(http.MethodPut, buildPath(id), archive))
}

func uploadRequest(method, path string, body io.Reader) request {
	return request{
		method: method, path: path, body: body,
		// A refusal then arrives before the body is sent.
		header: http.Header{"Content-Type": {"application/octet-stream"}, "Expect": {"100-continue"}},
	}
}

// BuildTarget says which builds the cluster takes.
func (c *Client) BuildTarget(ctx context.Context, forImage bool) (wire.BuildTarget, error) {
	query := url.Values{}
	setFlag(query, "image", forImage)
	return get[wire.BuildTarget](ctx, c, "/v1/build-target", query)
}

// MissingContents sends a build's manifest, and returns the contents that PutFiles must send with it.
func (c *Client) MissingContents(ctx context.Context, app, id string, manifest io.Reader) (wire.MissingContents, error) {
	return exchange[wire.MissingContents](ctx, c, uploadRequest(http.MethodPost, appBuildPath(app, id)+"/missing", manifest))
}

// PutFiles uploads a build's manifest and contents. Only ctx limits how long it takes.
func (c *Client) PutFiles(ctx context.Context, app, id string, upload io.Reader) (wire.Build, error) {
	return exchange[wire.Build](ctx, c, uploadRequest(http.MethodPut, appBuildPath(app, id), upload))
}

// EraseBuild erases a build, named by its id or the start of it, from the stores and all nodes.
func (c *Client) EraseBuild(ctx context.Context, app, id string, timeout time.Duration) (wire.Erasure, error) {
	req := request{method: http.MethodDelete, path: appBuildPath(app, id)}.withoutDefaultTimeout()
	return change[wire.Erasure](ctx, c, req, nil, Wait{Timeout: timeout})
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
func (c *Client) ChangeEnv(ctx context.Context, app string, req wire.EnvChange, wait Wait) (wire.Env, error) {
	return change[wire.Env](ctx, c, request{method: http.MethodPatch, path: appPath(app) + "/env"}, req, wait)
}

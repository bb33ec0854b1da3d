package api

import (
	"context"
	"io"
	"net/http"

	"torpor/internal/core/access"
	"torpor/internal/serve/wire"
)

// Apps is the part of a Backend that deals with apps and builds.
type Apps interface {
	Build(ctx context.Context, id string) (wire.Build, error)
	PutBuild(ctx context.Context, id string, archive io.Reader) (wire.Build, error)
	// BuildTarget, for an image, fails with the reason if a worker cannot run one.
	BuildTarget(ctx context.Context, forImage bool) (wire.BuildTarget, error)
	MissingContents(ctx context.Context, app, id string, manifest io.Reader) (wire.MissingContents, error)
	PutFiles(ctx context.Context, app, id string, upload io.Reader) (wire.Build, error)
	// EraseBuild refuses a build that is in use.
	EraseBuild(ctx context.Context, app, id string) (wire.Erasure, error)
	// Deploy starts a rollout and returns at once. App reports its progress.
	Deploy(ctx context.Context, app string, req wire.Deploy) (wire.Rollout, error)
	Apps(ctx context.Context) (wire.AppList, error)
	App(ctx context.Context, name string) (wire.App, error)
	// DeleteApp refuses an app that still has hosts.
	DeleteApp(ctx context.Context, name string) error
	// Env gives an app's variables, or with a host, all that this host gets.
	Env(ctx context.Context, app, host string) (wire.Env, error)
	// ChangeEnv waits until the change has passed or failed on the hosts that are awake, or on a canary.
	ChangeEnv(ctx context.Context, app string, req wire.EnvChange, detach bool) (wire.Env, error)
}

type buildPath struct {
	ID string `path:"id" doc:"The build's content address"`
}

type appPath struct {
	App string `path:"app" doc:"The app's name; send account/app as account%2Fapp"`
}

type putBuildInput struct {
	buildPath
	Archive io.Reader `body:"raw"`
}

type buildTargetInput struct {
	Image bool `query:"image" doc:"Also give the workers' architecture, or the reason why they cannot run an image"`
}

type appBuildPath struct {
	appPath
	buildPath
}

type uploadInput struct {
	appPath
	buildPath
	Upload io.Reader `body:"raw"`
}

type envInput struct {
	appPath
	Host string `query:"host" min:"1" doc:"Give all that this host gets, its own variables included"`
}

type changeEnvInput struct {
	appPath
	Detach  bool           `query:"detach" doc:"Answer once the change is committed, without waiting for its rollout"`
	Request wire.EnvChange `body:"json"`
}

func appRoutes(b Apps) []endpoint {
	return []endpoint{
		call("GET /v1/builds/{id}", "getBuild", "Describe a deployed build",
			func(ctx context.Context, in buildPath) (wire.Build, error) { return b.Build(ctx, in.ID) }).
			needs(access.Inspect, onControl),
		call("PUT /v1/builds/{id}", "putBuild", "Upload a build's archive",
			func(ctx context.Context, in putBuildInput) (wire.Build, error) {
				return b.PutBuild(ctx, in.ID, in.Archive)
			}).needs(access.Ship, onControl),
		call("GET /v1/build-target", "getBuildTarget", "Say which builds the cluster takes",
			func(ctx context.Context, in buildTargetInput) (wire.BuildTarget, error) {
				return b.BuildTarget(ctx, in.Image)
			}).
			needs(access.Ship, onControl),
		call("POST /v1/apps/{app}/builds/{id}/missing", "findMissingContents", "Say which contents of a build's manifest must be uploaded",
			func(ctx context.Context, in uploadInput) (wire.MissingContents, error) {
				return b.MissingContents(ctx, in.App, in.ID, in.Upload)
			}).audit(false).needs(access.Ship, onControl),
		call("PUT /v1/apps/{app}/builds/{id}", "putBuildFiles", "Upload a build's manifest and its missing contents",
			func(ctx context.Context, in uploadInput) (wire.Build, error) {
				return b.PutFiles(ctx, in.App, in.ID, in.Upload)
			}).needs(access.Ship, onControl),
		call("DELETE /v1/apps/{app}/builds/{id}", "eraseBuild", "Erase a build that nothing uses from the stores and all nodes",
			func(ctx context.Context, in appBuildPath) (wire.Erasure, error) {
				return b.EraseBuild(ctx, in.App, in.ID)
			}).
			waits(untilDone).needs(access.Manage, onControl),
		call("GET /v1/apps", "listApps", "List every app",
			func(ctx context.Context, _ none) (wire.AppList, error) { return b.Apps(ctx) }).
			needs(access.Inspect, anywhere),
		call("GET /v1/apps/{app}", "getApp", "Describe an app and its latest rollout",
			func(ctx context.Context, in appPath) (wire.App, error) { return b.App(ctx, in.App) }).
			needs(access.Inspect, anywhere),
		action("DELETE /v1/apps/{app}", "deleteApp", "Delete an app that has no hosts",
			func(ctx context.Context, in appPath) error { return b.DeleteApp(ctx, in.App) }).
			waits(wire.DefaultTimeout).needs(access.Manage, onControl),
		call("POST /v1/apps/{app}/rollouts", "deploy", "Start rolling out an uploaded build; the app reports its progress",
			func(ctx context.Context, in postedToApp[wire.Deploy]) (wire.Rollout, error) {
				return b.Deploy(ctx, in.App, in.Request)
			}).answers(http.StatusAccepted).waits(wire.DefaultTimeout).needs(access.Ship, onControl),
		call("GET /v1/apps/{app}/env", "getEnv", "List an app's variables, without the values of secrets",
			func(ctx context.Context, in envInput) (wire.Env, error) { return b.Env(ctx, in.App, in.Host) }).
			needs(access.Inspect, anywhere),
		call("PATCH /v1/apps/{app}/env", "changeEnv", "Set and remove variables, and roll them out",
			func(ctx context.Context, in changeEnvInput) (wire.Env, error) {
				return b.ChangeEnv(ctx, in.App, in.Request, in.Detach)
			}).waits(wire.DefaultTimeout).needs(access.SetVariables, onControl),
	}
}

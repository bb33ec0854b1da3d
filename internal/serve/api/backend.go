package api

import (
	"context"
	"io"

	"torpor/internal/serve/wire"
)

// Backend is what the API asks of a node. Names arrive as the user spelled
// them, and errors carry a fault code. Each call returns when its result is
// known or ctx ends; a change that was committed goes on without its caller.
type Backend interface {
	Apps
	Hosts
	Data
	// Ready returns nil once the node can do its work, and otherwise why not.
	Ready() error
	Authenticate(token string) error
	Node(ctx context.Context) (wire.Node, error)
}

// Apps is the part of a Backend that deals with apps and builds.
type Apps interface {
	Build(ctx context.Context, id string) (wire.Build, error)
	PutBuild(ctx context.Context, id string, archive io.Reader) (wire.Build, error)
	// Deploy starts a rollout and returns at once. App reports its progress.
	Deploy(ctx context.Context, app string, req wire.Deploy) (wire.Rollout, error)
	Apps(ctx context.Context) (wire.AppList, error)
	App(ctx context.Context, name string) (wire.App, error)
	// DeleteApp refuses an app that still has hosts.
	DeleteApp(ctx context.Context, name string) error
}

// Hosts is the part of a Backend that deals with hosts. With detach set, a
// call returns as soon as its work is committed or handed to the host's actor.
type Hosts interface {
	CreateHost(ctx context.Context, req wire.CreateHost, idempotencyKey string) (wire.Host, error)
	Hosts(ctx context.Context, query wire.HostQuery) (wire.HostPage, error)
	Host(ctx context.Context, name string) (wire.Host, error)
	Wake(ctx context.Context, name string, detach bool) (wire.Host, error)
	Sleep(ctx context.Context, name string, detach bool) (wire.Host, error)
	Stop(ctx context.Context, name string, detach bool) (wire.Host, error)
	Start(ctx context.Context, name string, detach bool) (wire.Host, error)
	Restart(ctx context.Context, name string, detach bool) (wire.Host, error)
	// Fence leaves the evidence's Proof empty when detached.
	Fence(ctx context.Context, name string, req wire.FenceRequest, detach bool) (wire.Evidence, error)
	Unfence(ctx context.Context, name string, fence wire.Fence) (wire.Lift, error)
	DeleteHost(ctx context.Context, name string, req wire.DeleteHost, detach bool) error
	// Logs calls emit for each batch of lines: first, once, with those that are
	// kept (perhaps none), and then with new ones if the query follows.
	Logs(ctx context.Context, name string, query wire.LogQuery, emit func([]wire.LogLine) error) error
}

// Data is the part of a Backend that deals with hosts' data in the store.
type Data interface {
	// Evict stops a host and removes its data from the node's disk.
	Evict(ctx context.Context, name string, detach bool) (wire.Host, error)
	// Points returns the newest limit points, or all of them if limit is zero.
	Points(ctx context.Context, name string, limit int) (wire.PointList, error)
	Restore(ctx context.Context, name string, req wire.Restore, detach bool) (wire.Restored, error)
	// Export calls begin once, when it is about to write the tar, with the size of the files in it.
	Export(ctx context.Context, name string, choice wire.PointChoice, begin func(point wire.Point, bytes int64) io.Writer) error
	// Import creates a host whose data is the content of a tar or a gzipped tar.
	Import(ctx context.Context, req wire.CreateHost, idempotencyKey string, archive io.Reader) (wire.Host, error)
	// Verify reports a damaged host as a result that is not OK, and not as an error.
	Verify(ctx context.Context, name string) (wire.Verification, error)
	// Exec kills the command when ctx ends. It does not wait for stdin to end,
	// and may leave a read of it pending.
	Exec(ctx context.Context, name string, req wire.Exec, stdin io.Reader, stdout, stderr io.Writer) (wire.Exit, error)
}

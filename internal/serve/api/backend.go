package api

import (
	"context"
	"io"
	"net"

	"torpor/internal/core/access"
	"torpor/internal/serve/wire"
)

// Backend is what the API asks of a node. Names arrive as the user spelled
// them, and errors carry a fault code. Each call returns when its result is
// known or ctx ends; a change that was committed goes on without its caller.
type Backend interface {
	Apps
	Hosts
	Data
	Cluster
	Access
	Rollouts
	Upkeep
	// Ready returns nil while the node takes calls, and Able while it can also do
	// its roles' work. Otherwise they say why not.
	Ready() error
	Able() error
	// Authenticate returns what a token may do, and the context for calls made
	// with it. The Backend keeps those calls within the token's account.
	Authenticate(ctx context.Context, token string) (context.Context, access.Grant, error)
	// Locate returns the node that should serve a call, or nil if this one should.
	Locate(ctx context.Context, place Place) (*Peer, error)
	Node(ctx context.Context) (wire.Node, error)
}

// Place says which node must serve a call. The zero value is any.
type Place struct {
	// Control asks for a control node.
	Control bool
	// Host asks for the holder of a host.
	Host string
	// Worker asks for a worker that could take a new host in Region, or for Node.
	Worker       bool
	Region, Node string
}

// Peer is another node's API, on the cluster port.
type Peer struct {
	Name string
	// Dial connects to it. After an error nothing was sent, and Locate may be asked again.
	Dial func(context.Context) (net.Conn, error)
	// Gone ends when the node is no longer worth waiting for, or with the context of Locate.
	Gone context.Context
}

// Cluster is the part of a Backend that deals with nodes and regions.
type Cluster interface {
	Nodes(ctx context.Context) (wire.NodeList, error)
	CreateJoinToken(ctx context.Context, req wire.NewJoinToken) (wire.JoinToken, error)
	// Drain waits until the node holds no host, and FenceNode until the fence is verified.
	Drain(ctx context.Context, name string, detach bool) (wire.Member, error)
	Undrain(ctx context.Context, name string) (wire.Member, error)
	FenceNode(ctx context.Context, name string, detach bool) (wire.Member, error)
	RemoveNode(ctx context.Context, name string) error
	Regions(ctx context.Context) (wire.RegionList, error)
	AddRegion(ctx context.Context, req wire.NewRegion) (wire.Region, error)
	// RemoveRegion with abandon also forgets the nodes and hosts of a region that is lost.
	RemoveRegion(ctx context.Context, name string, abandon bool) error
	Migrate(ctx context.Context, name string, req wire.Migrate, detach bool) (wire.Region, error)
	CancelMigration(ctx context.Context, name string) (wire.Region, error)
}

// Access is the part of a Backend that deals with accounts and API tokens.
type Access interface {
	Accounts(ctx context.Context) (wire.AccountList, error)
	CreateAccount(ctx context.Context, req wire.NewAccount) (wire.Account, error)
	DeleteAccount(ctx context.Context, name string) error
	Tokens(ctx context.Context) (wire.TokenList, error)
	CreateToken(ctx context.Context, req wire.NewToken) (wire.Token, error)
	// RevokeToken takes a token's id, or its name if only one has that.
	RevokeToken(ctx context.Context, id string) error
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
	// Env gives an app's variables, or with a host, all that this host gets.
	Env(ctx context.Context, app, host string) (wire.Env, error)
	// ChangeEnv waits until the change has passed or failed on the hosts that are awake, or on a canary.
	ChangeEnv(ctx context.Context, app string, req wire.EnvChange, detach bool) (wire.Env, error)
}

// Rollouts is the part of a Backend that steers builds, and the operations queue.
type Rollouts interface {
	// Report wakes no host and holds none up.
	Report(ctx context.Context, app string) (wire.Report, error)
	PauseRollout(ctx context.Context, app string, paused bool) (wire.Rollout, error)
	// RetryRollout returns at once, as Deploy does. If the retry is stale or repeated, its result says so.
	RetryRollout(ctx context.Context, app string, req wire.Retry) (wire.Retried, error)
	// Rollback waits until every host has gone back or is known to be held.
	Rollback(ctx context.Context, app string, req wire.Rollback, detach bool) (wire.RolledBack, error)
	// Pin with no build unpins. It and RetryHost wait for the swap of a host that is awake.
	Pin(ctx context.Context, host string, req wire.Pin, detach bool) (wire.Host, error)
	RetryHost(ctx context.Context, host string, req wire.Retry, detach bool) (wire.Host, error)
	Hold(ctx context.Context, app string, req wire.HoldStep) (wire.Host, error)
	// Release waits for the swap of a host that is awake.
	Release(ctx context.Context, app string, req wire.ReleaseStep, detach bool) (wire.Host, error)
	// Operations lists the live ones, oldest first, or with all, also those that ended lately.
	Operations(ctx context.Context, query wire.OperationQuery) (wire.OperationList, error)
	Operation(ctx context.Context, id string) (wire.Operation, error)
	CancelOperation(ctx context.Context, id string) (wire.Operation, error)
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
	Move(ctx context.Context, name string, req wire.Move, detach bool) (wire.Host, error)
	CancelMove(ctx context.Context, name string) (wire.Host, error)
	// Adopt gives a claim to a host that only a store knows of.
	Adopt(ctx context.Context, name string) (wire.Host, error)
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

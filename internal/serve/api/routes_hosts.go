package api

import (
	"context"
	"net/http"
	"net/url"

	"torpor/internal/core/access"
	"torpor/internal/core/fault"
	"torpor/internal/serve/wire"
)

// Hosts is the part of a Backend that deals with hosts. With detach set, a
// call returns as soon as its work is committed or handed to the host's actor.
type Hosts interface {
	CreateHost(ctx context.Context, req wire.CreateHost, idempotencyKey string) (wire.Host, error)
	Hosts(ctx context.Context, query wire.HostQuery) (wire.HostPage, error)
	Host(ctx context.Context, name string) (wire.Host, error)
	ChangeHost(ctx context.Context, name string, req wire.HostChange) (wire.Host, error)
	Wake(ctx context.Context, name string, detach bool) (wire.Host, error)
	Sleep(ctx context.Context, name string, detach bool) (wire.Host, error)
	Hibernate(ctx context.Context, name string, detach bool) (wire.Host, error)
	Stop(ctx context.Context, name string, detach bool) (wire.Host, error)
	Start(ctx context.Context, name string, detach bool) (wire.Host, error)
	Restart(ctx context.Context, name string, detach bool) (wire.Host, error)
	// Fence leaves the evidence's Proof empty when detached.
	Fence(ctx context.Context, name string, req wire.FenceRequest, detach bool) (wire.Evidence, error)
	Unfence(ctx context.Context, name string, fence wire.Fence) (wire.Lift, error)
	DeleteHost(ctx context.Context, name string, req wire.DeleteHost, detach bool) error
	Move(ctx context.Context, name string, req wire.Move, detach bool) (wire.Host, error)
	CancelMove(ctx context.Context, name string) (wire.Host, error)
	AddAlias(ctx context.Context, name, alias string) (wire.Host, error)
	RemoveAlias(ctx context.Context, name, alias string) (wire.Host, error)
	// Adopt gives a claim to a host that only a store knows of.
	Adopt(ctx context.Context, name string) (wire.Host, error)
	// Logs calls emit for each batch of lines: first, once, with those that are
	// kept (perhaps none), and then with new ones if the query follows.
	Logs(ctx context.Context, name string, query wire.LogQuery, emit func([]wire.LogLine) error) error
	// AppLogs is Logs for all hosts of an app. Unless it follows, it fails after the last line if a node's lines are missing.
	AppLogs(ctx context.Context, app string, query wire.LogQuery, emit func([]wire.AppLogLine) error) error
}

type hostPath struct {
	Name string `path:"name" doc:"The hostname, in any spelling"`
}

type detachable struct {
	Detach bool `query:"detach" doc:"Answer once the work is accepted, without waiting for its result"`
}

type hostWork struct {
	hostPath
	detachable
}

type createHostInput struct {
	Key     string          `header:"Idempotency-Key" max:"255" doc:"Repeating a create with the same key returns the same host"`
	Request wire.CreateHost `body:"json"`
	Reply   http.Header     `reply:"Location" doc:"The new host's path"`
}

type listHostsInput struct {
	App     string   `query:"app" doc:"Only this app's hosts"`
	Node    string   `query:"node" doc:"Only the hosts that this node holds"`
	Search  string   `query:"search" max:"4096" doc:"Only the hosts with this text in their name or in an alias, in any spelling; of a URL, only the host that it names"`
	State   string   `query:"state" doc:"Only the hosts in this state; asleep takes in stored, and closed is down only by a stop or a fence"`
	Problem string   `query:"problem" max:"255" doc:"Only the hosts with this problem; any takes in all that have one"`
	Labels  []string `query:"label" doc:"Only the hosts with this label: key=value, or key for any value. If it is repeated, all must match"`
	After   string   `query:"after" doc:"The previous page's next"`
	Limit   int      `query:"limit" default:"100" min:"1" max:"1000" doc:"Hosts per page"`
}

type deleteHostInput struct {
	hostWork
	Incarnation string `query:"incarnation" min:"1" doc:"Delete only this life of the hostname"`
	Purge       bool   `query:"purge" doc:"Keep nothing in the store; otherwise the data stays there for its retention period"`
	IfUnused    bool   `query:"if_unused" doc:"Refuse a host that has ever admitted a request"`
}

type aliasPath struct {
	hostPath
	Alias string `path:"alias" doc:"The other hostname, in any spelling"`
}

type logsInput struct {
	hostPath
	logRange
}

type appLogsInput struct {
	appPath
	logRange
}

type logRange struct {
	Tail   int  `query:"tail" doc:"Start this many lines from the end; 0 sends all that are kept"`
	Follow bool `query:"follow" doc:"Keep sending new lines"`
}

func hostRoutes(b Hosts) []endpoint {
	return []endpoint{
		call("POST /v1/hosts", "createHost", "Create a host",
			func(ctx context.Context, in createHostInput) (wire.Host, error) {
				host, err := b.CreateHost(ctx, in.Request, in.Key)
				if err == nil {
					in.Reply.Set("Location", "/v1/hosts/"+url.PathEscape(host.Name))
				}
				return host, err
			}).answers(http.StatusCreated).waits(wire.DefaultTimeout).needs(access.Create, onControl),
		call("GET /v1/hosts", "listHosts", "List a page of hosts, in name order",
			func(ctx context.Context, in listHostsInput) (wire.HostPage, error) {
				return b.Hosts(ctx, wire.HostQuery(in))
			}).needs(access.See, anywhere),
		call("GET /v1/hosts/{name}", "getHost", "Describe a host without waking it",
			func(ctx context.Context, in hostPath) (wire.Host, error) { return b.Host(ctx, in.Name) }).
			needs(access.See, anywhere),
		call("PATCH /v1/hosts/{name}", "changeHost", "Set a host's settings and labels; null removes one",
			func(ctx context.Context, in postedToHost[wire.HostChange]) (wire.Host, error) {
				return b.ChangeHost(ctx, in.Name, in.Request)
			}).waits(wire.DefaultTimeout).needs(access.Configure, onControl),
		action("DELETE /v1/hosts/{name}", "deleteHost", "Stop a host, remove its data folder and free its name",
			func(ctx context.Context, in deleteHostInput) error {
				return b.DeleteHost(ctx, in.Name, wire.DeleteHost{Incarnation: in.Incarnation, Purge: in.Purge, IfUnused: in.IfUnused}, in.Detach)
			}).waits(wire.DefaultTimeout).needs(access.Suspend, onControl),
		hostVerb("wake", "Wake a host", b.Wake).audit(false).needs(access.Create, onHolder),
		hostVerb("sleep", "Put a host to sleep until its next request", b.Sleep).needs(access.Manage, onHolder),
		hostVerb("hibernate", "Pause an awake host, and give its memory to swap until its next request", b.Hibernate).needs(access.Manage, onHolder),
		hostVerb("stop", "Stop a host and refuse wakes until it is started", b.Stop).needs(access.Suspend, onControl),
		hostVerb("start", "Let a stopped host run again", b.Start).needs(access.Suspend, onControl),
		hostVerb("restart", "Stop a host's processes and start them again", b.Restart).needs(access.Manage, onControl),
		call("POST /v1/hosts/{name}/fence", "fenceHost", "Close a host's admission and prove its processes gone",
			func(ctx context.Context, in postedWork[wire.FenceRequest]) (wire.Evidence, error) {
				return b.Fence(ctx, in.Name, in.Request, in.Detach)
			}).waits(wire.DefaultFenceTimeout).whenLost(fault.FenceNotInstalled).needs(access.Manage, onControl),
		call("POST /v1/hosts/{name}/unfence", "unfenceHost", "Lift the fence with exactly this generation and owner",
			func(ctx context.Context, in postedToHost[wire.Fence]) (wire.Lift, error) {
				return b.Unfence(ctx, in.Name, in.Request)
			}).waits(wire.DefaultTimeout).needs(access.Manage, onControl),
		stream("GET /v1/hosts/{name}/logs", "getHostLogs", "Read a host's log",
			func(ctx context.Context, in logsInput, emit func([]wire.LogLine) error) error {
				return b.Logs(ctx, in.Name, wire.LogQuery(in.logRange), emit)
			}).needs(access.Inspect, onHolder),
		stream("GET /v1/apps/{app}/logs", "getAppLogs", "Read the logs of all of an app's hosts, merged by time",
			func(ctx context.Context, in appLogsInput, emit func([]wire.AppLogLine) error) error {
				return b.AppLogs(ctx, in.App, wire.LogQuery(in.logRange), emit)
			}).needs(access.Inspect, onControl),
		call("POST /v1/hosts/{name}/move", "moveHost", "Move a host to another node or region",
			func(ctx context.Context, in postedWork[wire.Move]) (wire.Host, error) {
				return b.Move(ctx, in.Name, in.Request, in.Detach)
			}).waits(untilDone).needs(access.Operate, onControl),
		call("DELETE /v1/hosts/{name}/move", "cancelMove", "Give up a host's move",
			func(ctx context.Context, in hostPath) (wire.Host, error) { return b.CancelMove(ctx, in.Name) }).
			waits(wire.DefaultTimeout).needs(access.Operate, onControl),
		call("PUT /v1/hosts/{name}/aliases/{alias}", "addAlias", "Let clients reach a host by another name too",
			func(ctx context.Context, in aliasPath) (wire.Host, error) { return b.AddAlias(ctx, in.Name, in.Alias) }).
			waits(wire.DefaultTimeout).needs(access.Configure, onControl),
		call("DELETE /v1/hosts/{name}/aliases/{alias}", "removeAlias", "Free one of a host's other names",
			func(ctx context.Context, in aliasPath) (wire.Host, error) {
				return b.RemoveAlias(ctx, in.Name, in.Alias)
			}).
			waits(wire.DefaultTimeout).needs(access.Configure, onControl),
		call("POST /v1/hosts/{name}/adopt", "adoptHost", "Take in a host that only a store knows of",
			func(ctx context.Context, in hostPath) (wire.Host, error) { return b.Adopt(ctx, in.Name) }).
			waits(wire.DefaultTimeout).needs(access.Operate, onControl),
	}
}

func hostVerb(verb, summary string, do func(ctx context.Context, name string, detach bool) (wire.Host, error)) route {
	return call("POST /v1/hosts/{name}/"+verb, verb+"Host", summary,
		func(ctx context.Context, in hostWork) (wire.Host, error) { return do(ctx, in.Name, in.Detach) }).
		waits(wire.DefaultTimeout)
}

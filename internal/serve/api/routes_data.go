package api

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"io"
	"net/http"
	"net/url"
	"os"
	"time"

	"torpor/internal/core/access"
	"torpor/internal/core/fault"
	"torpor/internal/serve/wire"
)

// Data is the part of a Backend that deals with hosts' data in the store.
type Data interface {
	// Evict stops a host and removes its data from the node's disk.
	Evict(ctx context.Context, name string, detach bool) (wire.Host, error)
	// Points returns a page of points. Here and in Restore and Export, a host may be a deleted one, and incarnation may be empty.
	Points(ctx context.Context, name, incarnation string, query wire.PointQuery) (wire.PointList, error)
	Restore(ctx context.Context, name, incarnation string, req wire.Restore, detach bool) (wire.Restored, error)
	// Export calls begin once, when it is about to write the tar, with the size of the files in it.
	Export(ctx context.Context, name, incarnation string, choice wire.PointChoice, begin func(point wire.Point, bytes int64) io.Writer) error
	// Import creates a host whose data is the content of a tar or a gzipped tar.
	Import(ctx context.Context, req wire.CreateHost, idempotencyKey string, archive io.Reader) (wire.Host, error)
	// Verify reports a damaged host as a result that is not OK, and not as an error.
	Verify(ctx context.Context, name string) (wire.Verification, error)
	// Exec kills the command when ctx ends. It does not wait for stdin to end,
	// and may leave a read of it pending.
	Exec(ctx context.Context, name string, req wire.Exec, stdin io.Reader, stdout, stderr io.Writer) (wire.Exit, error)
}

type lifeQuery struct {
	Incarnation string `query:"incarnation" min:"1" doc:"The life of the hostname to read: its id, or deleted for the only deleted one; by default the host that exists, or else that deleted one"`
}

type pointQuery struct {
	Point string `query:"point" min:"1" doc:"Choose this point; with neither point nor at, the newest"`
	At    string `query:"at" min:"1" doc:"Choose the newest point at or before this RFC 3339 time"`
}

func (in pointQuery) choice() (wire.PointChoice, error) {
	if in.At == "" {
		return wire.PointChoice{Point: in.Point}, nil
	}
	if in.Point != "" {
		return wire.PointChoice{}, fault.New(fault.Invalid, "give point or at, not both")
	}
	at, err := time.Parse(time.RFC3339, in.At)
	if err != nil {
		return wire.PointChoice{}, fault.New(fault.Invalid, "at must be an RFC 3339 time such as 2030-01-02T15:04:05Z, with any + sent as %%2B, not %q", in.At)
	}
	return wire.PointChoice{At: &at}, nil
}

type pointsInput struct {
	hostPath
	lifeQuery
	pointQuery
	Limit int `query:"limit" doc:"Points per page, from the chosen one back; 0 sends all"`
}

type restoreInput struct {
	hostWork
	lifeQuery
	Request wire.Restore `body:"json"`
}

type importInput struct {
	hostPath
	App       string      `query:"app" min:"1" doc:"The app that the host runs; it must be given"`
	Region    string      `query:"region" min:"1" doc:"The region to place the host in"`
	Node      string      `query:"node" min:"1" doc:"The node to place the host on"`
	Described bool        `query:"described" doc:"The body begins with one line of JSON: env, secrets, aliases, labels and settings, as for a create"`
	Key       string      `header:"Idempotency-Key" max:"255" doc:"Repeating an import with the same key returns the same host"`
	Archive   io.Reader   `body:"raw"`
	Reply     http.Header `reply:"Location" doc:"The new host's path"`
}

// read takes the host's description from the body, where no log of URLs or headers sees its secrets.
func (in importInput) read(x *exchange) (req wire.CreateHost, archive io.Reader, err error) {
	archive = in.Archive
	if in.Described {
		body := bufio.NewReader(in.Archive)
		archive, err = body, x.decodeJSON(&firstLine{r: body}, &req)
	}
	if err != nil {
		return req, nil, err
	}
	// The URL alone has chosen this node, and with it the region that gets the data.
	described := []string{req.Name, req.App, req.Region, req.Node}
	for i, inURL := range []string{in.Name, in.App, in.Region, in.Node} {
		if described[i] != "" && described[i] != inURL {
			return req, nil, fault.New(fault.Invalid, "an import takes its name, app, region and node from the URL, which does not have %.80q", described[i])
		}
	}
	req.Name, req.App, req.Region, req.Node = in.Name, in.App, in.Region, in.Node
	return req, archive, nil
}

func dataRoutes(b Data) []endpoint {
	return []endpoint{
		hostVerb("evict", "Stop a host and keep its data only in the store", b.Evict).waits(untilDone).needs(access.Manage, onHolder),
		call("GET /v1/hosts/{name}/points", "listPoints", "List the points that a host can be restored to, newest first",
			func(ctx context.Context, in pointsInput) (wire.PointList, error) {
				choice, err := in.choice()
				if err != nil {
					return wire.PointList{}, err
				}
				return b.Points(ctx, in.Name, in.Incarnation, wire.PointQuery{PointChoice: choice, Limit: in.Limit})
			}).needs(access.Inspect, onReader),
		call("POST /v1/hosts/{name}/restore", "restoreHost", "Take a host's data back to a point, or make a new host from one",
			func(ctx context.Context, in restoreInput) (wire.Restored, error) {
				return b.Restore(ctx, in.Name, in.Incarnation, in.Request, in.Detach)
			}).waits(untilDone).needs(access.Manage, onReader),
		call("POST /v1/hosts/{name}/verify", "verifyHost", "Restore a host's newest point into a scratch folder and check it",
			func(ctx context.Context, in hostPath) (wire.Verification, error) { return b.Verify(ctx, in.Name) }).
			waits(untilDone).audit(false).needs(access.Manage, onHolder),
		exportRoute(b).audit(true).needs(access.Manage, onReader),
		importRoute(b).needs(access.Import, onWorker),
		execRoute(b).needs(access.Manage, onHolder),
	}
}

func importRoute(b Data) route {
	return newRoute("POST /v1/hosts/{name}/import", "importHost", "Create a host with the files of a tar or a gzipped tar",
		func(ctx context.Context, in importInput, x *exchange) error {
			// A read deadline that expires would spoil the connection for the next call.
			x.w.Header().Set("Connection", "close")
			defer whenDone(ctx, x.stopReading)()
			req, archive, err := in.read(x)
			if err != nil {
				return cmp.Or(ctx.Err(), err)
			}
			x.record(ctx) // only now does the entry have the description
			host, err := b.Import(ctx, req, in.Key, archive)
			if ctx.Err() != nil && errors.Is(err, os.ErrDeadlineExceeded) {
				return ctx.Err()
			} else if err != nil {
				return err
			}
			in.Reply.Set("Location", "/v1/hosts/"+url.PathEscape(host.Name))
			return writeJSON(x.w, x.route.status, host)
		}).answers(http.StatusCreated).sends(mediaJSON, wire.Host{}).waits(untilDone).audit(false)
}

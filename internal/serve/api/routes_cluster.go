package api

import (
	"context"
	"net/http"

	"torpor/internal/core/access"
	"torpor/internal/serve/wire"
)

// Cluster is the part of a Backend that deals with nodes and regions.
type Cluster interface {
	Nodes(ctx context.Context) (wire.NodeList, error)
	NodeLoss(ctx context.Context, id, after string, limit int) (wire.LossPage, error)
	CreateJoinToken(ctx context.Context, req wire.NewJoinToken) (wire.JoinToken, error)
	// Drain waits until the node has no host, and FenceNode until the fence is verified.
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

type nodePath struct {
	Name string `path:"name" doc:"The node's name"`
}

type nodeWork struct {
	nodePath
	detachable
}

type lossInput struct {
	ID    string `path:"id" doc:"The loss's id, from the list of nodes"`
	After string `query:"after" max:"300" doc:"The previous page's next"`
	Limit int    `query:"limit" default:"100" min:"1" max:"1000" doc:"Hosts per page"`
}

type regionPath struct {
	Name string `path:"name" doc:"The region's name"`
}

type removeRegionInput struct {
	regionPath
	Abandon bool `query:"abandon" doc:"Also forget the nodes and hosts of a region that is lost"`
}

type migrateInput struct {
	regionPath
	detachable
	Request wire.Migrate `body:"json"`
}

func clusterRoutes(b Cluster) []endpoint {
	return []endpoint{
		call("GET /v1/nodes", "listNodes", "List every node",
			func(ctx context.Context, _ none) (wire.NodeList, error) { return b.Nodes(ctx) }).
			needs(access.Survey, anywhere),
		call("GET /v1/node-losses/{id}", "getNodeLoss", "List a page of the hosts that a lost node had, and where they went",
			func(ctx context.Context, in lossInput) (wire.LossPage, error) {
				return b.NodeLoss(ctx, in.ID, in.After, in.Limit)
			}).needs(access.Survey, anywhere),
		call("POST /v1/join-tokens", "createJoinToken", "Make a token with which one node can join",
			func(ctx context.Context, in posted[wire.NewJoinToken]) (wire.JoinToken, error) {
				return b.CreateJoinToken(ctx, in.Request)
			}).answers(http.StatusCreated).waits(wire.DefaultTimeout).needs(access.Operate, onControl),
		call("POST /v1/nodes/{name}/drain", "drainNode", "Move every host off a node, and place no more there",
			func(ctx context.Context, in nodeWork) (wire.Member, error) { return b.Drain(ctx, in.Name, in.Detach) }).
			waits(untilDone).needs(access.Operate, onControl),
		call("POST /v1/nodes/{name}/undrain", "undrainNode", "Let a node take hosts again",
			func(ctx context.Context, in nodePath) (wire.Member, error) { return b.Undrain(ctx, in.Name) }).
			waits(wire.DefaultTimeout).needs(access.Operate, onControl),
		call("POST /v1/nodes/{name}/fence", "fenceNode", "End a node's enrollment, so that others may take its hosts",
			func(ctx context.Context, in nodeWork) (wire.Member, error) {
				return b.FenceNode(ctx, in.Name, in.Detach)
			}).waits(wire.DefaultFenceTimeout).needs(access.Operate, onControl),
		action("DELETE /v1/nodes/{name}", "removeNode", "Remove a node from the cluster",
			func(ctx context.Context, in nodePath) error { return b.RemoveNode(ctx, in.Name) }).
			mayEndOwnToken().waits(wire.DefaultTimeout).needs(access.Operate, onControl),
		call("GET /v1/regions", "listRegions", "List every region",
			func(ctx context.Context, _ none) (wire.RegionList, error) { return b.Regions(ctx) }).
			needs(access.Survey, anywhere),
		call("POST /v1/regions", "addRegion", "Add a region with a store of its own",
			func(ctx context.Context, in posted[wire.NewRegion]) (wire.Region, error) {
				return b.AddRegion(ctx, in.Request)
			}).answers(http.StatusCreated).waits(wire.DefaultTimeout).needs(access.Operate, onControl),
		action("DELETE /v1/regions/{name}", "removeRegion", "Remove a region",
			func(ctx context.Context, in removeRegionInput) error { return b.RemoveRegion(ctx, in.Name, in.Abandon) }).
			waits(wire.DefaultTimeout).needs(access.Operate, onControl),
		call("POST /v1/regions/{name}/migration", "migrateRegion", "Copy a region's data to an empty store, and switch to it",
			func(ctx context.Context, in migrateInput) (wire.Region, error) {
				return b.Migrate(ctx, in.Name, in.Request, in.Detach)
			}).waits(untilDone).needs(access.Operate, onControl),
		call("DELETE /v1/regions/{name}/migration", "cancelMigration", "Give up a region's change of store",
			func(ctx context.Context, in regionPath) (wire.Region, error) { return b.CancelMigration(ctx, in.Name) }).
			waits(wire.DefaultTimeout).needs(access.Operate, onControl),
	}
}

package client

import (
	"cmp"
	"context"
	"net/http"
	"net/url"
	"strconv"
	"time"

	"torpor/internal/serve/wire"
)

func nodePath(name string) string   { return "/v1/nodes/" + segment(name) }
func regionPath(name string) string { return "/v1/regions/" + segment(name) }

// Nodes lists every node.
func (c *Client) Nodes(ctx context.Context) (wire.NodeList, error) {
	return get[wire.NodeList](ctx, c, "/v1/nodes", nil)
}

// NodeLoss returns a loss with all its hosts, from as many pages as that takes.
func (c *Client) NodeLoss(ctx context.Context, id uint64) (wire.LossPage, error) {
	hosts := []wire.LostHost{}
	query := url.Values{"limit": {strconv.Itoa(wire.MaxPage)}}
	for {
		page, err := get[wire.LossPage](ctx, c, "/v1/node-losses/"+strconv.FormatUint(id, 10), query)
		hosts = append(hosts, page.Hosts...)
		if err != nil || page.Next == "" {
			return wire.LossPage{Loss: page.Loss, Hosts: hosts}, err
		}
		query.Set("after", page.Next)
	}
}

// CreateJoinToken makes a token with which one node can join.
func (c *Client) CreateJoinToken(ctx context.Context, req wire.NewJoinToken, timeout time.Duration) (wire.JoinToken, error) {
	return change[wire.JoinToken](ctx, c, post("/v1/join-tokens"), req, Wait{Timeout: timeout})
}

// Drain moves every host off a node, and places no more there.
func (c *Client) Drain(ctx context.Context, name string, wait Wait) (wire.Member, error) {
	return change[wire.Member](ctx, c, post(nodePath(name)+"/drain").withoutDefaultTimeout(), nil, wait)
}

// Undrain lets a node take hosts again.
func (c *Client) Undrain(ctx context.Context, name string, timeout time.Duration) (wire.Member, error) {
	return change[wire.Member](ctx, c, post(nodePath(name)+"/undrain"), nil, Wait{Timeout: timeout})
}

// FenceNode ends a node's enrollment, so that others may take its hosts.
func (c *Client) FenceNode(ctx context.Context, name string, wait Wait) (wire.Member, error) {
	wait.Timeout = cmp.Or(wait.Timeout, wire.DefaultFenceTimeout)
	return change[wire.Member](ctx, c, post(nodePath(name)+"/fence"), nil, wait)
}

// RemoveNode removes a node from the cluster.
func (c *Client) RemoveNode(ctx context.Context, name string, timeout time.Duration) error {
	return c.remove(ctx, nodePath(name), nil, timeout)
}

// Regions lists every region.
func (c *Client) Regions(ctx context.Context) ([]wire.Region, error) {
	list, err := get[wire.RegionList](ctx, c, "/v1/regions", nil)
	return list.Regions, err
}

// AddRegion adds a region with a store of its own.
func (c *Client) AddRegion(ctx context.Context, req wire.NewRegion, timeout time.Duration) (wire.Region, error) {
	return change[wire.Region](ctx, c, post("/v1/regions"), req, Wait{Timeout: timeout})
}

// RemoveRegion with abandon also forgets the nodes and hosts of a region that is lost.
func (c *Client) RemoveRegion(ctx context.Context, name string, abandon bool, timeout time.Duration) error {
	query := url.Values{}
	setFlag(query, "abandon", abandon)
	return c.remove(ctx, regionPath(name), query, timeout)
}

// Migrate copies a region's data to an empty store, and switches to it.
func (c *Client) Migrate(ctx context.Context, name string, req wire.Migrate, wait Wait) (wire.Region, error) {
	return change[wire.Region](ctx, c, post(regionPath(name)+"/migration").withoutDefaultTimeout(), req, wait)
}

// CancelMigration gives up a region's change of store.
func (c *Client) CancelMigration(ctx context.Context, name string, timeout time.Duration) (wire.Region, error) {
	return change[wire.Region](ctx, c, request{method: http.MethodDelete, path: regionPath(name) + "/migration"}, nil, Wait{Timeout: timeout})
}

// Move moves a host to another node or region.
func (c *Client) Move(ctx context.Context, name string, to wire.Move, wait Wait) (wire.Host, error) {
	return change[wire.Host](ctx, c, longVerb(name, "move"), to, wait)
}

// CancelMove gives up a host's move.
func (c *Client) CancelMove(ctx context.Context, name string, timeout time.Duration) (wire.Host, error) {
	return change[wire.Host](ctx, c, request{method: http.MethodDelete, path: hostPath(name) + "/move"}, nil, Wait{Timeout: timeout})
}

// Adopt takes in a host that only a store knows of.
func (c *Client) Adopt(ctx context.Context, name string, timeout time.Duration) (wire.Host, error) {
	return change[wire.Host](ctx, c, hostVerb(name, "adopt"), nil, Wait{Timeout: timeout})
}

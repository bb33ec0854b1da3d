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

func hostPath(name string) string { return "/v1/hosts/" + segment(name) }

func hostVerb(name, verb string) request { return post(hostPath(name) + "/" + verb) }

// CreateHost creates a host. Repeating it with the same key, if not empty, returns the same host.
func (c *Client) CreateHost(ctx context.Context, host wire.CreateHost, idempotencyKey string, timeout time.Duration) (wire.Host, error) {
	req := post("/v1/hosts")
	if idempotencyKey != "" {
		req.header = http.Header{"Idempotency-Key": {idempotencyKey}}
	}
	return change[wire.Host](ctx, c, req, host, Wait{Timeout: timeout})
}

// Hosts returns one page of hosts.
func (c *Client) Hosts(ctx context.Context, q wire.HostQuery) (wire.HostPage, error) {
	query := url.Values{}
	setText(query, "app", q.App)
	setText(query, "node", q.Node)
	setText(query, "search", q.Search)
	setText(query, "state", q.State)
	setText(query, "problem", q.Problem)
	query["label"] = q.Labels
	setText(query, "after", q.After)
	if q.Limit != 0 {
		query.Set("limit", strconv.Itoa(q.Limit))
	}
	return get[wire.HostPage](ctx, c, "/v1/hosts", query)
}

// AllHosts follows every page of the hosts that query selects.
func (c *Client) AllHosts(ctx context.Context, query wire.HostQuery) ([]wire.Host, error) {
	hosts := []wire.Host{}
	query.Limit = wire.MaxPage
	for {
		page, err := c.Hosts(ctx, query)
		if err != nil {
			return nil, err
		}
		hosts = append(hosts, page.Hosts...)
		if page.Next == "" {
			return hosts, nil
		}
		query.After = page.Next
	}
}

// Host describes a host without waking it.
func (c *Client) Host(ctx context.Context, name string) (wire.Host, error) {
	return get[wire.Host](ctx, c, hostPath(name), nil)
}

// ChangeHost sets and removes a host's settings and labels.
func (c *Client) ChangeHost(ctx context.Context, name string, req wire.HostChange, timeout time.Duration) (wire.Host, error) {
	return change[wire.Host](ctx, c, request{method: http.MethodPatch, path: hostPath(name)}, req, Wait{Timeout: timeout})
}

// Wake wakes a host.
func (c *Client) Wake(ctx context.Context, name string, wait Wait) (wire.Host, error) {
	return change[wire.Host](ctx, c, hostVerb(name, "wake"), nil, wait)
}

// Hibernate pauses an awake host until its next request.
func (c *Client) Hibernate(ctx context.Context, name string, wait Wait) (wire.Host, error) {
	return change[wire.Host](ctx, c, hostVerb(name, "hibernate"), nil, wait)
}

// Sleep puts a host to sleep until its next request.
func (c *Client) Sleep(ctx context.Context, name string, wait Wait) (wire.Host, error) {
	return change[wire.Host](ctx, c, hostVerb(name, "sleep"), nil, wait)
}

// Stop stops a host, which then refuses wakes until Start.
func (c *Client) Stop(ctx context.Context, name string, wait Wait) (wire.Host, error) {
	return change[wire.Host](ctx, c, hostVerb(name, "stop"), nil, wait)
}

// Start lets a stopped host run again.
func (c *Client) Start(ctx context.Context, name string, wait Wait) (wire.Host, error) {
	return change[wire.Host](ctx, c, hostVerb(name, "start"), nil, wait)
}

// Restart stops a host's processes and starts them again.
func (c *Client) Restart(ctx context.Context, name string, wait Wait) (wire.Host, error) {
	return change[wire.Host](ctx, c, hostVerb(name, "restart"), nil, wait)
}

// Fence closes a host's admission and returns evidence that its processes are gone.
func (c *Client) Fence(ctx context.Context, name string, fence wire.FenceRequest, wait Wait) (wire.Evidence, error) {
	wait.Timeout = cmp.Or(wait.Timeout, wire.DefaultFenceTimeout)
	return change[wire.Evidence](ctx, c, hostVerb(name, "fence"), fence, wait)
}

// Unfence lifts the fence with exactly this generation and owner.
func (c *Client) Unfence(ctx context.Context, name string, fence wire.Fence, timeout time.Duration) (wire.Lift, error) {
	return change[wire.Lift](ctx, c, hostVerb(name, "unfence"), fence, Wait{Timeout: timeout})
}

// AddAlias gives a host another name.
func (c *Client) AddAlias(ctx context.Context, name, alias string, timeout time.Duration) (wire.Host, error) {
	return change[wire.Host](ctx, c, aliasRequest(http.MethodPut, name, alias), nil, Wait{Timeout: timeout})
}

// RemoveAlias frees one of a host's other names.
func (c *Client) RemoveAlias(ctx context.Context, name, alias string, timeout time.Duration) (wire.Host, error) {
	return change[wire.Host](ctx, c, aliasRequest(http.MethodDelete, name, alias), nil, Wait{Timeout: timeout})
}

func aliasRequest(method, name, alias string) request {
	return request{method: method, path: hostPath(name) + "/aliases/" + segment(alias)}
}

// DeleteHost stops a host and frees its name.
func (c *Client) DeleteHost(ctx context.Context, name string, del wire.DeleteHost, wait Wait) error {
	query := url.Values{}
	setText(query, "incarnation", del.Incarnation)
	setFlag(query, "purge", del.Purge)
	setFlag(query, "if_unused", del.IfUnused)
	_, err := change[struct{}](ctx, c, request{method: http.MethodDelete, path: hostPath(name), query: query}, nil, wait)
	return err
}

package client

import (
	"context"
	"net/url"
	"strconv"
	"time"

	"torpor/internal/serve/wire"
)

// Accounts lists the accounts that the token reaches.
func (c *Client) Accounts(ctx context.Context) ([]wire.Account, error) {
	list, err := get[wire.AccountList](ctx, c, "/v1/accounts", nil)
	return list.Accounts, err
}

// CreateAccount creates an account.
func (c *Client) CreateAccount(ctx context.Context, req wire.NewAccount, timeout time.Duration) (wire.Account, error) {
	return change[wire.Account](ctx, c, post("/v1/accounts"), req, Wait{Timeout: timeout})
}

// DeleteAccount deletes an account.
func (c *Client) DeleteAccount(ctx context.Context, name string, timeout time.Duration) error {
	return c.remove(ctx, "/v1/accounts/"+segment(name), nil, timeout)
}

// Tokens lists API tokens, without their secrets.
func (c *Client) Tokens(ctx context.Context) ([]wire.Token, error) {
	list, err := get[wire.TokenList](ctx, c, "/v1/tokens", nil)
	return list.Tokens, err
}

// CreateToken makes an API token. Only this result has its secret.
func (c *Client) CreateToken(ctx context.Context, req wire.NewToken, timeout time.Duration) (wire.Token, error) {
	return change[wire.Token](ctx, c, post("/v1/tokens"), req, Wait{Timeout: timeout})
}

// RevokeToken takes a token's id, or its name if only one has that.
func (c *Client) RevokeToken(ctx context.Context, id string, timeout time.Duration) error {
	return c.remove(ctx, "/v1/tokens/"+segment(id), nil, timeout)
}

// Audit returns the newest entries that a query selects, up to its limit. It follows pages.
func (c *Client) Audit(ctx context.Context, q wire.AuditQuery) ([]wire.AuditEntry, error) {
	query := url.Values{}
	setText(query, "host", q.Host)
	setText(query, "app", q.App)
	setText(query, "actor", q.Actor)
	setText(query, "action", q.Action)
	entries := []wire.AuditEntry{}
	for {
		query.Set("limit", strconv.Itoa(min(q.Limit-len(entries), wire.MaxPage)))
		page, err := get[wire.AuditPage](ctx, c, "/v1/audit", query)
		entries = append(entries, page.Entries...)
		if err != nil || page.Next == 0 || len(entries) >= q.Limit {
			return entries, err
		}
		query.Set("before", strconv.FormatUint(page.Next, 10))
	}
}

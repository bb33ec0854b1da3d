package api

import (
	"context"
	"net/http"

	"torpor/internal/core/access"
	"torpor/internal/serve/wire"
)

// Access is the part of a Backend that deals with accounts, API tokens and the audit trail.
type Access interface {
	Caller(ctx context.Context) (wire.Caller, error)
	Accounts(ctx context.Context) (wire.AccountList, error)
	CreateAccount(ctx context.Context, req wire.NewAccount) (wire.Account, error)
	DeleteAccount(ctx context.Context, name string) error
	Tokens(ctx context.Context) (wire.TokenList, error)
	CreateToken(ctx context.Context, req wire.NewToken) (wire.Token, error)
	// RevokeToken takes a token's id, or its name if only one has that.
	RevokeToken(ctx context.Context, id string) error
	// Record enters a call in the audit trail before it takes effect. It returns the
	// entry with the caller filled in, and the function that takes the call's result.
	Record(ctx context.Context, call wire.AuditEntry) (wire.AuditEntry, func(result string))
	Audit(ctx context.Context, query wire.AuditQuery) (wire.AuditPage, error)
}

type auditInput struct {
	Host   string `query:"host" min:"1" doc:"Only the calls that name this host, and those about its whole app since it was created"`
	App    string `query:"app" min:"1" doc:"Only the calls about this app or its hosts"`
	Actor  string `query:"actor" min:"1" doc:"Only the calls made with the token of this name or id"`
	Action string `query:"action" min:"1" doc:"Only the calls with this text in their action, in any letter case"`
	Before int    `query:"before" doc:"The previous page's next"`
	Limit  int    `query:"limit" default:"100" min:"1" max:"1000" doc:"Entries per page"`
}

type accountPath struct {
	Name string `path:"name" doc:"The account's name"`
}

type tokenPath struct {
	ID string `path:"id" doc:"The token's id, or its name if only one has that"`
}

func accessRoutes(b Access) []endpoint {
	return []endpoint{
		call("GET /v1/caller", "getCaller", "Describe the call's own token, and what it may do",
			func(ctx context.Context, _ none) (wire.Caller, error) { return b.Caller(ctx) }).
			needs(access.See, anywhere),
		call("GET /v1/accounts", "listAccounts", "List the accounts that the token reaches",
			func(ctx context.Context, _ none) (wire.AccountList, error) { return b.Accounts(ctx) }).
			needs(access.Inspect, anywhere),
		call("POST /v1/accounts", "createAccount", "Create an account",
			func(ctx context.Context, in posted[wire.NewAccount]) (wire.Account, error) {
				return b.CreateAccount(ctx, in.Request)
			}).answers(http.StatusCreated).waits(wire.DefaultTimeout).needs(access.Operate, onControl),
		action("DELETE /v1/accounts/{name}", "deleteAccount", "Delete an account",
			func(ctx context.Context, in accountPath) error { return b.DeleteAccount(ctx, in.Name) }).
			waits(wire.DefaultTimeout).needs(access.Operate, onControl),
		call("GET /v1/tokens", "listTokens", "List API tokens, without their secrets",
			func(ctx context.Context, _ none) (wire.TokenList, error) { return b.Tokens(ctx) }).
			needs(access.Manage, anywhere),
		call("POST /v1/tokens", "createToken", "Make an API token; only this answer has its secret",
			func(ctx context.Context, in posted[wire.NewToken]) (wire.Token, error) {
				return b.CreateToken(ctx, in.Request)
			}).answers(http.StatusCreated).waits(wire.DefaultTimeout).needs(access.Manage, onControl),
		action("DELETE /v1/tokens/{id}", "revokeToken", "Revoke an API token",
			func(ctx context.Context, in tokenPath) error { return b.RevokeToken(ctx, in.ID) }).
			mayEndOwnToken().waits(wire.DefaultTimeout).needs(access.Manage, onControl),
		call("GET /v1/audit", "listAudit", "List a page of the audit trail, newest first",
			func(ctx context.Context, in auditInput) (wire.AuditPage, error) {
				return b.Audit(ctx, wire.AuditQuery(in))
			}).
			needs(access.Manage, anywhere),
	}
}

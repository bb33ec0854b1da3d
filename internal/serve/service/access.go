package service

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"time"

	"torpor/internal/core/access"
	"torpor/internal/core/fault"
	"torpor/internal/core/names"
	"torpor/internal/core/state"
	"torpor/internal/serve/wire"
	"torpor/internal/system/ident"
)

// syncPatience is how long a call waits for the leader's word, before it goes by this node's own state.
const syncPatience = 3 * time.Second

type callerKey struct{}

// callerOf returns a token that reaches no account if the context has none.
func callerOf(ctx context.Context) state.Token {
	if token, ok := ctx.Value(callerKey{}).(state.Token); ok {
		return token
	}
	return state.Token{Grant: access.Grant{Account: "-"}}
}

func grantOf(ctx context.Context) access.Grant { return callerOf(ctx).Grant }

// AsOperator returns a context for calls that the node's own program makes.
func AsOperator(ctx context.Context) context.Context {
	return context.WithValue(ctx, callerKey{}, state.Token{Grant: access.Everything})
}

// Authenticate implements api.Backend. It also catches this node up, so that a
// caller reads its own writes whichever node took them.
func (s *Service) Authenticate(ctx context.Context, secret string) (context.Context, access.Grant, error) {
	hash := ident.HashToken(secret)
	syncing, cancel := context.WithTimeout(ctx, syncPatience)
	defer cancel()
	if _, known := s.Cluster.State().Token(hash); known {
		_, _ = s.Cluster.Sync(syncing) // reads go on without a quorum
	} else {
		// A stranger must not cause writes to the log.
		s.Cluster.Freshen(syncing)
	}
	token, ok := s.Cluster.State().Token(hash)
	if !ok {
		return ctx, token.Grant, fault.New(fault.Unauthorized,
			"the token is not one of this cluster's; set TORPOR_TOKEN to the contents of admin.token in a control node's data folder")
	}
	return context.WithValue(ident.WithToken(ctx, secret), callerKey{}, token), token.Grant, nil
}

// Caller implements api.Backend.
func (s *Service) Caller(ctx context.Context) (wire.Caller, error) {
	token := callerOf(ctx)
	caller := wire.Caller{Token: tokenView(token)}
	for _, action := range token.Grant.Actions() {
		caller.Actions = append(caller.Actions, string(action))
	}
	return caller, nil
}

// Accounts implements api.Backend.
func (s *Service) Accounts(ctx context.Context) (list wire.AccountList, _ error) {
	now, all := s.Cluster.State(), []string{names.DefaultAccount}
	for account := range now.Accounts() {
		all = append(all, account.Name)
	}
	for _, name := range slices.Sorted(slices.Values(all)) {
		view := wire.Account{Name: name}
		for app := range now.Apps() {
			if strings.HasPrefix(app.Name, name+"/") {
				view.Apps, view.Hosts = view.Apps+1, view.Hosts+now.HostCountOf(app.Name)
			}
		}
		if grantOf(ctx).Reaches(name) {
			list.Accounts = append(list.Accounts, view)
		}
	}
	return list, nil
}

// CreateAccount implements api.Backend.
func (s *Service) CreateAccount(ctx context.Context, req wire.NewAccount) (wire.Account, error) {
	err := names.Label("account", req.Name)
	if err == nil {
		_, err = s.catalog(ctx, state.AddAccount{Name: req.Name})
	}
	return wire.Account{Name: req.Name}, err
}

// DeleteAccount implements api.Backend.
func (s *Service) DeleteAccount(ctx context.Context, name string) error {
	err := names.Label("account", name)
	if err == nil {
		_, err = s.catalog(ctx, state.DeleteAccount{Name: name})
	}
	return err
}

// tokens returns those that the caller may see and revoke, oldest first.
func (s *Service) tokens(ctx context.Context) []state.Token {
	grant := grantOf(ctx)
	tokens := slices.DeleteFunc(slices.Collect(s.Cluster.State().Tokens()), func(t state.Token) bool { return !grant.Reaches(t.Grant.Account) })
	slices.SortStableFunc(tokens, func(a, b state.Token) int { return a.CreatedAt.Compare(b.CreatedAt) })
	return tokens
}

func tokenView(t state.Token) wire.Token {
	return wire.Token{ID: t.ID(), Name: t.Name, Account: t.Grant.Account, Role: string(t.Grant.Role), CreatedAt: t.CreatedAt}
}

// Tokens implements api.Backend.
func (s *Service) Tokens(ctx context.Context) (list wire.TokenList, _ error) {
	for _, token := range s.tokens(ctx) {
		list.Tokens = append(list.Tokens, tokenView(token))
	}
	return list, nil
}

// CreateToken implements api.Backend.
func (s *Service) CreateToken(ctx context.Context, req wire.NewToken) (view wire.Token, err error) {
	secret, caller := ident.NewToken(), grantOf(ctx)
	token := state.Token{Hash: ident.HashToken(secret), Grant: access.Grant{Account: cmp.Or(req.Account, caller.Account)}}
	if token.Grant.Role, err = access.ParseRole(req.Role); err != nil {
		return view, err
	}
	token.Name = cmp.Or(req.Name, req.Role)
	if err := cmp.Or(names.Label("token", token.Name), names.Label("account", cmp.Or(req.Account, names.DefaultAccount))); err != nil {
		return view, err
	}
	if !caller.Reaches(token.Grant.Account) {
		return view, caller.Outside()
	}
	after, err := s.catalog(ctx, state.AddToken{Token: token})
	if err != nil {
		return view, err
	}
	token, _ = after.Token(token.Hash)
	view = tokenView(token)
	view.Secret = secret
	return view, nil
}

// RevokeToken implements api.Backend.
func (s *Service) RevokeToken(ctx context.Context, id string) error {
	named := slices.DeleteFunc(s.tokens(ctx), func(t state.Token) bool { return t.ID() != id && t.Name != id && t.Hash != ident.HashToken(id) })
	switch len(named) {
	case 0:
		return fault.New(fault.NotFound, "there is no such token; see: torpor token list")
	case 1:
		_, err := s.catalog(ctx, state.RevokeToken{Hash: named[0].Hash})
		return err
	}
	return fault.New(fault.Conflict, "%d tokens are named %s, so give an id; see: torpor token list", len(named), id)
}

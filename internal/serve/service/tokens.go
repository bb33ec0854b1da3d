package service

import (
	"cmp"
	"context"
	"slices"

	"torpor/internal/core/access"
	"torpor/internal/core/fault"
	"torpor/internal/core/names"
	"torpor/internal/core/state"
	"torpor/internal/machine/ident"
	"torpor/internal/serve/wire"
)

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
	token.Grant.Role, err = access.ParseRole(req.Role)
	if err != nil {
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

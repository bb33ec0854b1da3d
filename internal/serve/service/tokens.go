package service

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"torpor/internal/core/access"
	"torpor/internal/core/config"
	"torpor/internal/core/fault"
	"torpor/internal/core/names"
	"torpor/internal/core/state"
	"torpor/internal/machine/ident"
	"torpor/internal/network/codec"
	"torpor/internal/serve/wire"
)

// maxTTL keeps an expiry within the times that the log can store.
const maxTTL = 100 * 365 * 24 * time.Hour

// tokens returns those that the caller may see and revoke, oldest first.
func (s *Service) tokens(ctx context.Context) []state.Token {
	grant := grantOf(ctx)
	tokens := slices.DeleteFunc(slices.Collect(s.Cluster.State().Tokens()), func(t state.Token) bool { return !grant.Reaches(t.Grant.Account) })
	slices.SortStableFunc(tokens, func(a, b state.Token) int { return a.CreatedAt.Compare(b.CreatedAt) })
	return tokens
}

func tokenView(t state.Token) wire.Token {
	return wire.Token{
		ID: t.ID(), Name: t.Name, Account: t.Grant.Account, Role: string(t.Grant.Role),
		CreatedAt: t.CreatedAt, ExpiresAt: optional(t.ExpiresAt),
	}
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
	token.ExpiresAt, err = expiry(callerOf(ctx), req.TTL)
	if err != nil {
		return view, err
	}
	if err := s.knownToAll(token.Grant.Role); err != nil {
		return view, err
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

// expiry returns when a new token ends, which is never after its maker does.
func expiry(maker state.Token, ttl string) (time.Time, error) {
	if ttl == "" {
		return maker.ExpiresAt, nil
	}
	span, err := config.ParseDuration(ttl)
	if err != nil || span <= 0 || span > maxTTL {
		return time.Time{}, fault.New(fault.Invalid, "a token's ttl is a span above zero and up to 100 years, such as 30d, and not %.40q", ttl)
	}
	end := time.Now().Add(span).UTC()
	if maker.Expired(end) {
		return time.Time{}, fault.New(fault.Forbidden, "this token expires at %s, and may not make one that lasts longer; give a shorter ttl, or none",
			maker.ExpiresAt.UTC().Format(time.RFC3339))
	}
	return end, nil
}

// knownToAll refuses a role that some member would not honour. The log's check
// sees only new fields, so this asks for the field that came with the role.
func (s *Service) knownToAll(role access.Role) error {
	if role != access.Customers {
		return nil
	}
	withExpiry := state.AddToken{Token: state.Token{ExpiresAt: time.Now()}}
	if err := codec.CheckReadable(s.Cluster.State(), codec.Entry{Command: withExpiry}); err != nil {
		return fmt.Errorf("not every node knows the role %s: %w", role, err)
	}
	return nil
}

// RevokeToken implements api.Backend.
func (s *Service) RevokeToken(ctx context.Context, id string) error {
	named := slices.DeleteFunc(s.tokens(ctx), func(t state.Token) bool { return t.ID() != id && t.Name != id && t.Hash != ident.HashToken(id) })
	// A token that has expired does not make its successor's name ambiguous.
	valid := slices.DeleteFunc(slices.Clone(named), func(t state.Token) bool { return t.Expired(time.Now()) })
	if len(valid) > 0 {
		named = valid
	}
	switch len(named) {
	case 0:
		return fault.New(fault.NotFound, "there is no such token; see: torpor token list")
	case 1:
		_, err := s.catalog(ctx, state.RevokeToken{Hash: named[0].Hash})
		return err
	}
	return fault.New(fault.Conflict, "%d tokens are named %s, so give an id; see: torpor token list", len(named), id)
}

package service

import (
	"cmp"
	"context"
	"net"
	"time"

	"torpor/internal/core/config"
	"torpor/internal/core/fault"
	"torpor/internal/core/state"
	"torpor/internal/machine/ident"
	"torpor/internal/network/mesh"
	"torpor/internal/serve/wire"
)

// CreateJoinToken implements api.Backend.
func (s *Service) CreateJoinToken(ctx context.Context, req wire.NewJoinToken) (wire.JoinToken, error) {
	ttl, err := config.ParseDuration(cmp.Or(req.TTL, "1h"))
	if err != nil || ttl <= 0 {
		return wire.JoinToken{}, fault.New(fault.Invalid, "a token's ttl is a span above zero, such as 30m, and not %.40q", req.TTL)
	}
	roles, err := state.ParseRoles(req.Roles)
	if err != nil {
		return wire.JoinToken{}, err
	}
	token := mesh.Token{Pin: s.Mesh.Pin(), Cluster: s.Mesh.Cluster(), Secret: ident.New() + ident.New()}
	invite := state.Invite{Hash: ident.HashToken(token.Secret), Roles: roles, Region: req.Region, Expires: time.Now().Add(ttl).UTC()}
	if maker := callerOf(ctx); maker.Expired(invite.Expires) {
		invite.Expires = maker.ExpiresAt
	}
	after, err := s.Cluster.Propose(ctx, state.AddInvite{Invite: invite})
	if err != nil {
		return wire.JoinToken{}, err
	}
	view, local := wire.JoinToken{Roles: roles, Region: req.Region, Expires: invite.Expires}, true
	// Nodes that are down come last, but are listed: they may be up when the token is used.
	for _, up := range []bool{true, false} {
		for node := range after.Nodes() {
			if node.Is(state.Control) && after.IsUp(node) == up {
				token.Addresses = append(token.Addresses, node.Profile.Address)
				host, _, _ := net.SplitHostPort(node.Profile.Address)
				local = local && net.ParseIP(host).IsLoopback()
			}
		}
	}
	if local {
		view.Warnings = append(view.Warnings, "the control nodes listen on loopback, so only nodes on this machine can join; restart them with --cluster ADDRESS")
	}
	view.Token = token.String()
	return view, nil
}

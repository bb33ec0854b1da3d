package service

import (
	"context"
	"time"

	"torpor/internal/core/access"
	"torpor/internal/core/fault"
	"torpor/internal/core/state"
	"torpor/internal/machine/ident"
	"torpor/internal/serve/wire"
)

// syncTimeout is how long a call waits for the leader's word, before it goes by this node's own state.
const syncTimeout = 3 * time.Second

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
	syncing, cancel := context.WithTimeout(ctx, syncTimeout)
	defer cancel()
	if _, known := s.Cluster.State().Token(hash); known {
		_, _ = s.Cluster.Sync(syncing) // reads go on without a quorum
	} else {
		// A stranger must not cause writes to the log.
		s.Cluster.Refresh(syncing)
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

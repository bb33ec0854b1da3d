package service

import (
	"cmp"
	"context"
	"slices"
	"time"

	"torpor/internal/core/access"
	"torpor/internal/core/claim"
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
	token, known := s.Cluster.State().Token(hash)
	if known && !token.Expired(time.Now()) {
		_, _ = s.Cluster.Sync(syncing) // reads go on without a quorum
	} else {
		// A stranger must not cause writes to the log.
		s.Cluster.Refresh(syncing)
	}
	token, known = s.Cluster.State().Token(hash)
	if !known {
		return ctx, token.Grant, fault.New(fault.Unauthorized,
			"the token is not one of this cluster's; set TORPOR_TOKEN to the contents of admin.token in a control node's data folder")
	}
	if token.Expired(time.Now()) {
		return ctx, access.Grant{}, expired(token)
	}
	return context.WithValue(ident.WithToken(ctx, secret), callerKey{}, token), token.Grant, nil
}

func expired(token state.Token) error {
	return fault.New(fault.Unauthorized, "the token %s expired at %s; an admin makes another with: torpor token create",
		token.Name, token.ExpiresAt.UTC().Format(time.RFC3339))
}

// WhileValid implements api.Backend.
func (s *Service) WhileValid(ctx context.Context) (context.Context, context.CancelFunc) {
	token := callerOf(ctx)
	ctx, end := context.WithCancelCause(ctx)
	if !token.ExpiresAt.IsZero() {
		// A deadline would pass for the call's timeout.
		timer := time.AfterFunc(time.Until(token.ExpiresAt), func() { end(expired(token)) })
		context.AfterFunc(ctx, func() { timer.Stop() })
	}
	go func() {
		_, err := s.Cluster.Await(ctx, func(now *state.State) bool {
			_, known := now.Token(token.Hash)
			return !known
		})
		if err == nil {
			end(fault.New(fault.Unauthorized, "the token %s was revoked", token.Name))
		}
	}()
	return ctx, func() { end(nil) }
}

// mayChangeEnv returns nil if the caller may set and unset variables of a host that has the variables own.
func mayChangeEnv(ctx context.Context, now *state.State, appName string, own, set []claim.Variable, unset []string) error {
	if len(set)+len(unset) == 0 {
		return nil
	}
	changed := slices.Clone(unset)
	for _, v := range set {
		changed = append(changed, v.Name)
	}
	app, _ := now.App(appName) // the command itself refuses an app that does not exist
	var around access.Surroundings
	for _, id := range app.Builds {
		if build, ok := now.Build(id); ok {
			around.Builds = append(around.Builds, &build.Config)
		}
	}
	// An app has no build until its first rollout has passed.
	if build, ok := now.Build(cmp.Or(app.Build, app.Rollout.Build)); ok {
		around.Allowed = build.Config.CustomerEnv
	}
	// A secret of the app's counts even if the host overrides it, since an unset brings it back.
	kept := slices.DeleteFunc(slices.Clone(own), func(v claim.Variable) bool { return slices.Contains(changed, v.Name) })
	for _, v := range slices.Concat(app.Env, kept) {
		if v.Secret {
			around.Secrets = append(around.Secrets, v.Name)
		}
	}
	for _, name := range changed {
		if err := grantOf(ctx).MaySetVariable(name, around); err != nil {
			return err
		}
	}
	return nil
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

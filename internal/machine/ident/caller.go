package ident

import "context"

type tokenKey struct{}

// WithToken returns a context for work on behalf of the bearer of an API token.
func WithToken(ctx context.Context, token string) context.Context {
	return context.WithValue(ctx, tokenKey{}, token)
}

// TokenOf returns the token that WithToken was given, or "".
func TokenOf(ctx context.Context) string {
	token, _ := ctx.Value(tokenKey{}).(string)
	return token
}

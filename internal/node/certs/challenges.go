package certs

import (
	"context"
	"crypto/tls"
	"fmt"
	"io"
	"net/http"

	"github.com/mholt/acmez/v3"
	"github.com/mholt/acmez/v3/acme"
)

const (
	challengeProtocol = acmez.ACMETLS1Protocol
	challengePath     = "/.well-known/acme-challenge/"
)

// sharedSolver puts a challenge in the store, since the authority may bring it to any edge.
type sharedSolver struct{ *authority }

func (a ACME) challengeKey(name string) string { return a.itemKey("challenge_tokens", name+".json") }

func (s sharedSolver) Present(ctx context.Context, challenge acme.Challenge) error {
	return s.vault.putJSON(ctx, s.challengeKey(challenge.Identifier.Value), challenge)
}

func (s sharedSolver) CleanUp(ctx context.Context, challenge acme.Challenge) error {
	return s.vault.delete(context.WithoutCancel(ctx), s.challengeKey(challenge.Identifier.Value))
}

func (a *authority) challenge(ctx context.Context, name string) (challenge acme.Challenge, err error) {
	if err := a.vault.getJSON(ctx, a.challengeKey(name), &challenge); err != nil {
		return challenge, fmt.Errorf("find the challenge for %s: %w", name, err)
	}
	return challenge, nil
}

// challengeCertificate answers a TLS-ALPN-01 challenge.
func (a *authority) challengeCertificate(ctx context.Context, name string) (*tls.Certificate, error) {
	challenge, err := a.challenge(ctx, name)
	if err != nil {
		return nil, err
	}
	return acmez.TLSALPN01ChallengeCert(challenge)
}

// answerChallenge answers an HTTP-01 challenge, and reports whether r was one.
func (a *authority) answerChallenge(w http.ResponseWriter, r *http.Request, name string) bool {
	if r.Method != http.MethodGet {
		return false
	}
	challenge, err := a.challenge(r.Context(), name)
	if err != nil || r.URL.Path != challenge.HTTP01ResourcePath() {
		return false
	}
	w.Header().Set("Content-Type", "text/plain")
	_, _ = io.WriteString(w, challenge.KeyAuthorization) // the authority reports an answer that it did not get
	return true
}

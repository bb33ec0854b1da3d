// Package certs has the certificates that clients see: the operator's own
// files, and those that edges order by ACME and share through the store.
package certs

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	"torpor/internal/core/names"
	"torpor/internal/core/state"
)

// Cluster is the replicated state, and the way to its leader.
type Cluster interface {
	State() *state.State
	Refresh(context.Context)
	Sync(context.Context) (*state.State, error)
	Leading() bool
	OnLeader(ctx context.Context, ask func(ctx context.Context, leader string) error) error
}

// Source chooses the certificate for each handshake at an edge.
type Source struct {
	Cluster Cluster
	Own     *Files
	// Ordered is nil without an authority.
	Ordered *Ordered
	// OrderWait is how long a handshake waits for an order.
	OrderWait time.Duration
}

// TLSConfig is for the edge's listener.
func (s *Source) TLSConfig() *tls.Config {
	return &tls.Config{GetCertificate: s.certificate, NextProtos: []string{"h2", "http/1.1", challengeProtocol}, MinVersion: tls.VersionTLS12}
}

func (s *Source) certificate(hello *tls.ClientHelloInfo) (*tls.Certificate, error) {
	if hello.ServerName == "" {
		if cert := s.Own.First(); cert != nil {
			return cert, nil
		}
		return nil, errors.New("the client named no host")
	}
	name, valid := names.FromRequest(hello.ServerName)
	validating := slices.Equal(hello.SupportedProtos, []string{challengeProtocol})
	if own := s.Own.covering(name); len(own) > 0 && !validating {
		return own[max(0, slices.IndexFunc(own, func(c *tls.Certificate) bool { return hello.SupportsCertificate(c) == nil }))], nil
	}
	switch {
	case !valid || !known(hello.Context(), s.Cluster, name):
		return nil, fmt.Errorf("no host has the name %.253q", hello.ServerName)
	case !s.mayOrder(name):
		return nil, fmt.Errorf("no certificate is for %s, and none can be ordered", name)
	case validating:
		return s.Ordered.authority.challengeCertificate(hello.Context(), name)
	}
	ctx, cancel := context.WithTimeout(hello.Context(), s.OrderWait)
	defer cancel()
	return s.Ordered.certificate(ctx, name)
}

// known reports whether a host has the name. On a miss it refreshes the state and
// checks again, since the host may have been created a moment ago.
func known(ctx context.Context, cluster Cluster, name string) bool {
	if _, ok := cluster.State().Resolve(name); ok {
		return true
	}
	cluster.Refresh(ctx)
	_, ok := cluster.State().Resolve(name)
	return ok
}

func (s *Source) mayOrder(name string) bool {
	return s.Ordered != nil && s.Ordered.authority.accepts(name)
}

// Secures reports whether name is a host's, and has a certificate or can get one.
func (s *Source) Secures(ctx context.Context, name string) bool {
	return (s.mayOrder(name) || len(s.Own.covering(name)) > 0) && known(ctx, s.Cluster, name)
}

// AnswerChallenge answers r, and reports true, if it is an authority's check of any edge's order for name.
func (s *Source) AnswerChallenge(w http.ResponseWriter, r *http.Request, name string) bool {
	return strings.HasPrefix(r.URL.Path, challengePath) && s.mayOrder(name) && known(r.Context(), s.Cluster, name) &&
		s.Ordered.authority.answerChallenge(w, r, name)
}

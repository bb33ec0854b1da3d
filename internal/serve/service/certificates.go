package service

import (
	"context"
	"strings"
	"time"

	"torpor/internal/core/fault"
	"torpor/internal/core/issuance"
	"torpor/internal/core/names"
	"torpor/internal/node/certs"
	"torpor/internal/serve/wire"
)

// CertificateFailures implements api.Backend.
func (s *Service) CertificateFailures(ctx context.Context) (wire.CertificateFailures, error) {
	list, err := s.Backoffs.List(ctx)
	return describeFailures(list), err
}

// RetryCertificates implements api.Backend.
func (s *Service) RetryCertificates(ctx context.Context, req wire.RetryCertificates) (wire.CertificateFailures, error) {
	name, err := certificateName(req.Name)
	if err != nil {
		return wire.CertificateFailures{}, err
	}
	list, err := s.Backoffs.Forgive(ctx, name)
	if err == nil && name != "" && list.Total == 0 {
		err = fault.New(fault.NotFound, "no order for %s has failed; see: torpor cert failures", name)
	}
	return describeFailures(list), err
}

// certificateName returns the canonical form of a hostname or a wildcard. An empty name stays empty.
func certificateName(spelling string) (string, error) {
	if spelling == "" {
		return "", nil
	}
	domain, wildcard := strings.CutPrefix(spelling, issuance.WildcardPrefix)
	name, err := names.Host(domain)
	if wildcard {
		name = issuance.WildcardPrefix + name
	}
	return name, err
}

func describeFailures(list certs.FailureList) wire.CertificateFailures {
	now := time.Now()
	described := wire.CertificateFailures{Failures: []wire.CertificateFailure{}, Total: list.Total}
	for _, f := range list.Failures {
		described.Failures = append(described.Failures, wire.CertificateFailure{Name: f.Name, Failures: f.Count, Error: f.Error, NextTry: f.NextTry(now).UTC()})
	}
	return described
}

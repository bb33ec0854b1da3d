package certs

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"os"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/caddyserver/certmagic"
	"github.com/libdns/cloudflare"
	"github.com/libdns/gandi"
	"github.com/mholt/acmez/v3/acme"

	"torpor/internal/core/issuance"
)

// recordTTL is the shortest that every provider takes.
const recordTTL = 5 * time.Minute

// DNS says which wildcards to order, and how to meet their challenges.
type DNS struct {
	Wildcards issuance.Wildcards
	// Records adds and removes the TXT records.
	Records certmagic.DNSProvider
	// Resolvers are asked whether a record shows. With none, the machine's resolvers lead to the zone's own servers.
	Resolvers []string
	// Timeout bounds each change of a record, and the wait for it to show.
	Timeout time.Duration
}

// provider is a DNS service, with the variable that has its token. No flag has one, since ps shows flags.
type provider struct {
	variable string
	open     func(token string) certmagic.DNSProvider
}

// providers has only libraries that end a call with its context, and look for credentials nowhere else.
var providers = map[string]provider{
	"cloudflare": {"CLOUDFLARE_DNS_API_TOKEN", func(token string) certmagic.DNSProvider { return &cloudflare.Provider{APIToken: token} }},
	"gandi":      {"GANDI_BEARER_TOKEN", func(token string) certmagic.DNSProvider { return &gandi.Provider{BearerToken: token} }},
}

// ProviderNames lists the DNS services that are built in.
func ProviderNames() string { return strings.Join(slices.Sorted(maps.Keys(providers)), ", ") }

// OpenProvider reads a DNS service's credentials from the environment. It contacts nothing.
func OpenProvider(name string) (certmagic.DNSProvider, error) {
	p, ok := providers[name]
	if !ok {
		return nil, fmt.Errorf("%q is not one of %s; for another service, give --acme-dns-hook", name, ProviderNames())
	}
	token := strings.TrimSpace(os.Getenv(p.variable))
	if token == "" {
		return nil, fmt.Errorf("%s needs the variable %s", name, p.variable)
	}
	return p.open(token), nil
}

// dnsSolver bounds certmagic's solver in time, and keeps credentials out of its errors.
type dnsSolver struct {
	solver  *certmagic.DNS01Solver
	timeout time.Duration
	log     *slog.Logger
}

func newDNSSolver(cfg DNS, log *slog.Logger) *dnsSolver {
	solver := &certmagic.DNS01Solver{DNSManager: certmagic.DNSManager{
		DNSProvider: cfg.Records, TTL: recordTTL, Resolvers: cfg.Resolvers, PropagationTimeout: cfg.Timeout,
	}}
	return &dnsSolver{solver: solver, timeout: cfg.Timeout, log: log}
}

func (s *dnsSolver) Present(ctx context.Context, challenge acme.Challenge) error {
	ctx, cancel := context.WithTimeout(ctx, s.timeout)
	defer cancel()
	if err := s.solver.Present(ctx, challenge); err != nil {
		return errors.New(redact(err.Error()))
	}
	return nil
}

func (s *dnsSolver) Wait(ctx context.Context, challenge acme.Challenge) error {
	if err := s.solver.Wait(ctx, challenge); err != nil {
		return fmt.Errorf("the TXT record %s does not show in DNS (--acme-dns-timeout, --acme-dns-resolvers): %w", challenge.DNS01TXTRecordName(), err)
	}
	return nil
}

// CleanUp logs its error, which acmez drops. A record that stays does not spoil the certificate.
func (s *dnsSolver) CleanUp(ctx context.Context, challenge acme.Challenge) error {
	// acmez also cleans up after a Present that failed, for which certmagic has only this wording.
	if err := s.solver.CleanUp(ctx, challenge); err != nil && !strings.HasPrefix(err.Error(), "no memory of presenting") {
		s.log.Warn("could not remove the TXT record of a challenge", "record", challenge.DNS01TXTRecordName(), "error", redact(err.Error()))
	}
	return nil
}

// credential matches a variable whose name suggests a secret. A shorter value would match ordinary text.
var credential = regexp.MustCompile(`(?is)^([^=]*(?:token|key|secret|pass|credential)[^=]*)=\s*(\S.{4,}\S)\s*$`)

// redact replaces each credential in the environment by its variable's name.
func redact(text string) string {
	for _, variable := range os.Environ() {
		if match := credential.FindStringSubmatch(variable); match != nil {
			text = strings.ReplaceAll(text, match[2], "$"+match[1])
		}
	}
	return text
}

package daemon

import (
	"net/netip"
	"os/exec"
	"slices"
	"strings"
	"time"

	"github.com/spf13/pflag"

	"torpor/internal/core/issuance"
	"torpor/internal/core/names"
	"torpor/internal/node/certs"
	"torpor/internal/serve/cli"
)

const dnsPort = 53

// wildcardOptions are the settings of the certificates that are ordered by DNS challenge.
type wildcardOptions struct {
	domains, resolvers []string
	hook, provider     string
	// dns is complete after check.
	dns certs.DNS
}

func (o *wildcardOptions) addFlags(flags *pflag.FlagSet) {
	o.dns.Timeout = 2 * time.Minute
	flags.StringSliceVar(&o.domains, "acme-wildcard", nil, "`domains` that each get one wildcard certificate, for every name one label below")
	flags.StringVar(&o.hook, "acme-dns-hook", "", "`program` that changes a wildcard's TXT record, called with: present|cleanup FQDN VALUE")
	flags.StringVar(&o.provider, "acme-dns-provider", "", "DNS `service` in place of a program: "+certs.ProviderNames())
	flags.StringSliceVar(&o.resolvers, "acme-dns-resolvers", nil, "`addresses` of the DNS servers that must show the record (default: the zone's own)")
	flags.Var(span(&o.dns.Timeout), "acme-dns-timeout", "how long a change of the record may take, and then the wait for it to show")
}

func (o *wildcardOptions) given() bool {
	return len(o.domains) > 0 || len(o.resolvers) > 0 || o.hook != "" || o.provider != ""
}

func (o *wildcardOptions) check() error {
	switch {
	case !o.given():
		return nil
	case len(o.domains) == 0:
		return cli.Usagef("the --acme-dns-* flags need --acme-wildcard")
	case (o.hook == "") == (o.provider == ""):
		return cli.Usagef("--acme-wildcard needs exactly one of --acme-dns-hook and --acme-dns-provider")
	}
	if err := o.readDomains(); err != nil {
		return err
	}
	if err := o.readResolvers(); err != nil {
		return err
	}
	return o.openRecords()
}

func (o *wildcardOptions) readDomains() error {
	for _, spelling := range o.domains {
		domain, err := names.Host(strings.TrimPrefix(strings.TrimSpace(spelling), issuance.WildcardPrefix))
		if err != nil {
			return cli.Usagef("--acme-wildcard takes domains such as example.com: %v", err)
		}
		if wildcard := issuance.WildcardPrefix + domain; !slices.Contains(o.dns.Wildcards, wildcard) {
			o.dns.Wildcards = append(o.dns.Wildcards, wildcard)
		}
	}
	return nil
}

func (o *wildcardOptions) readResolvers() error {
	for _, spelling := range o.resolvers {
		spelling = strings.TrimSpace(spelling)
		if address, err := netip.ParseAddr(spelling); err == nil {
			spelling = netip.AddrPortFrom(address, dnsPort).String()
		}
		if _, err := netip.ParseAddrPort(spelling); err != nil {
			return cli.Usagef("--acme-dns-resolvers takes addresses such as 192.0.2.1 or 192.0.2.1:53, not %q", spelling)
		}
		o.dns.Resolvers = append(o.dns.Resolvers, spelling)
	}
	return nil
}

func (o *wildcardOptions) openRecords() (err error) {
	if o.provider != "" {
		o.dns.Records, err = certs.OpenProvider(o.provider)
		if err != nil {
			return cli.Usagef("--acme-dns-provider: %v", err)
		}
		return nil
	}
	program, err := exec.LookPath(o.hook)
	if err != nil {
		return cli.Usagef("--acme-dns-hook is one program, with no arguments: %v", err)
	}
	o.dns.Records = certs.Hook(program)
	return nil
}

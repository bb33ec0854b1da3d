package daemon

import (
	"encoding/base64"
	"net/mail"
	"net/url"
	"strings"

	"github.com/spf13/pflag"

	"torpor/internal/core/issuance"
	"torpor/internal/network/pemfile"
	"torpor/internal/node/certs"
	"torpor/internal/serve/cli"
)

// tlsOptions are the settings of the TLS that clients see, at the edge and on the API port.
type tlsOptions struct {
	listen      string
	noRedirect  bool
	certs, keys []string
	dir         string
	acme        certs.ACME
	acmeRoot    string
	limits      issuance.Limits
	wildcards   wildcardOptions
	api         certs.Pair
}

func (o *tlsOptions) addFlags(flags *pflag.FlagSet) {
	flags.StringVar(&o.listen, "listen-tls", "", "`address` on which apps are served over HTTPS (default: none)")
	flags.BoolVar(&o.noRedirect, "no-https-redirect", false, "serve apps on --listen too, instead of redirecting to --listen-tls")
	flags.StringSliceVar(&o.certs, "tls-cert", nil, "PEM `files` of your own certificates, each with its chain; reloaded when they change")
	flags.StringSliceVar(&o.keys, "tls-key", nil, "PEM `files` of their keys, in the same order")
	flags.StringVar(&o.dir, "tls-dir", "", "`folder` of more certificates, each as NAME.crt and NAME.key; new ones need no restart")
	flags.StringVar(&o.acme.Directory, "acme", "", "order certificates from the ACME directory at this `URL`, or from letsencrypt, and accept its terms (default: none)")
	flags.StringVar(&o.acme.Email, "acme-email", "", "contact `address` of the ACME account")
	flags.StringVar(&o.acmeRoot, "acme-ca-cert", "", "PEM `file` of the roots by which to verify the ACME server (default: the system's)")
	flags.StringVar(&o.acme.BindingID, "acme-eab-id", "", "key `id` of an external account binding")
	flags.StringVar(&o.acme.BindingKey, "acme-eab-key", "", "its HMAC `key`; give it as TORPOR_ACME_EAB_KEY, where other users cannot see it")
	o.limits.Orders = issuance.DefaultOrders
	flags.Var(count(&o.limits.Orders), "acme-max-orders", "most orders that all edges together make in three hours")
	flags.Var(count(&o.limits.PerDomain), "acme-max-per-domain", "most new certificates in a week under one registered domain (default: 50 with letsencrypt, else any number)")
	o.wildcards.addFlags(flags)
	flags.StringVar(&o.api.Cert, "api-tls-cert", "", "PEM `file` of a certificate for --api, which then takes plain HTTP only from loopback")
	flags.StringVar(&o.api.Key, "api-tls-key", "", "PEM `file` of its key")
}

func (o *tlsOptions) check() error {
	hasSource := len(o.certs) > 0 || o.dir != "" || o.acme.Directory != ""
	switch {
	case len(o.certs) != len(o.keys):
		return cli.Usagef("give one --tls-key for each --tls-cert, in the same order; there are %d and %d", len(o.keys), len(o.certs))
	case (o.api.Cert == "") != (o.api.Key == ""):
		return cli.Usagef("--api-tls-cert and --api-tls-key go together")
	case o.listen != "" && !hasSource:
		return cli.Usagef("--listen-tls needs certificates: give --acme, --tls-cert or --tls-dir")
	case o.listen == "" && hasSource:
		return cli.Usagef("--acme, --tls-cert and --tls-dir need --listen-tls, such as :443")
	case o.acme.Directory != "":
		return o.checkACME()
	case o.acme != certs.ACME{} || o.acmeRoot != "" || o.wildcards.given():
		return cli.Usagef("the --acme-* flags need --acme")
	}
	return nil
}

func (o *tlsOptions) checkACME() (err error) {
	if o.acme.Directory == "letsencrypt" {
		o.acme.Directory = certs.LetsEncrypt
	}
	if o.acme.Directory == certs.LetsEncrypt && o.limits.PerDomain == 0 {
		o.limits.PerDomain = issuance.LetsEncryptPerDomain
	}
	if at, err := url.Parse(o.acme.Directory); err != nil || at.Scheme != "https" || at.Host == "" {
		return cli.Usagef("--acme is letsencrypt or the https URL of an ACME directory, not %q", o.acme.Directory)
	}
	if parsed, err := mail.ParseAddress(o.acme.Email); o.acme.Email != "" && (err != nil || parsed.Address != o.acme.Email) {
		return cli.Usagef("--acme-email %q is not an address such as ops@example.com", o.acme.Email)
	}
	if (o.acme.BindingID == "") != (o.acme.BindingKey == "") {
		return cli.Usagef("--acme-eab-id and --acme-eab-key go together")
	}
	// Authorities hand the key out in either alphabet, with or without padding.
	o.acme.BindingKey = strings.NewReplacer("+", "-", "/", "_", "=", "").Replace(o.acme.BindingKey)
	if _, err := base64.RawURLEncoding.DecodeString(o.acme.BindingKey); err != nil {
		return cli.Usagef("--acme-eab-key is not in base64; give it as the authority shows it")
	}
	if o.acmeRoot != "" {
		o.acme.Roots, err = pemfile.Roots(o.acmeRoot)
		if err != nil {
			return cli.Usagef("--acme-ca-cert: %v", err)
		}
	}
	return o.wildcards.check()
}

func (o *tlsOptions) pairs() (pairs []certs.Pair) {
	for i, cert := range o.certs {
		pairs = append(pairs, certs.Pair{Cert: strings.TrimSpace(cert), Key: strings.TrimSpace(o.keys[i])})
	}
	return pairs
}

package certs

import (
	"context"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"net"
	"slices"

	"github.com/caddyserver/certmagic"
	"github.com/mholt/acmez/v3"
	"github.com/mholt/acmez/v3/acme"
	"go.uber.org/zap"
)

// LetsEncrypt is the directory of Let's Encrypt.
const LetsEncrypt = certmagic.LetsEncryptProductionCA

const (
	challengeProtocol = acmez.ACMETLS1Protocol
	challengePath     = "/.well-known/acme-challenge/"
)

// ACME names a certificate authority, and the account to have there.
type ACME struct {
	Directory, Email string
	// Roots verify the directory's own certificate. Nil means the system's.
	Roots *x509.CertPool
	// BindingID and BindingKey are an external account binding, if the authority wants one.
	BindingID, BindingKey string
}

// authority is certmagic's issuer alone: its account, orders and challenges.
// The rest of certmagic stays unused, and with it OCSP and every default authority.
type authority struct {
	cache  *certmagic.Cache
	config *certmagic.Config
	issuer *certmagic.ACMEIssuer
}

func newAuthority(of ACME, shared certmagic.Storage, listen *net.TCPAddr) *authority {
	// Each call returns its errors, and certmagic's log would have a line for every bad handshake.
	quiet := zap.NewNop()
	a := &authority{}
	a.cache = certmagic.NewCache(certmagic.CacheOptions{
		GetConfigForCert: func(certmagic.Certificate) (*certmagic.Config, error) { return a.config, nil }, Logger: quiet,
	})
	a.config = certmagic.New(a.cache, certmagic.Config{Storage: shared, Issuers: []certmagic.Issuer{}, Logger: quiet})
	template := certmagic.ACMEIssuer{
		CA: of.Directory, TestCA: of.Directory, Email: of.Email, Agreed: true, TrustedRoots: of.Roots, Logger: quiet,
		// For each challenge certmagic opens a listener, unless the address is taken. The edge has taken this one.
		ListenHost: listen.IP.String(), AltHTTPPort: listen.Port, AltTLSALPNPort: listen.Port,
	}
	if of.BindingID != "" {
		template.ExternalAccount = &acme.EAB{KeyID: of.BindingID, MACKey: of.BindingKey}
	}
	a.issuer = certmagic.NewACMEIssuer(a.config, template)
	a.config.Issuers = []certmagic.Issuer{a.issuer}
	return a
}

// accepts is false for the names, such as those under .localhost, that Let's Encrypt is known to refuse.
func (a *authority) accepts(name string) bool {
	return a.issuer.CA != LetsEncrypt || certmagic.SubjectQualifiesForPublicCert(name)
}

// order returns a new key and its certificate chain, in PEM.
func (a *authority) order(ctx context.Context, name string) ([]byte, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, err
	}
	encoded, err := certmagic.PEMEncodePrivateKey(key)
	if err != nil {
		return nil, err
	}
	request, err := acmez.NewCSR(key, []string{name})
	if err != nil {
		return nil, err
	}
	if err := a.issuer.PreCheck(ctx, []string{name}, false); err != nil {
		return nil, err
	}
	cert, err := a.issuer.Issue(ctx, request)
	if err != nil {
		return nil, err
	}
	return slices.Concat(encoded, cert.Certificate), nil
}

func (a *authority) challengeCertificate(hello *tls.ClientHelloInfo) (*tls.Certificate, error) {
	return a.config.GetCertificate(hello)
}

func (a *authority) close() { a.cache.Stop() }

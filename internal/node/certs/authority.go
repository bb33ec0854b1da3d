package certs

import (
	"context"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/caddyserver/certmagic"
	"github.com/mholt/acmez/v3"
	"github.com/mholt/acmez/v3/acme"

	"torpor/internal/core/issuance"
)

// LetsEncrypt is the directory of Let's Encrypt.
const LetsEncrypt = certmagic.LetsEncryptProductionCA

// maxError bounds the text of a failure, which is stored.
const maxError = 2000

// ACME names a certificate authority, and the account to have there.
type ACME struct {
	Directory, Email string
	// Roots verify the directory's own certificate. Nil means the system's.
	Roots *x509.CertPool
	// BindingID and BindingKey are an external account binding, if the authority wants one.
	BindingID, BindingKey string
}

// authority speaks ACME. It decides nothing about when to order.
type authority struct {
	ACME
	http  *http.Client
	vault *vaultClient
	locks *lockClient
	dns   *dnsSolver
	// alpnFirst is set while TLS-ALPN-01 is the challenge that was last met, as where port 80 is closed.
	alpnFirst atomic.Bool
}

// client is cheap: acmez keeps the directory for all clients, and reads it again twice a day.
func (a *authority) client() *acme.Client {
	return &acme.Client{Directory: a.Directory, HTTPClient: a.http, UserAgent: "Torpor"}
}

// accepts is false for the names, such as those under .localhost, that Let's Encrypt is known to refuse.
func (a ACME) accepts(name string) bool {
	return a.Directory != LetsEncrypt || certmagic.SubjectQualifiesForPublicCert(name)
}

// attempt returns a new key and its certificate chain, in PEM, and what came of the orders.
// The error is the cluster's own, and says nothing about the name. The result then has its text.
func (a *authority) attempt(ctx context.Context, attempt issuance.Attempt, old issued) ([]byte, issuance.Result, error) {
	ctx, refused := watchRefusals(ctx)
	run := &orders{authority: a, name: attempt.Name}
	if attempt.Renews() {
		run.replaces = old.identity()
	}
	bundle, err := run.obtain(ctx, attempt.Challenges())
	if err == nil {
		var fresh issued
		fresh, err = parseBundle(bundle, attempt.Name)
		run.result.Issued = fresh.Life
	}
	if err == nil {
		return bundle, run.result, nil
	}
	result := run.result
	result.Error = strings.ToValidUTF8(fmt.Sprintf("%.*s", maxError, err), "?")
	result.Limited = refused.status == http.StatusTooManyRequests
	if problem, _ := errors.AsType[acme.Problem](err); problem.Type == acme.ProblemTypeRateLimited {
		result.Limited = true
		result.Limit = problem.Detail
	}
	result.Busy = refused.status == http.StatusServiceUnavailable
	result.RetryAfter = refused.until
	if errors.Is(err, errSharing) && result.Invalid == 0 {
		return nil, result, err
	}
	return nil, result, nil
}

// problemOf returns the type of the authority's error, or nothing if err is not one.
func problemOf(err error) string {
	problem, _ := errors.AsType[acme.Problem](err)
	return problem.Type
}

// orders is the state of one attempt.
type orders struct {
	*authority
	name     string
	replaces *x509.Certificate
	result   issuance.Result
}

// obtain offers acmez one challenge at a time, since with more it would make orders that nothing counts.
func (o *orders) obtain(ctx context.Context, challenges []issuance.Challenge) ([]byte, error) {
	if o.alpnFirst.Load() {
		slices.Reverse(challenges)
	}
	var failures []error
	for _, challenge := range challenges {
		bundle, err := o.orderWithRepairs(ctx, challenge)
		if err == nil {
			o.alpnFirst.Store(challenge == issuance.ALPN)
			return bundle, nil
		}
		failures = append(failures, fmt.Errorf("%s: %w", challenge, err))
		// acmez has no type for the error of an authority that lacks the challenge.
		if !isInvalid(err) && !strings.Contains(err.Error(), "no solvers available") {
			break
		}
	}
	// The last error comes first, since it is the one that may name a rate limit.
	slices.Reverse(failures)
	return nil, errors.Join(failures...)
}

// isInvalid reports whether the authority checked a challenge and found it unmet.
func isInvalid(err error) bool {
	problem, _ := errors.AsType[acme.Problem](err)
	_, ofAuthorization := problem.Resource.(acme.Authorization)
	return ofAuthorization
}

// orderWithRepairs orders again if the authority has forgotten the account, or will not have the old certificate replaced.
func (o *orders) orderWithRepairs(ctx context.Context, challenge issuance.Challenge) ([]byte, error) {
	bundle, err := o.order(ctx, challenge)
	switch problem := problemOf(err); {
	case problem == acme.ProblemTypeAccountDoesNotExist:
		if err := o.forgetAccount(ctx); err != nil {
			return nil, err
		}
	case problem == "", problem == acme.ProblemTypeRateLimited, o.replaces == nil, isInvalid(err), refusalOf(ctx).status != 0:
		return bundle, err
	}
	// Only the account that ordered a certificate may replace it.
	o.replaces = nil
	return o.order(ctx, challenge)
}

func (o *orders) order(ctx context.Context, challenge issuance.Challenge) ([]byte, error) {
	client := acmez.Client{Client: o.client(), ChallengeSolvers: map[string]acmez.Solver{string(challenge): o.solver(challenge)}}
	account, err := o.account(ctx, client.Client)
	if err != nil {
		return nil, err
	}
	directory, err := client.GetDirectory(ctx)
	if err != nil {
		return nil, err
	}
	key, encoded, err := newKey()
	if err != nil {
		return nil, err
	}
	request, err := acmez.NewCSR(key, []string{o.name})
	if err != nil {
		return nil, err
	}
	params, err := acmez.OrderParametersFromCSR(account, request)
	if err != nil {
		return nil, err
	}
	if directory.RenewalInfo != "" {
		params.Replaces = o.replaces
	}
	o.result.Orders++
	chains, err := client.ObtainCertificate(ctx, params)
	if isInvalid(err) {
		o.result.Invalid++
	}
	if err != nil {
		return nil, err
	}
	if len(chains) == 0 {
		return nil, errors.New("the authority sent no certificate")
	}
	return slices.Concat(encoded, chains[0].ChainPEM), nil
}

func (a *authority) solver(challenge issuance.Challenge) acmez.Solver {
	if challenge == issuance.DNS {
		return a.dns
	}
	return sharedSolver{a}
}

// newKey returns a key, also in PEM.
func newKey() (*ecdsa.PrivateKey, []byte, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, nil, err
	}
	encoded, err := certmagic.PEMEncodePrivateKey(key)
	return key, encoded, err
}

// window asks the authority when to renew a certificate. An authority without ARI gives the zero value.
func (a *authority) window(ctx context.Context, of issued) (issuance.Window, error) {
	ctx, refused := watchRefusals(ctx)
	info, err := a.client().GetRenewalInfo(ctx, of.identity())
	if errors.Is(err, acme.ErrUnsupported) {
		return issuance.Window{}, nil
	}
	window := issuance.Window{Start: info.SuggestedWindow.Start, End: info.SuggestedWindow.End, RetryAfter: refused.until}
	if info.RetryAfter != nil {
		window.RetryAfter = *info.RetryAfter
	}
	return window, err
}

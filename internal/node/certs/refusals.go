package certs

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"net/http"
	"strconv"
	"time"
)

const requestTimeout = 30 * time.Second

// refusal is the authority's 429 or 503, whose Retry-After acmez leaves out of its errors.
type refusal struct {
	status int
	until  time.Time
}

type refusalKey struct{}

// watchRefusals returns a context for requests that are made one after another, and the place of their refusal.
func watchRefusals(ctx context.Context) (context.Context, *refusal) {
	refused := &refusal{}
	return context.WithValue(ctx, refusalKey{}, refused), refused
}

func refusalOf(ctx context.Context) *refusal { return ctx.Value(refusalKey{}).(*refusal) }

// obedient notes each refusal, and keeps acmez from repeating a request before the time that one names.
type obedient struct{ next http.RoundTripper }

func newTransport(roots *x509.CertPool) *http.Transport {
	return &http.Transport{
		Proxy: http.ProxyFromEnvironment, TLSClientConfig: &tls.Config{RootCAs: roots}, ForceAttemptHTTP2: true, IdleConnTimeout: time.Minute,
	}
}

func (o obedient) RoundTrip(r *http.Request) (*http.Response, error) {
	refused := refusalOf(r.Context())
	if time.Now().Before(refused.until) {
		return nil, fmt.Errorf("the authority answered %d, and wants no request before %s", refused.status, refused.until.UTC().Format(time.RFC3339))
	}
	response, err := o.next.RoundTrip(r)
	if err != nil {
		return nil, err
	}
	*refused = refusal{}
	if response.StatusCode == http.StatusTooManyRequests || response.StatusCode == http.StatusServiceUnavailable {
		*refused = refusal{response.StatusCode, retryAfter(response.Header.Get("Retry-After"), time.Now())}
	}
	return response, nil
}

// retryAfter reads seconds or a date, and returns the zero time for anything else.
func retryAfter(header string, now time.Time) time.Time {
	if seconds, err := strconv.ParseUint(header, 10, 32); err == nil {
		return now.Add(time.Duration(seconds) * time.Second)
	}
	date, _ := http.ParseTime(header)
	return date
}

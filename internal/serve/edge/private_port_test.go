package edge

import (
	"cmp"
	"fmt"
	"net/http"
	"net/netip"
	"strings"
	"testing"

	"torpor/internal/network/admission"
)

func TestURLsWithTheAppsOwnPortLeadBackToTheEdge(t *testing.T) {
	const plain, mapped, secure = "http://app.test", "http://app.test:8080", "https://app.test"
	near, far := newRelayWith(t, func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set(r.Header.Get("Field"), r.Header.Get("Value"))
	}, Options{TrustedProxies: []netip.Prefix{netip.MustParsePrefix("127.0.0.0/8")}})
	for _, c := range []struct {
		port                       int
		client, field, value, want string // an empty want means no change
	}{
		{24680, mapped, "Location", "http://app.test:24680/a%2Fb//c?d=e f#g", mapped + "/a%2Fb//c?d=e f#g"},
		{24680, plain, "Location", "HTTP://APP.test:24680", "HTTP://app.test"},
		{24680, secure, "Location", "http://app.test:24680?x", secure + "?x"},
		{24680, mapped, "Location", "//app.test:24680/", "//app.test:8080/"},
		{24680, mapped, "Location", "https://app.test:24680/", secure + "/"},
		{24680, mapped, "Location", "http://own.test:24680/", "http://own.test:8080/"},
		{24680, secure, "Location", "http://127.0.0.1:24680/", secure + "/"},
		{24680, mapped, "Location", "http://localhost:24680/", mapped + "/"},
		{24680, mapped, "Location", "http://[::1]:24680/", mapped + "/"},
		{24680, mapped, "Content-Location", "http://0.0.0.0:24680/a", mapped + "/a"},
		{24680, mapped, "Refresh", "0; URL='http://app.test:24680/a'", "0; URL='" + mapped + "/a'"},
		{24680, mapped, "Refresh", "5;url=http://localhost:24680", "5;url=" + mapped},
		{24680, plain, "Link", "<http://app.test:24680/2>; rel=next, <//app.test:24680/9>", "<http://app.test/2>; rel=next, <//app.test/9>"},
		{80, mapped, "Location", "http://app.test/a", mapped + "/a"},
		{80, secure, "Location", "http://app.test:80/a", secure + "/a"},
		{80, secure, "Location", "http://localhost/a", secure + "/a"},

		{80, mapped, "Location", "https://app.test/a", ""},
		{80, plain, "Location", "http://app.test/a", ""},
		{8080, mapped, "Location", "https://app.test:8080/a", ""},
		{24680, mapped, "Location", "http://app.test:9000/", ""},
		{24680, mapped, "Location", "http://other.test:24680/", ""},
		{24680, mapped, "Location", "http://app.test:24680@other.test/", ""},
		{24680, mapped, "Location", "/login?next=http://app.test:24680/", ""},
		{3000, mapped, "Location", "http://localhost:3000/callback?code=1&state=2", ""},
		{0, mapped, "Location", "http://localhost/", ""},
	} {
		far.queue.Open(admission.Target{Transport: far.target.Transport, Host: "own.test", Port: c.port})
		scheme, authority, _ := strings.Cut(c.client, "://")
		res := near.send(head("GET /", "X-Forwarded-Proto: "+scheme, "X-Forwarded-Host: "+authority, "Field: "+c.field, "Value: "+c.value)).reply()
		equal(t, fmt.Sprint(c), res.Header.Get(c.field), cmp.Or(c.want, c.value))
	}
}

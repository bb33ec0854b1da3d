package edge

import (
	"context"
	"net"
	"net/http"
	"strconv"
	"strings"
)

// Certificates answers the edge's questions about hostnames, outside a TLS handshake.
type Certificates interface {
	// Secures reports whether name is a host's, and is served over TLS.
	Secures(ctx context.Context, name string) bool
	// AnswerChallenge answers r, and reports true, if it is a certificate authority's check.
	AnswerChallenge(w http.ResponseWriter, r *http.Request, name string) bool
}

// HTTPS describes the edge's TLS listener. It is zero if there is none.
type HTTPS struct {
	Certificates Certificates
	Port         int
	// Redirect sends plain HTTP requests to Port.
	Redirect bool
}

// answersChallenge also answers over TLS, since a proxy in front may have redirected the authority.
func (v *visit) answersChallenge(host string) bool {
	if certs := v.server.https.Certificates; certs == nil || !certs.AnswerChallenge(v.w, v.r, host) {
		return false
	}
	v.status = http.StatusOK
	return true
}

func (v *visit) needsHTTPS(host string) bool {
	if !v.server.https.Redirect || v.r.TLS != nil {
		return false
	}
	// Each proxy of a chain may add to the list, and the first met the client.
	scheme, _, _ := strings.Cut(v.r.Header.Get("X-Forwarded-Proto"), ",")
	if _, trusted := v.server.peer(v.r.RemoteAddr); trusted && isSecure(strings.TrimSpace(scheme)) {
		return false
	}
	return v.server.https.Certificates.Secures(v.r.Context(), host)
}

// isSecure accepts wss too, which some proxies report for a WebSocket.
func isSecure(scheme string) bool {
	return strings.EqualFold(scheme, "https") || strings.EqualFold(scheme, "wss")
}

func (v *visit) redirect(host string) {
	if port := v.securePort(); port != 443 {
		host += ":" + strconv.Itoa(port)
	}
	target := verbatimURL(v.r).RequestURI()
	if !strings.HasPrefix(target, "/") {
		target = "/"
	}
	v.body.answerExpect(false)
	v.w.Header().Set("Location", "https://"+host+target)
	v.answer(http.StatusPermanentRedirect, "This host is served over HTTPS.")
}

// securePort is where this client finds the TLS listener. A client that asked for port 80
// and arrived at another has come through a port mapping, and goes to 443 likewise.
func (v *visit) securePort() int {
	_, asked, _ := strings.Cut(v.r.Host, ":")
	local, _ := v.r.Context().Value(http.LocalAddrContextKey).(*net.TCPAddr)
	if (asked == "" || asked == "80") && local != nil && local.Port != 80 {
		return 443
	}
	return v.server.https.Port
}

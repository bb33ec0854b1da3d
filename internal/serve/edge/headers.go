package edge

import (
	"net/http"
	"net/netip"
	"slices"
	"strings"

	"golang.org/x/net/http/httpguts"
)

var (
	// An empty User-Agent keeps net/http from adding its own.
	noUserAgent = []string{""}
	schemeHTTP  = []string{"http"}
	schemeHTTPS = []string{"https"}
)

// rewriteHeader turns the client's header into the one that the app gets.
func (v *visit) rewriteHeader() {
	h := v.r.Header
	if v.r.ProtoMajor == 1 && v.body == nil {
		v.upgrade = upgradeOf(h)
	}
	if httpguts.HeaderValuesContainsToken([]string{v.upgrade}, "h2c") {
		// Requests inside such a tunnel would reach the app with unchecked headers.
		v.upgrade = ""
	}
	wantsTrailers := httpguts.HeaderValuesContainsToken(h["Te"], "trailers")
	dropPrivate(h)
	if wantsTrailers {
		h.Set("Te", "trailers")
	}
	if v.upgrade != "" {
		h.Set("Connection", "Upgrade")
		h.Set("Upgrade", v.upgrade)
	}
	if h["User-Agent"] == nil {
		h["User-Agent"] = noUserAgent
	}
	if !v.server.ingress {
		v.setForwarded(h)
	}
}

func (v *visit) setForwarded(h http.Header) {
	peer, trusted := v.server.peer(v.r.RemoteAddr)
	if !trusted {
		for name := range h {
			if claimsOrigin(name) {
				delete(h, name)
			}
		}
	}
	if chain := h["X-Forwarded-For"]; len(chain) > 0 {
		peer = strings.Join(chain, ", ") + ", " + peer
	}
	h["X-Forwarded-For"] = []string{peer}
	if h["X-Forwarded-Host"] == nil {
		h["X-Forwarded-Host"] = []string{v.r.Host}
	}
	if h["X-Forwarded-Proto"] == nil {
		h["X-Forwarded-Proto"] = schemeHTTP
		if v.r.TLS != nil {
			h["X-Forwarded-Proto"] = schemeHTTPS
		}
	}
}

// unknownPeer stands for an address that cannot be parsed.
const unknownPeer = "unknown"

// peer returns the IP address in remote, and whether it is a trusted proxy's.
func (s *Server) peer(remote string) (address string, trusted bool) {
	addrPort, err := netip.ParseAddrPort(remote)
	if err != nil {
		return unknownPeer, false
	}
	addr := addrPort.Addr().Unmap().WithZone("")
	return addr.String(), slices.ContainsFunc(s.trusted, func(p netip.Prefix) bool { return p.Contains(addr) })
}

// claimsOrigin reports whether a header says where a request came from. CGI and
// WSGI read an underscore as a hyphen, so that spelling counts too.
func claimsOrigin(name string) bool {
	name = strings.ReplaceAll(name, "_", "-")
	return hasPrefixFold(name, "X-Forwarded-") || strings.EqualFold(name, "Forwarded") || strings.EqualFold(name, "X-Real-Ip")
}

// dropPrivate removes the headers that belong to one hop, and Torpor's own,
// which neither a client nor an app may set.
func dropPrivate(h http.Header) {
	for _, value := range h["Connection"] {
		for name := range strings.SplitSeq(value, ",") {
			h.Del(strings.TrimSpace(name))
		}
	}
	for name := range h {
		if isPrivate(name) {
			delete(h, name)
		}
	}
}

// dropForgedTrailers keeps out of a request's trailer what a client may not put
// in its header, since some servers merge the two.
func dropForgedTrailers(trailer http.Header) {
	for name := range trailer {
		if isPrivate(name) || claimsOrigin(name) {
			delete(trailer, name)
		}
	}
}

func isPrivate(name string) bool {
	switch name {
	case "Connection", "Keep-Alive", "Proxy-Connection", "Proxy-Authenticate", "Proxy-Authorization",
		"Te", "Trailer", "Transfer-Encoding", "Upgrade":
		return true
	}
	return hasPrefixFold(name, "Torpor-") || hasPrefixFold(name, "Torpor_")
}

func upgradeOf(h http.Header) string {
	if !httpguts.HeaderValuesContainsToken(h["Connection"], "Upgrade") {
		return ""
	}
	return h.Get("Upgrade")
}

func isEventStream(h http.Header) bool {
	return slices.ContainsFunc(h["Content-Type"], func(value string) bool {
		return hasPrefixFold(value, "text/event-stream")
	})
}

func headerSize(r *http.Request) int {
	size := len(r.Method) + len(r.RequestURI) + len(r.Host)
	for name, values := range r.Header {
		for _, value := range values {
			size += len(name) + len(value) + len(": \r\n")
		}
	}
	return size
}

func hasPrefixFold(s, prefix string) bool {
	return len(s) >= len(prefix) && strings.EqualFold(s[:len(prefix)], prefix)
}

package edge

import (
	"cmp"
	"net/http"
	"net/netip"
	"slices"
	"strings"
	"time"

	"torpor/internal/core/names"
	"torpor/internal/serve/edge/accesslog"
)

// beginEntry runs before the request's header is rewritten for the app.
func (v *visit) beginEntry() *accesslog.Entry {
	host, named := names.FromRequest(v.r.Host)
	if !named {
		host = v.r.Host
	}
	return v.server.accessLog.Begin(v.r, host, v.server.clientAddress(v.r), v.request.Arrived)
}

func (v *visit) endEntry(entry *accesslog.Entry) {
	entry.Status = cmp.Or(v.status, statusClientGone)
	entry.BytesIn, entry.BytesOut = v.client.traffic.in.Load(), v.client.traffic.out.Load()
	if v.r.Method == http.MethodHead {
		// net/http takes a body for such a request, and sends none.
		entry.BytesOut = 0
	}
	entry.Duration = accesslog.MillisOf(time.Since(v.request.Arrived))
	entry.Woke, entry.Held = v.waited, accesslog.MillisOf(v.held)
	entry.Reason, entry.Build = v.w.Header().Get("Torpor-Reason"), v.w.Header().Get("Torpor-Build")
	v.server.accessLog.End(entry)
}

// clientAddress returns the nearest address that is no trusted proxy's. What X-Forwarded-For has before it is that client's own claim.
func (s *Server) clientAddress(r *http.Request) string {
	address, trusted := s.peer(r.RemoteAddr)
	if !trusted {
		return address
	}
	for _, hop := range slices.Backward(strings.Split(strings.Join(r.Header["X-Forwarded-For"], ","), ",")) {
		hop = strings.TrimSpace(hop)
		if bare, err := netip.ParseAddr(hop); err == nil {
			hop = netip.AddrPortFrom(bare, 0).String()
		}
		earlier, trusted := s.peer(hop)
		if earlier == unknownPeer {
			break
		}
		address = earlier
		if !trusted {
			break
		}
	}
	return address
}

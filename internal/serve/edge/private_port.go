package edge

import (
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"regexp"
	"strconv"
	"strings"

	"torpor/internal/core/names"
	"torpor/internal/network/admission"
)

// urlFields has the fields that send a client to a URL. The first group of each pattern is an absolute URL.
var urlFields = []struct {
	name string
	url  *regexp.Regexp
}{
	{"Location", regexp.MustCompile(`(?i)^((?:https?:)?//.*)`)},
	{"Content-Location", regexp.MustCompile(`(?i)^((?:https?:)?//.*)`)},
	{"Refresh", regexp.MustCompile(`(?i)^[\d.]*[;,\s]+(?:url\s*=\s*)?['"]?((?:https?:)?//[^'"]*)`)},
	{"Link", regexp.MustCompile(`(?i)<((?:https?:)?//[^>]*)>`)},
}

// hidePrivatePort points the URLs in which the app names its own port back at the edge.
func (v *visit) hidePrivatePort(h http.Header, target admission.Target) {
	for _, field := range urlFields {
		for i, value := range h[field.name] {
			h[field.name][i] = field.url.ReplaceAllStringFunc(value, func(match string) string {
				at := field.url.FindStringSubmatchIndex(match)
				return match[:at[2]] + v.publicURL(match[at[2]:at[3]], target) + match[at[3]:]
			})
		}
	}
}

// publicURL changes only the scheme and the authority, and leaves the rest as the app spelled it.
func (v *visit) publicURL(text string, target admission.Target) string {
	scheme, rest, _ := strings.Cut(text, "//")
	end := strings.IndexAny(rest+"/", "/?#")
	named, rest := url.URL{Host: rest[:end]}, rest[end:]
	secure := strings.EqualFold(scheme, "https:")
	port := named.Port()
	if port == "" && strings.EqualFold(scheme, "http:") {
		port = "80"
	}
	public := url.URL{Host: firstOf(v.r.Header, "X-Forwarded-Host")}
	if port != strconv.Itoa(target.Port) || public.Host == "" || strings.EqualFold(named.Host, public.Host) {
		return text
	}

	hostname := public.Hostname()
	name, _ := names.FromRequest(named.Host)
	switch {
	case strings.EqualFold(named.Hostname(), hostname):
	case isLoopback(named.Hostname()) && !isAuthorization(rest):
	case name != "" && (name == target.Host || name == v.request.Host):
		hostname = named.Hostname()
	default:
		return text
	}
	port = public.Port()
	switch {
	case isSecure(firstOf(v.r.Header, "X-Forwarded-Proto")):
		scheme = "https:"
	case secure:
		// The app sends a plain client to HTTPS, which is not on the port that the client used.
		port = ""
	}
	return scheme + "//" + strings.TrimSuffix(net.JoinHostPort(hostname, port), ":") + rest
}

// firstOf returns what the first proxy of a chain, which met the client, put in a field.
func firstOf(h http.Header, name string) string {
	first, _, _ := strings.Cut(h.Get(name), ",")
	return strings.TrimSpace(first)
}

func isLoopback(hostname string) bool {
	addr, err := netip.ParseAddr(hostname)
	if err != nil {
		return strings.EqualFold(hostname, "localhost")
	}
	return addr.IsLoopback() || addr.IsUnspecified()
}

var authorizationParameter = regexp.MustCompile(`[?&#](code|state)=`)

// isAuthorization reports whether a URL carries an OAuth response. On the loopback,
// that is meant for a program on the client's own machine, which may use the same port as the app.
func isAuthorization(pathAndQuery string) bool {
	return authorizationParameter.MatchString(pathAndQuery)
}

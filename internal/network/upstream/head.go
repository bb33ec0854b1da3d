package upstream

import (
	"bufio"
	"net/http"
	"strings"

	"golang.org/x/net/http/httpguts"
)

// writePlain writes a GET or HEAD that needs none of Request.Write's escaping, sorting or framing,
// in a fraction of its time. For any other request it writes nothing, and reports false.
func writePlain(w *bufio.Writer, req *http.Request) bool {
	if !isPlain(req) {
		return false
	}
	// The writer keeps its first error for Flush.
	write := func(parts ...string) {
		for _, part := range parts {
			_, _ = w.WriteString(part)
		}
	}
	write(req.Method, " ", req.URL.Opaque)
	if req.URL.RawQuery != "" || req.URL.ForceQuery {
		write("?", req.URL.RawQuery)
	}
	write(" HTTP/1.1\r\nHost: ", req.Host, "\r\n")
	for name, values := range req.Header {
		for _, value := range values {
			if value != "" || name != "User-Agent" {
				write(name, ": ", value, "\r\n")
			}
		}
	}
	write("\r\n")
	return true
}

func isPlain(req *http.Request) bool {
	u := req.URL
	switch {
	case req.Method != http.MethodGet && req.Method != http.MethodHead, req.Body != nil, req.Close, req.ContentLength != 0:
		return false
	case len(req.TransferEncoding) > 0, len(req.Header["User-Agent"]) != 1:
		return false
	case !strings.HasPrefix(u.Opaque, "/") || strings.HasPrefix(u.Opaque, "//") || !isVisible(u.Opaque) || !isVisible(u.RawQuery):
		return false
	case req.Host == "" || req.Host[0] == '[' || !httpguts.ValidHostHeader(req.Host):
		return false
	}
	for name, values := range req.Header {
		if isWrittenByNetHTTP(name) || !httpguts.ValidHeaderFieldName(name) {
			return false
		}
		for _, value := range values {
			if !httpguts.ValidHeaderFieldValue(value) {
				return false
			}
		}
	}
	return true
}

// isWrittenByNetHTTP reports whether Request.Write takes the field from the request, and not from its header map.
func isWrittenByNetHTTP(name string) bool {
	switch name {
	case "Host", "Content-Length", "Transfer-Encoding", "Trailer":
		return true
	}
	return false
}

func isVisible(text string) bool {
	for i := range len(text) {
		if text[i] <= ' ' || text[i] >= 0x7f {
			return false
		}
	}
	return true
}

package accesslog

import (
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"time"
)

// The most bytes that are kept of what a client sends, which bounds both a line and the queue.
const (
	maxName   = 255
	maxHeader = 512
	maxPath   = 2048
)

// Entry is one request, and one line of the log.
type Entry struct {
	// Time is when the request's header had arrived.
	Time      time.Time `json:"time"`
	Host      string    `json:"host"`
	Client    string    `json:"client"`
	Method    string    `json:"method"`
	Path      string    `json:"path"`
	Query     string    `json:"query,omitempty"`
	Protocol  string    `json:"protocol"`
	TLS       bool      `json:"tls"`
	Status    int       `json:"status"`
	BytesIn   int64     `json:"bytes_in"`
	BytesOut  int64     `json:"bytes_out"`
	Duration  Millis    `json:"duration_ms"`
	Woke      bool      `json:"woke"`
	Held      Millis    `json:"held_ms,omitempty"`
	Reason    string    `json:"reason,omitempty"`
	Build     string    `json:"build,omitempty"`
	UserAgent string    `json:"user_agent,omitempty"`
	Referer   string    `json:"referer,omitempty"`
}

// Millis is a span of time in milliseconds.
type Millis float64

// MillisOf is exact to the microsecond.
func MillisOf(span time.Duration) Millis { return Millis(span.Microseconds()) / 1000 }

// Begin returns a request's entry, with what the client sent. The caller fills in the rest and hands it to End.
func (l *Log) Begin(r *http.Request, host, client string, arrived time.Time) *Entry {
	l.unfinished.Add(1)
	entry := &Entry{
		Time: arrived.UTC(), Host: plain(host, maxName), Client: client,
		Method: plain(r.Method, maxName), Path: plain(r.URL.EscapedPath(), maxPath), Protocol: plain(r.Proto, maxName), TLS: r.TLS != nil,
		UserAgent: plain(r.UserAgent(), maxHeader), Referer: plain(originOf(r.Referer()), maxHeader),
	}
	if l.opts.Queries {
		entry.Query = plain(r.URL.RawQuery, maxPath)
	}
	return entry
}

// originOf keeps only the scheme and the host of a URL, since the rest may be another site's secret.
func originOf(referer string) string {
	parsed, err := url.Parse(referer)
	if err != nil || parsed.Host == "" {
		return ""
	}
	return parsed.Scheme + "://" + parsed.Host
}

// plain returns a copy of the start of text in printable ASCII, with other bytes as in a URL.
// JSON alone would let through characters that a terminal obeys.
func plain(text string, limit int) string {
	var out strings.Builder
	out.Grow(min(len(text), limit))
	for i := range len(text) {
		switch c := text[i]; {
		case out.Len() >= limit:
			return out.String() + "..."
		case c < ' ' || c > '~':
			fmt.Fprintf(&out, "%%%02X", c)
		default:
			out.WriteByte(c)
		}
	}
	return out.String()
}

package edge

import (
	"net/http"
	"strings"
	"testing"
	"time"

	"torpor/internal/core/config"
	"torpor/internal/network/admission"
)

const browser = "Accept: text/html,application/xhtml+xml,*/*;q=0.8"

func TestOnlyBrowsersGetPagesAndTheHeadersStay(t *testing.T) {
	own := config.Pages{Stopped: config.Page{HTML: "own stopped"}, Failed: config.Page{HTML: "own failed"}}
	pages := Pages{UnknownHost: "own unknown", Of: func(string) config.Pages { return own }}
	g := newRigWith(t, nil, Options{Pages: pages}, admission.Limits{})
	client := newClient(t, 1)
	for reason, want := range map[string]string{
		"stopped": "own stopped", "wake-failed": "own failed", "crashed": "own failed", "fenced": "maintenance", "too-many-awake": "unavailable",
	} {
		g.queue.Refuse(admission.Refusal{Reason: reason, RetryAfter: 7 * time.Second})
		page := g.getWith(client, "/", browser)
		text := page.text()
		equal(t, reason+" has its page", strings.Contains(text, want) && !strings.Contains(text, "--max"), true)
		equal(t, "the status", page.StatusCode, http.StatusServiceUnavailable)
		equal(t, "the headers", page.Header.Get("Torpor-Reason")+" "+page.Header.Get("Retry-After"), reason+" 7")
		equal(t, "the type", page.Header.Get("Content-Type"), "text/html; charset=utf-8")
		for _, other := range []string{"Accept: */*", "Accept: application/json, text/html;q=0"} {
			equal(t, other, g.getWith(client, "/", other).text(), reason+": "+explanations[reason]+"\n")
		}
	}
	unknown := g.send("GET / HTTP/1.1\r\nHost: other.test\r\n" + browser + "\r\n\r\n").reply()
	equal(t, "the status", unknown.StatusCode, http.StatusNotFound)
	equal(t, "the page", unknown.text(), "own unknown")
}

func TestTheDefaultPageEscapesTheName(t *testing.T) {
	g := newRigWith(t, nil, Options{}, admission.Limits{})
	text := g.send("GET / HTTP/1.1\r\nHost: a&b'c\r\n" + browser + "\r\n\r\n").reply().text()
	if !strings.Contains(text, "a&amp;b&#39;c · 404 Not Found") {
		t.Error(text)
	}
}

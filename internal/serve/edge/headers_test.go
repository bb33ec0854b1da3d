package edge

import (
	"io"
	"net/http"
	"net/netip"
	"strings"
	"testing"

	"torpor/internal/network/admission"
)

func TestPathsAndQueriesReachTheAppAsTheyWereSpelled(t *testing.T) {
	g := newRig(t, func(w http.ResponseWriter, r *http.Request) { say(w, r.RequestURI) })
	for _, target := range []string{
		"/", "//", "//a//b", "/a%2Fb", "/a%2fb/../c/./", "//a%2Fb|c", "//é", "/é{x}", "/%41", "/?", "//?",
		"/a?x=1;y=2&z=%zz", "/a?b?c=//", "/a:b@c", "//" + strings.Repeat("|", 9000),
	} {
		equal(t, "GET", g.send(head("GET "+target)).reply().text(), target)
		equal(t, "POST", g.send(head("POST "+target, "Content-Length: 1")+"x").reply().text(), target)
	}
	equal(t, "absolute form", g.send(head("GET http://app.test//a%2Fb?q")).reply().text(), "//a%2Fb?q")
	res := g.get(newClient(t, 2), "//a%2Fb?x=1;y")
	equal(t, "protocol", res.Proto, "HTTP/2.0")
	equal(t, "HTTP/2", res.text(), "//a%2Fb?x=1;y")
}

func TestEverySpellingOfANameReachesTheHostAndIsKept(t *testing.T) {
	g := newRig(t, func(w http.ResponseWriter, r *http.Request) { say(w, r.Host) })
	for _, name := range []string{"APP.Test", "app.test:8080", "app.test.", "App.test.:1"} {
		equal(t, "Host", g.send("GET / HTTP/1.1\r\nHost: "+name+"\r\n\r\n").reply().text(), name)
	}
}

func showHeader(w http.ResponseWriter, r *http.Request) { _ = r.Header.Write(w) }

func TestOnlyATrustedProxyMaySayWhereARequestCameFrom(t *testing.T) {
	request := head("GET /", "X-Forwarded-For: 192.0.2.1", "X-Forwarded-For: 192.0.2.2", "X-Forwarded-Proto: https",
		"X-Forwarded-Host: front.test", "X_Forwarded_For: 192.0.2.3", "Forwarded: for=192.0.2.4", "X-Real-IP: 192.0.2.5")
	for trusted, want := range map[string]string{
		"192.0.2.0/24": "X-Forwarded-For: 127.0.0.1\r\nX-Forwarded-Host: app.test\r\nX-Forwarded-Proto: http\r\n",
		"127.0.0.0/8": "Forwarded: for=192.0.2.4\r\nX-Forwarded-For: 192.0.2.1, 192.0.2.2, 127.0.0.1\r\n" +
			"X-Forwarded-Host: front.test\r\nX-Forwarded-Proto: https\r\nX-Real-Ip: 192.0.2.5\r\nX_forwarded_for: 192.0.2.3\r\n",
	} {
		opts := Options{TrustedProxies: []netip.Prefix{netip.MustParsePrefix(trusted)}}
		g := newRigWith(t, serveApp(t, showHeader), opts, admission.Limits{})
		equal(t, "trusting "+trusted, g.send(request).reply().text(), want)
	}
}

func TestAClientCannotPassOnTorporOrHopHeaders(t *testing.T) {
	got := newRig(t, showHeader).send(head("GET /", "torpor-build: x", "Torpor_Wake: 1", "Keep-Alive: 5", "Hop: 1",
		"Connection: Hop, X-Forwarded-For, Upgrade", "Upgrade: h2c", "Proxy-Authorization: x", "Kept: 1")).reply().text()
	equal(t, "header", got, "Kept: 1\r\nX-Forwarded-For: 127.0.0.1\r\nX-Forwarded-Host: app.test\r\nX-Forwarded-Proto: http\r\n")
}

func TestAnAppCannotForgeTorporHeaders(t *testing.T) {
	g := newRig(t, scripted("HTTP/1.1 103 Early Hints\r\nLink: </a>\r\nTorpor-Wake: 1\r\n\r\n"+
		"HTTP/1.1 200 OK\r\nTorpor-Build: x\r\nTorpor-Reason: fenced\r\nTorpor-Wake: 1\r\nDate: then\r\n"+
		"Set-Cookie: a\r\nSet-Cookie: b\r\nTransfer-Encoding: chunked\r\n\r\n6\r\n<html>\r\n0\r\nTorpor-Build: x\r\n\r\n"))
	got, err := io.ReadAll(g.send(head("GET /", "Connection: close")))
	check(t, err)
	equal(t, "response", string(got), "HTTP/1.1 103 Early Hints\r\nLink: </a>\r\n\r\n"+
		"HTTP/1.1 200 OK\r\nDate: then\r\nSet-Cookie: a\r\nSet-Cookie: b\r\nTorpor-Build: b1\r\n"+
		"Connection: close\r\nTransfer-Encoding: chunked\r\n\r\n6\r\n<html>\r\n0\r\n\r\n")
}

func TestTrailersTravelBothWaysWithoutForgedOnes(t *testing.T) {
	overBothProtocols(t, func(t *testing.T, client *http.Client) {
		g := newRig(t, func(w http.ResponseWriter, r *http.Request) {
			_, _ = io.Copy(io.Discard, r.Body)
			w.Header().Set("Trailer", "Announced")
			_ = r.Trailer.Write(w)
			w.Header().Set("Announced", "1")
			w.Header().Set(http.TrailerPrefix+"Surprise", "2")
		})
		req := g.request(http.MethodPost, "/", io.MultiReader(strings.NewReader("body")))
		req.Trailer = http.Header{"Sum": {"7"}, "Torpor-Build": {"x"}, "X-Forwarded-For": {"192.0.2.1"}}
		res := g.do(client, req)
		equal(t, "request trailer", res.text(), "Sum: 7\r\n")
		equal(t, "announced", strings.Join(res.Trailer["Announced"], ","), "1")
		equal(t, "unannounced", res.Trailer.Get("Surprise"), "2")
	})
}

func TestAHeaderOverTheLimitIsRefusedBeforeAdmission(t *testing.T) {
	overBothProtocols(t, func(t *testing.T, client *http.Client) {
		g := newRigWith(t, serveApp(t, showHeader), Options{MaxHeaderBytes: 4096}, admission.Limits{})
		req := g.request(http.MethodGet, "/", nil)
		req.Header.Set("Big", strings.Repeat("x", 5000))
		res := g.do(client, req)
		equal(t, "status", res.StatusCode, 431)
		equal(t, "names the flag", strings.Contains(res.text(), "--max-header-size"), true)
		equal(t, "far over", g.send(head("GET /", "Big: "+strings.Repeat("x", 20000))).reply().StatusCode, 431)
		equal(t, "admissions", g.admits.Load(), 0)
		req.Header.Set("Big", strings.Repeat("x", 3900))
		equal(t, "just under", g.do(client, req).StatusCode, 200)
	})
}

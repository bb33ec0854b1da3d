//go:build full

// Package proxies runs the examples in docs/proxies, with real nginx and Caddy.
package proxies

import (
	"io"
	"maps"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"torpor/internal/verify/rig"
)

func TestMain(m *testing.M) { rig.Main(m) }

const ada = "ada.example.com"

// site is a node, and what a proxy in front of it needs.
type site struct {
	*rig.Node
	cert, key, front string
	browser          *http.Client
}

func newSite(t *testing.T) site {
	t.Helper()
	t.Parallel()
	authority := rig.NewAuthority(t)
	s := site{Node: rig.Start(t, rig.Options{Flags: []string{"--trusted-proxies", "127.0.0.1"}}), front: rig.FreeAddress(t)}
	s.cert, s.key = authority.Issue(time.Hour, "*.example.com").Write(t, rig.Dir(t), "all")
	s.browser = rig.Browser(s.front, authority.Roots)
	s.Deploy(rig.App{}, ada)
	return s
}

// example returns a file of the manual with only its addresses and paths changed. Each must be there.
func (s site) example(t *testing.T, name string, changes ...string) string {
	t.Helper()
	text, err := os.ReadFile(filepath.Join(rig.Root(t), "docs", "proxies", name))
	rig.Must(t, err)
	changes = append(changes, "127.0.0.1:8080", s.Edge, "127.0.0.1:7070", s.API, "/etc/ssl/example.com.crt", s.cert, "/etc/ssl/example.com.key", s.key)
	for i := 0; i < len(changes); i += 2 {
		rig.Contains(t, string(text), changes[i])
	}
	return strings.NewReplacer(changes...).Replace(string(text))
}

func TestTheNginxExample(t *testing.T) {
	s, plain := newSite(t), rig.FreeAddress(t)
	rig.Nginx(t, s.front, s.example(t, "nginx.conf", "listen 80", "listen "+plain, "listen 443", "listen "+s.front))
	redirect := rig.Visit(rig.Browser(plain, nil), "http://"+ada+"/a?b").Is(t, http.StatusPermanentRedirect)
	rig.Equal(t, "Location", redirect.Header.Get("Location"), "https://"+ada+"/a?b")
	s.works(t)
}

func TestTheCaddyExample(t *testing.T) {
	s := newSite(t)
	ip, port, _ := net.SplitHostPort(s.front)
	rig.Caddy(t, s.front, s.example(t, "Caddyfile", "example.com {", "example.com:"+port+" {\nbind "+ip))
	s.works(t)
}

func (s site) works(t *testing.T) {
	s.Run("host", "sleep", ada)
	s.passesHonestHeaders(t)
	rig.EchoesOverWebSocket(t, s.browser, ada)
	s.streamsAtOnce(t)
	upload := strings.Repeat("more than nginx takes by default ", 1<<16)
	s.do(t, http.MethodPost, ada+"/file?path="+filepath.Join(s.Info(ada).Env["TMPDIR"], "upload"), upload, nil).Is(t, http.StatusOK)
	rig.Visit(s.browser, "https://nobody.example.com/").Is(t, http.StatusNotFound)
	s.publishesOnlyTheWakeRoute(t)
}

func (s site) request(t *testing.T, method, url, body string) *http.Request {
	t.Helper()
	req, err := http.NewRequestWithContext(t.Context(), method, "https://"+url, strings.NewReader(body))
	rig.Must(t, err)
	return req
}

func (s site) do(t *testing.T, method, url, body string, header http.Header) rig.Reply {
	t.Helper()
	req := s.request(t, method, url, body)
	maps.Copy(req.Header, header)
	return rig.Fetch(s.browser, req)
}

func (s site) passesHonestHeaders(t *testing.T) {
	forged := http.Header{}
	for name := range strings.FieldsSeq("X-Forwarded-For X-Forwarded-Proto X-Forwarded-Host X-Forwarded-Port X-Forwarded-Prefix X_Forwarded_For X-Real-IP X_Real_IP Forwarded") {
		forged.Set(name, "forged")
	}
	reply := s.do(t, http.MethodGet, ada+"/headers", "", forged).Is(t, http.StatusOK)
	rig.Equal(t, "the request woke the host", reply.Header.Get("Torpor-Wake") != "", true)
	if strings.Contains(reply.Body, "forged") {
		t.Errorf("the client's own claims reached the app: %s", reply.Body)
	}
	seen := rig.Decode[http.Header](t, reply.Body)
	for name, want := range map[string]string{"Host": ada, "X-Forwarded-Host": ada, "X-Forwarded-Proto": "https", "X-Forwarded-For": "127.0.0.1, 127.0.0.1"} {
		rig.Equal(t, name, seen.Get(name), want)
	}
}

// The app sends an event only after the one before it has arrived, so buffering stalls the test.
func (s site) streamsAtOnce(t *testing.T) {
	patient := *s.browser
	patient.Timeout = rig.Timeout
	res, err := patient.Do(s.request(t, http.MethodGet, ada+"/events?type=text/event-stream", ""))
	rig.Must(t, err)
	defer func() { _ = res.Body.Close() }()
	for _, event := range []string{"one", "two"} {
		s.do(t, http.MethodPost, ada+"/events", event, nil).Is(t, http.StatusOK)
		got := make([]byte, len("data: "+event+"\n\n"))
		_, err := io.ReadFull(res.Body, got)
		rig.Must(t, err)
		rig.Equal(t, "the event", string(got), "data: "+event+"\n\n")
	}
}

func (s site) publishesOnlyTheWakeRoute(t *testing.T) {
	const hosts = "wake.example.com/v1/hosts/"
	bearer := func(token string) http.Header {
		return http.Header{"Authorization": {"Bearer " + strings.TrimSpace(token)}}
	}
	login, admin := bearer(s.Run("token", "create", "login", "--role", "hosts")), bearer(s.Token)
	s.Run("host", "sleep", ada)
	s.do(t, http.MethodPost, hosts+ada+"/wake", "", nil).Is(t, http.StatusUnauthorized)
	s.do(t, http.MethodGet, hosts+ada, "", admin).Is(t, http.StatusNotFound)
	s.do(t, http.MethodPost, hosts+ada+"/restart", "", admin).Is(t, http.StatusNotFound)
	s.do(t, http.MethodGet, "wake.example.com/metrics", "", admin).Is(t, http.StatusNotFound)
	rig.Equal(t, "the state after refused calls", s.Host(ada).State, "asleep")
	s.do(t, http.MethodPost, hosts+ada+"/wake", "", login).Is(t, http.StatusOK)
	rig.Equal(t, "the state after a wake", s.Host(ada).State, "awake")
	s.Run("host", "sleep", ada)
	s.do(t, http.MethodPost, hosts+ada+"/wake?detach=true", "", login).Is(t, http.StatusOK)
	s.AwaitState(ada, "awake")
}

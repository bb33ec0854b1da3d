package edge

import (
	"net"
	"net/http"
	"strings"
	"testing"

	"torpor/internal/network/admission"
)

// newRelay returns an edge whose host is on another node, and that node's ingress.
func newRelay(t *testing.T, app http.HandlerFunc) (near, far *rig) {
	return newRelayWith(t, app, Options{})
}

func newRelayWith(t *testing.T, app http.HandlerFunc, opts Options) (near, far *rig) {
	far = newRigWith(t, serveApp(t, app), Options{Ingress: true}, admission.Limits{})
	addr, err := net.ResolveTCPAddr("tcp", far.addr)
	check(t, err)
	near = newRigWith(t, dialTo(addr), opts, admission.Limits{})
	near.queue.Open(admission.Target{Transport: near.target.Transport, Peer: true})
	return near, far
}

func TestAnIngressPassesOnTheOriginThatTheEdgeSet(t *testing.T) {
	near, far := newRelay(t, func(w http.ResponseWriter, r *http.Request) {
		for _, name := range []string{"X-Forwarded-For", "X-Forwarded-Host", "X-Forwarded-Proto", "Torpor-Build"} {
			say(w, strings.Join(r.Header[name], "+")+";")
		}
	})
	request := head("GET /", "X-Forwarded-For: 192.0.2.1", "X-Forwarded-Proto: https", "Torpor-Build: forged")
	equal(t, "what the app gets from an edge", far.send(request).reply().text(), "192.0.2.1;;https;;")
	equal(t, "what the app gets from a client", near.send(request).reply().text(), "127.0.0.1;"+hostName+";http;;")
}

func TestAPeersStampsReachTheClientAndAnAppsDoNot(t *testing.T) {
	near, far := newRelay(t, func(w http.ResponseWriter, _ *http.Request) {
		for _, name := range []string{"Torpor-Build", "Torpor-Wake", "Torpor-Reason"} {
			w.Header().Set(name, "forged")
		}
	})
	warm := near.send(head("GET /")).reply()
	equal(t, "the build", warm.Header.Get("Torpor-Build"), "b1")
	equal(t, "the wake and the reason", warm.Header.Get("Torpor-Wake")+warm.Header.Get("Torpor-Reason"), "")

	far.queue.Hold()
	held := near.send(head("GET /"))
	eventually(t, "the request waits on the peer", func() bool { return far.queue.Waiting() == 1 })
	far.queue.Open(far.target)
	equal(t, "the wait is reported", held.reply().Header.Get("Torpor-Wake") != "", true)

	far.queue.Refuse(admission.Refusal{Reason: "fenced"})
	refused := near.send(head("GET /")).reply()
	equal(t, "the status", refused.StatusCode, http.StatusServiceUnavailable)
	equal(t, "the reason", refused.Header.Get("Torpor-Reason"), "fenced")
	equal(t, "builds named in a refusal", len(refused.Header["Torpor-Build"]), 0)
}

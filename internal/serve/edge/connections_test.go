package edge

import (
	"io"
	"net/http"
	"testing"

	"torpor/internal/network/admission"
	"torpor/internal/serve/clientconn"
)

// newCrowdedRig returns an edge for two connections, whose app never finishes /stream.
func newCrowdedRig(t *testing.T) (*rig, *clientconn.Pool) {
	t.Parallel()
	pool := clientconn.NewPool(2)
	return newRigOn(t, pool, serveApp(t, func(w http.ResponseWriter, r *http.Request) {
		say(w, "ok")
		if r.URL.Path == "/stream" {
			<-r.Context().Done()
		}
	}), Options{}, admission.Limits{}), pool
}

func TestConnectionsPastTheLimitAreToldWhy(t *testing.T) {
	g, pool := newCrowdedRig(t)
	first := g.send(head("GET /stream"))
	expect(t, first.reply().Body, "ok")
	expect(t, g.get(newClient(t, 2), "/stream").Body, "ok")
	// These are more than may be accepted as surplus at one time.
	var crowd [40]wire
	for i := range crowd {
		crowd[i] = g.send(head("GET /"))
	}
	for _, client := range crowd {
		client.reply().wantRefusal(admission.ReasonNodeConnections, "1")
	}
	g.get(newClient(t, 2), "/").wantRefusal(admission.ReasonNodeConnections, "1")
	equal(t, "connections", pool.Open(), 2)

	check(t, first.conn.Close())
	eventually(t, "a slot is free", func() bool { return pool.Open() == 1 })
	equal(t, "the next client", g.send(head("GET /")).reply().text(), "ok")
}

func TestTheStreamsOfOneConnectionCountAgainstTheLimit(t *testing.T) {
	g, _ := newCrowdedRig(t)
	client := newClient(t, 2)
	for range 2 {
		expect(t, g.get(client, "/stream").Body, "ok")
	}
	g.get(client, "/").wantRefusal(admission.ReasonNodeConnections, "1")
}

func TestUnusedConnectionsMakeRoomAndBusyOnesStay(t *testing.T) {
	for name, request := range map[string]string{"kept alive": head("GET /"), "silent": "", "in a header": "GET / HT"} {
		t.Run(name, func(t *testing.T) {
			g, pool := newCrowdedRig(t)
			expect(t, g.send(head("GET /stream")).reply().Body, "ok")
			unused := g.send(request)
			if request == head("GET /") {
				unused.reply().text()
			}
			eventually(t, "the edge is full, with one connection unused", func() bool { return pool.Open() == 2 && pool.Unused() == 1 })
			equal(t, "the new client", g.send(head("GET /")).reply().text(), "ok")
			_, err := unused.ReadByte()
			equal(t, "the unused connection", err, io.EOF)
			equal(t, "displaced", pool.Displaced(), 1)
			eventually(t, "only the stream is in flight", func() bool { return g.queue.InFlight() == 1 })
		})
	}
}

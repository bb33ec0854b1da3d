package limits

import (
	"io"
	"net/http"
	"testing"
	"time"

	"torpor/internal/serve/wire"
	"torpor/internal/verify/rig"
)

const opening = "GET /healthz HTTP/1.1\r\nHost: " + ada + "\r\n"

var endlessJSON = endless(`{"name": "`, "a")

// refusedByAPI ends the test unless reply is the API's error with that status and code, and mentions what it should.
func refusedByAPI(t *testing.T, reply rig.Reply, status int, code, mention string) {
	t.Helper()
	failure := rig.Decode[wire.ErrorBody](t, reply.Is(t, status).Body).Error
	rig.Equal(t, "the code of "+failure.Message, failure.Code, code)
	rig.Contains(t, failure.Message, mention)
}

// refusesHeader sends a crowd of such headers to each port.
func refusesHeader(t *testing.T, n *rig.Node, header input, status int, code, flag string) {
	t.Helper()
	const clients = 50
	edge := crowd(clients, func(int) rig.Reply { return send(n.Edge, header) })
	api := crowd(clients, func(int) rig.Reply { return send(n.API, header) })
	for range clients {
		rig.Contains(t, (<-edge).Is(t, status).Body, flag)
		refusedByAPI(t, <-api, status, code, flag)
	}
}

func TestEndlessHeadersAreRefusedOnBothPorts(t *testing.T) {
	n := start(t)
	for _, header := range []input{endless("GET /", "a"), endless(opening+"Big: ", "a"), endless(opening, "Cookie: a=b\r\n")} {
		refusesHeader(t, n, header, http.StatusRequestHeaderFieldsTooLarge, "too-large", "--max-header-size")
	}
}

func TestHeadersThatTrickleAreRefusedOnBothPorts(t *testing.T) {
	n := start(t, "--header-timeout", "3s")
	trickle := func(w io.Writer) error {
		_, err := io.WriteString(w, opening+"Slow: ")
		for ; err == nil; time.Sleep(100 * time.Millisecond) {
			_, err = io.WriteString(w, "a")
		}
		return err
	}
	refusesHeader(t, n, trickle, http.StatusRequestTimeout, "timeout", "--header-timeout")
}

func TestEndlessAPIBodiesAreRefused(t *testing.T) {
	const clients = 10
	n := start(t)
	replies := crowd(clients, func(int) rig.Reply { return upload(n, "POST /v1/hosts", endlessJSON) })
	for range clients {
		refusedByAPI(t, <-replies, http.StatusRequestEntityTooLarge, "too-large", "--max-api-body")
	}
}

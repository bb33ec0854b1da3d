//go:build bench

package bench

import (
	"bytes"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"sync"
	"testing"
	"time"

	"torpor/internal/storage/store/storetest"
	"torpor/internal/verify/rig"
)

const farRoundTrip = 25 * time.Millisecond

// farStore returns the options of a node whose store is an in-memory S3 server, farRoundTrip away.
// Call it before the node starts, so that the store outlasts the node.
func farStore(t *testing.T) rig.Options { return optionsFor(t, serveFar(t, storetest.S3Handler(t))) }

func optionsFor(t *testing.T, endpoint string) rig.Options {
	return rig.Options{Binary: rig.Production(t), Flags: []string{"--store", storetest.S3URL(endpoint)}, Env: new(storetest.FakeS3).Env()}
}

// serveFar returns the URL at which handler is farRoundTrip away.
func serveFar(t *testing.T, handler http.Handler) string {
	server := httptest.NewServer(handler)
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	rig.Must(t, err)
	var relays sync.WaitGroup
	relays.Go(func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			relays.Go(func() { relay(client, server.Listener.Addr().String()) })
		}
	})
	t.Cleanup(func() {
		rig.Must(t, listener.Close())
		server.CloseClientConnections()
		server.Close()
		relays.Wait()
	})
	return "http://" + listener.Addr().String()
}

func relay(client net.Conn, address string) {
	time.Sleep(farRoundTrip) // TCP's handshake
	server, err := net.Dial("tcp", address)
	if err != nil {
		_ = client.Close() // the client reports the failure
		return
	}
	var directions sync.WaitGroup
	directions.Go(func() { copyLate(server, client) })
	copyLate(client, server)
	directions.Wait()
}

// packet is bytes on their way through the relay.
type packet struct {
	bytes []byte
	due   time.Time
}

// delayLine stamps what is written to it with its time of arrival.
type delayLine chan packet

func (line delayLine) Write(p []byte) (int, error) {
	line <- packet{bytes: bytes.Clone(p), due: time.Now().Add(farRoundTrip / 2)}
	return len(p), nil
}

// copyLate delivers each byte half a round trip late, and then closes to.
// Many packets travel at once, so the delay costs no bandwidth.
func copyLate(to, from net.Conn) {
	line := make(delayLine, 1024)
	go func() {
		defer close(line)
		_, _ = io.Copy(line, from) // an error ends the connection as its close does
	}()
	for next := range line {
		time.Sleep(time.Until(next.due))
		_, err := to.Write(next.bytes)
		if err != nil {
			_ = from.Close() // this ends the copy, and so the loop
		}
	}
	_ = to.Close() // nothing is left to deliver
}

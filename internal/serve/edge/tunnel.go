package edge

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"sync/atomic"
	"time"

	"github.com/gobwas/ws"
	"golang.org/x/net/http/httpguts"

	"torpor/internal/network/admission"
	"torpor/internal/serve/clientconn"
)

// A peer that has gone looks like one that closed only its writing half, so a
// half-closed tunnel ends once it has been silent for a while. WebSocket has no
// use for a half-close.
const (
	halfClosedSilence = 30 * time.Second
	webSocketSilence  = time.Second
)

// tunnel joins the client to the app after a 101, until both are done or ctx ends.
func (v *visit) tunnel(ctx context.Context, ticket *admission.Ticket, res *http.Response) error {
	protocol := upgradeOf(res.Header)
	app, writable := res.Body.(io.ReadWriteCloser)
	if !writable || protocol == "" || !httpguts.HeaderValuesContainsToken([]string{v.upgrade}, protocol) {
		return fmt.Errorf("the app switched to protocol %q when %q was asked for", protocol, v.upgrade)
	}
	client, buffered, err := http.NewResponseController(v.w).Hijack()
	if err != nil {
		return fmt.Errorf("take over the client's connection: %w", err)
	}
	v.status = res.StatusCode
	hangUp := func() {
		_ = client.Close()
		_ = app.Close()
	}
	defer hangUp()
	defer context.AfterFunc(ctx, hangUp)()
	ticket.Stream()

	v.rewriteResponseHeader(res.Header, ticket)
	res.Header.Set("Connection", "Upgrade")
	res.Header.Set("Upgrade", protocol)
	head := bytes.NewBufferString("HTTP/1.1 101 Switching Protocols\r\n")
	_ = res.Header.Write(head) // a bytes.Buffer takes everything
	head.WriteString("\r\n")

	early := io.LimitReader(buffered, int64(buffered.Reader.Buffered()))
	fromClient, fromApp := io.Reader(countedReader{io.MultiReader(early, client), &v.client.traffic}), io.Reader(resetOnRefusal{app, client})
	watched := watchedTunnel{client, &v.client}
	toClient, silence := io.Writer(watched), halfClosedSilence
	if strings.EqualFold(protocol, "websocket") {
		silence = webSocketSilence
		if ticket.MayDoze() {
			d := newDozer(ctx, ticket, ws.CompiledPong, watched.Write)
			defer d.stop()
			appFrames := d.frames(fromApp, false)
			fromClient, fromApp, toClient = d.frames(fromClient, true), appFrames, framesToClient{watched, appFrames}
		}
	}
	s := splice{ended: make(chan bool, 2)}
	go s.copy(app, fromClient)
	go s.copy(toClient, io.MultiReader(head, fromApp))
	s.wait(silence, hangUp)
	return nil
}

// resetOnRefusal is the app's side of a tunnel. When its bytes are refused the client
// gets a reset, because some protocols take an orderly close for success.
type resetOnRefusal struct {
	app    io.Reader
	client net.Conn
}

func (r resetOnRefusal) Read(p []byte) (int, error) {
	n, err := r.app.Read(p)
	if _, refused := errors.AsType[*admission.Refusal](err); refused {
		clientconn.SlotOf(r.client).Reset()
	}
	return n, err
}

// splice is the two directions of a tunnel.
type splice struct {
	ended chan bool // from each direction: whether it ended in a half-close
	moved atomic.Bool
}

func (s *splice) copy(dst io.Writer, src io.Reader) {
	// The buffer is small because a tunnel keeps it through long silences.
	buf := make([]byte, 8<<10)
	for {
		n, err := src.Read(buf)
		if n > 0 {
			s.moved.Store(true)
			if _, err := dst.Write(buf[:n]); err != nil {
				s.ended <- false
				return
			}
		}
		if err != nil {
			half, ok := dst.(interface{ CloseWrite() error })
			s.ended <- err == io.EOF && ok && half.CloseWrite() == nil
			return
		}
	}
}

// wait returns when both directions have ended.
func (s *splice) wait(silence time.Duration, hangUp func()) {
	for alive := <-s.ended; alive; alive = s.moved.Load() {
		s.moved.Store(false)
		select {
		case <-s.ended:
			return
		case <-time.After(silence):
		}
	}
	hangUp()
	<-s.ended
}

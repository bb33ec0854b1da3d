package edge

import (
	"bufio"
	"bytes"
	"context"
	"io"
	"net/http"
	"sync"
	"time"

	"github.com/gobwas/ws"

	"torpor/internal/network/admission"
)

const (
	// messageLinger is how long a message counts as a request in flight, so that the app can answer it.
	messageLinger = time.Second
	// keepAliveEvery is below the time after which proxies and routers drop a silent connection.
	keepAliveEvery = 25 * time.Second
)

// dozer lets a host hibernate with a stream open. Messages in either direction count as activity, and heartbeats do not.
// While the app is paused, the dozer sends heartbeats in its place.
type dozer struct {
	ctx    context.Context
	ticket *admission.Ticket
	linger *time.Timer

	mu sync.Mutex // guards what follows, and each write to the client
	// send writes to the client at once.
	send func([]byte) (int, error)
	// between is set while the client has only whole frames or lines.
	between   bool
	keepAlive *time.Timer
	stopped   bool
}

func newDozer(ctx context.Context, ticket *admission.Ticket, heartbeat []byte, send func([]byte) (int, error)) *dozer {
	d := &dozer{ctx: ctx, ticket: ticket, send: send, linger: time.AfterFunc(messageLinger, ticket.Doze)}
	d.mu.Lock()
	defer d.mu.Unlock()
	d.keepAlive = time.AfterFunc(keepAliveEvery, func() {
		d.standIn(heartbeat)
		d.mu.Lock()
		defer d.mu.Unlock()
		if !d.stopped {
			d.keepAlive.Reset(keepAliveEvery)
		}
	})
	return d
}

// stop returns once the dozer will write no more.
func (d *dozer) stop() {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.stopped = true
	d.keepAlive.Stop()
	d.linger.Stop()
}

func (d *dozer) message() {
	d.linger.Reset(messageLinger)
	d.ticket.Rouse(d.ctx)
}

// standIn sends a heartbeat for a paused app, and reports whether it could.
func (d *dozer) standIn(heartbeat []byte) bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.stopped || !d.between || !d.ticket.Paused() {
		return false
	}
	_, err := d.send(heartbeat)
	return err == nil
}

// pass sends the app's bytes. whole says that they end a frame or a line.
func (d *dozer) pass(p []byte, whole bool) (int, error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.between = whole
	return d.send(p)
}

// frames reads one direction of a WebSocket unchanged, and never past the end of a frame.
type frames struct {
	src   *bufio.Reader
	dozer *dozer
	// answersPings is set for the client's direction.
	answersPings bool
	// head is what has been read of a frame and not yet passed on, and left is what has not been read.
	head    bytes.Buffer
	left    int64
	message bool
}

func (d *dozer) frames(src io.Reader, answersPings bool) *frames {
	return &frames{src: bufio.NewReader(src), dozer: d, answersPings: answersPings}
}

func (f *frames) Read(p []byte) (int, error) {
	for f.between() {
		if err := f.next(); err != nil {
			return 0, err
		}
	}
	if f.message {
		f.dozer.message()
	}
	n, _ := f.head.Read(p) // an empty buffer is no failure
	if f.left == 0 || n > 0 && f.src.Buffered() == 0 {
		return n, nil
	}
	more, err := f.src.Read(p[n : n+int(min(int64(len(p)-n), f.left))])
	f.left -= int64(more)
	if f.message {
		// The read may have waited for long.
		f.dozer.message()
	}
	return n + more, err
}

func (f *frames) between() bool { return f.head.Len() == 0 && f.left == 0 }

func (f *frames) next() error {
	kept := io.TeeReader(f.src, &f.head)
	header, err := ws.ReadHeader(kept)
	if err != nil {
		return err
	}
	f.left, f.message = header.Length, header.OpCode != ws.OpPing && header.OpCode != ws.OpPong
	if !f.answersPings || header.OpCode != ws.OpPing || header.Length > ws.MaxControlFramePayloadSize {
		return nil
	}
	payload := make([]byte, header.Length)
	if _, err := io.ReadFull(kept, payload); err != nil {
		return err
	}
	f.left = 0
	ws.Cipher(payload, header.Mask, 0)
	if f.dozer.standIn(ws.MustCompileFrame(ws.NewPongFrame(payload))) {
		f.head.Reset()
	}
	return nil
}

// framesToClient is the client's side of a dozing WebSocket.
type framesToClient struct {
	watchedTunnel
	from *frames
}

func (w framesToClient) Write(p []byte) (int, error) { return w.from.dozer.pass(p, w.from.between()) }

// events writes a dozing event stream. Its heartbeats are comments and empty lines.
type events struct {
	dozer *dozer
	// inComment and inField say what the present line is, if it has begun.
	inComment, inField bool
}

// copyDozingEvents takes a response whose header has been sent.
func (v *visit) copyDozingEvents(ctx context.Context, ticket *admission.Ticket, body io.Reader) error {
	w := v.w
	e := &events{dozer: newDozer(ctx, ticket, []byte(":\n"), func(p []byte) (int, error) {
		n, err := w.Write(p)
		if err != nil {
			return n, err
		}
		return n, http.NewResponseController(w).Flush()
	})}
	defer e.dozer.stop()
	if _, err := e.dozer.pass(nil, true); err != nil {
		return err
	}
	// The buffer is small because a stream keeps it through long silences.
	_, err := io.CopyBuffer(e, body, make([]byte, 8<<10))
	return err
}

func (e *events) Write(p []byte) (int, error) {
	if len(p) == 0 {
		return 0, nil
	}
	message := false
	for _, b := range p {
		switch {
		case b == '\n' || b == '\r':
			e.inComment, e.inField = false, false
		case !e.inComment && !e.inField:
			e.inComment, e.inField = b == ':', b != ':'
		}
		message = message || e.inField
	}
	if message {
		e.dozer.message()
	}
	return e.dozer.pass(p, p[len(p)-1] == '\n')
}

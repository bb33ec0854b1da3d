package replica

import (
	"context"
	"errors"
	"net"
	"sync"
	"syscall"
	"time"

	"torpor/internal/core/fault"
	"torpor/internal/network/admission"
)

var notSaved = &admission.Refusal{Reason: string(fault.NotSaved), RetryAfter: time.Second}

// Socket is a connection to an app.
type Socket interface {
	net.Conn
	syscall.Conn
	CloseWrite() error
}

// Gate returns conn with the gate in it. Whatever the app sends, in any
// protocol, a Read hands it over only once what came before it is saved.
func (r *Replica) Gate(conn Socket) Socket {
	g := &gated{Socket: conn, replica: r}
	g.open, g.close = context.WithCancel(context.Background())
	return g
}

type gated struct {
	Socket
	replica *Replica
	// open ends when the connection is closed.
	open  context.Context
	close context.CancelFunc

	mu sync.Mutex
	// ahead is the output that was read while earlier output waited, oldest first, and buffered its size.
	ahead    []*chunk
	buffered int
	// failed is the error that reading ahead has met. It follows the output.
	failed error
	// refused is set once output has been dropped. What follows it must not leave either.
	refused bool
}

func (g *gated) Read(p []byte) (int, error) {
	if g.refused {
		return 0, notSaved
	}
	if next := g.oldest(); next != nil {
		return g.readBuffered(next, p)
	}
	n, err := g.readSocket(p)
	if errors.Is(err, net.ErrClosed) {
		return 0, err
	}
	// Output that did not fill the buffer is all that the app had to say for now.
	var meanwhile func() bool
	if n == len(p) {
		meanwhile = g.readAheadWhileWaiting()
	}
	// The end of the stream waits too: it completes a body that has no length.
	if refusal := g.release(g.replica.dueForOutput(), meanwhile); refusal != nil {
		return 0, refusal
	}
	return n, err
}

func (g *gated) readSocket(p []byte) (int, error) {
	if g.failed != nil {
		return 0, g.failed
	}
	return g.Socket.Read(p)
}

func (g *gated) release(wanted uint64, meanwhile func() bool) error {
	switch refusal := g.replica.release(g.open, wanted, meanwhile); {
	case refusal == nil:
		return nil
	case g.open.Err() != nil:
		return net.ErrClosed
	}
	g.refused = true
	return notSaved
}

func (g *gated) Close() error {
	g.close()
	err := g.Socket.Close()
	g.mu.Lock()
	defer g.mu.Unlock()
	for _, c := range g.ahead {
		g.replica.opts.ReadAhead.put(c)
	}
	g.ahead, g.buffered = nil, 0
	return err
}

// SyscallConn lets a pool peek at an idle connection. What was read ahead is out of its sight, so that is an error.
func (g *gated) SyscallConn() (syscall.RawConn, error) {
	raw, err := g.Socket.SyscallConn()
	return peekable{raw, g}, err
}

type peekable struct {
	syscall.RawConn
	gate *gated
}

func (p peekable) Control(use func(fd uintptr)) error {
	if p.gate.oldest() != nil {
		return errors.New("the app has sent output that was not asked for")
	}
	return p.RawConn.Control(use)
}

package replica

import (
	"cmp"
	"context"
	"errors"
	"net"
	"sync/atomic"
	"syscall"
	"time"

	"torpor/internal/core/fault"
	"torpor/internal/network/admission"
)

var notSaved = &admission.Refusal{Reason: string(fault.NotSaved), RetryAfter: time.Second}

// Save returns once the store has every commit made, and every file closed,
// renamed or removed, before the call.
func (r *Replica) Save(ctx context.Context) error {
	err := r.await(ctx.Done())
	if errors.Is(err, net.ErrClosed) {
		return ctx.Err()
	}
	return err
}

// AwaitRelease returns once output that was produced before the call may leave.
func (r *Replica) AwaitRelease(ctx context.Context) error {
	err := r.Err()
	if !r.opts.Async {
		err = r.Save(ctx)
	}
	if err != nil || r.opts.Lease == nil || r.opts.Lease.Valid() {
		return err
	}
	waiting, cancel := context.WithTimeout(ctx, r.opts.MaxWait)
	defer cancel()
	if err := r.opts.Lease.Await(waiting); err != nil {
		return cmp.Or(ctx.Err(), fault.New(fault.NotSaved, "the node has lost its right to run: %w", err))
	}
	return nil
}

func (r *Replica) await(cancelled <-chan struct{}) error {
	r.opts.Hub.Drain()
	wanted := r.changes.Load()
	if err := r.Err(); err != nil {
		return fault.New(fault.NotSaved, "%w", err)
	}
	if r.saved.Load() >= wanted {
		return nil
	}
	began, limit := time.Now(), time.NewTimer(r.opts.MaxWait)
	defer limit.Stop()
	defer func() { r.opts.Observer.Waited(time.Since(began)) }()
	for {
		r.mu.Lock()
		advanced := r.advanced
		r.mu.Unlock()
		if r.saved.Load() >= wanted && r.Err() == nil {
			return nil
		}
		signal(r.kick)
		select {
		case <-advanced:
		case <-r.broken:
			return fault.New(fault.NotSaved, "%w", r.Err())
		case <-cancelled:
			return net.ErrClosed
		case <-limit.C:
			return fault.New(fault.NotSaved, "the changes were not saved within %s (--max-save-wait); last error: %v", r.opts.MaxWait, r.Status().Err)
		}
	}
}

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
	// asked is set from a write to the app until its next bytes.
	asked atomic.Bool
}

func (g *gated) Read(p []byte) (int, error) {
	n, err := g.Socket.Read(p)
	g.answered()
	if errors.Is(err, net.ErrClosed) {
		return n, err
	}
	// The end of the stream waits too: it completes a body that has no length.
	switch refusal := g.replica.AwaitRelease(g.open); {
	case refusal == nil:
		return n, err
	case errors.Is(refusal, context.Canceled) && g.open.Err() != nil:
		return 0, net.ErrClosed
	}
	return 0, notSaved
}

func (g *gated) Write(p []byte) (int, error) {
	if !g.asked.Load() {
		if !g.replica.traffic.begin(g.open.Done()) {
			return 0, net.ErrClosed
		}
		g.asked.Store(true)
	}
	n, err := g.Socket.Write(p)
	if err != nil {
		g.answered()
	}
	return n, err
}

func (g *gated) answered() {
	if g.asked.Swap(false) {
		g.replica.traffic.end()
	}
}

func (g *gated) Close() error {
	g.close()
	err := g.Socket.Close()
	g.answered()
	return err
}
